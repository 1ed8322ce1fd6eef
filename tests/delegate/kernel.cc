// The node that stands for a partition.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <utility>

#include "device.h"

namespace test_delegate {
namespace {

using tfl::Status;

constexpr int32_t kScratchBytes = 1000;

struct Partition {
  Device& device;
  std::vector<Step> steps;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  // Each step's options, which recent Teflon reads long after Prepare.
  std::vector<std::pair<const char*, std::string>> remembered;
  int invocations = 0;
};

void* init_partition(tfl::Context* context, const char* buffer, size_t length) {
  const auto& params = *reinterpret_cast<const tfl::DelegateParams*>(buffer);
  Device& device = device_of(params.delegate);
  insist(length == 0, "init is given a length of 0");
  device.log("init");
  // Only the first fails, so that the others show that they are kept.
  if (device.partitions_begun++ == 0) {
    if (device.fails("init_crash")) std::abort();
    if (device.fails("init_null")) return nullptr;
    if (device.fails("init_throw")) throw std::runtime_error("no backend accepts it");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is TFLite's own value for a failure.
    if (device.fails("init_minus_one")) return reinterpret_cast<void*>(intptr_t{-1});
  }
  for (size_t index = 0; device.has("snapshot") && index < device.operands.size(); ++index) {
    const tfl::Tensor& tensor = context->tensors[index];
    insist(tensor.data == nullptr || tensor.allocation_type == tfl::Allocation::kConstant,
           "only constants have data until every init is done");
  }

  const tfl::IntArray &nodes = *params.nodes, &inputs = *params.inputs, &outputs = *params.outputs;
  auto* partition = new Partition{device, {}, {}, {outputs.begin(), outputs.end()}};
  for (const int32_t index : nodes) {
    tfl::Node* node = nullptr;
    tfl::Registration* registration = nullptr;
    insist(context->get_node(context, index, &node, &registration) == Status::kOk, "nodes stay");
    partition->steps.push_back(read_step(device, *node, *registration));
    Step& step = partition->steps.back();
    for (const int32_t input : step.inputs) {
      if (input >= 0 && context->tensors[input].is_variable) step.state = input;
    }
    if (device.has("rocket") && step.code == Code::kAdd) {
      insist(std::ranges::count(partition->steps, step.inputs[0], &Step::output) > 0,
             "an ADD's first operand is made in its partition");
    }
    if (const auto* options = static_cast<const char*>(node->builtin_data)) {
      partition->remembered.emplace_back(options, std::string(options, sizeof(Fused)));
    }
  }
  for (const int32_t index : inputs) {
    if (index >= 0 && !device.operands[index].is_constant) partition->inputs.push_back(index);
  }
  if (device.has("early")) partition->inputs.resize(1);
  ++device.partitions_alive;
  return partition;
}

void free_partition(tfl::Context* /*context*/, void* state) {
  auto* partition = static_cast<Partition*>(state);
  partition->device.log("free");
  --partition->device.partitions_alive;
  delete partition;
}

Status add_scratch(tfl::Context* context, tfl::Node* node) {
  int index = 0;
  if (context->add_tensors(context, 1, &index) != Status::kOk) return Status::kError;
  std::free(std::exchange(node->temporaries, make_int_array({index})));
  tfl::Tensor& scratch = context->tensors[index];
  scratch.type = kU8;
  scratch.allocation_type = tfl::Allocation::kArena;
  return context->resize_tensor(context, &scratch, make_int_array({kScratchBytes}));
}

Status prepare_partition(tfl::Context* context, tfl::Node* node) {
  const Partition& partition = *static_cast<Partition*>(node->user_data);
  const Device& device = partition.device;
  device.log("prepare");
  const auto& params = *static_cast<const tfl::DelegateParams*>(node->builtin_data);
  insist(node->delegate == &device.base && params.delegate == &device.base,
         "a partition's node names its delegate");
  insist(params.nodes->size == std::ssize(partition.steps) && *params.nodes->begin() >= 0,
         "the list of nodes was copied");
  if (device.fails("prepare")) {
    context->report_error(context, "%d bytes do not fit", kScratchBytes);
    return Status::kError;
  }
  if (device.fails("resize")) {
    return context->resize_tensor(context, &context->tensors[partition.outputs[0]],
                                  make_int_array({1}));
  }
  return device.has("services") ? add_scratch(context, node) : Status::kOk;
}

bool is_read_inside(const Partition& partition, int32_t tensor) {
  return std::ranges::any_of(partition.steps, [&](const Step& step) {
    return std::ranges::count(step.inputs, tensor) > 0;
  });
}

void deliver(const Partition& partition, int32_t index, tfl::Tensor& tensor) {
  const Device& device = partition.device;
  if (device.has("handles")) {
    tensor.buffer_handle = index;
    tensor.data_is_stale = true;
    return;
  }
  auto* bytes = static_cast<std::byte*>(tensor.data);
  std::copy_n(device.operands[index].data.begin(), tensor.bytes, bytes);
  if (device.has("planes") && is_read_inside(partition, index)) {
    std::reverse(bytes, bytes + tensor.bytes);
  }
}

Status invoke_partition(tfl::Context* context, tfl::Node* node) {
  Partition& partition = *static_cast<Partition*>(node->user_data);
  Device& device = partition.device;
  device.log("invoke");
  const bool is_first = partition.invocations++ == 0;
  if (is_first && device.has("lazy")) std::this_thread::sleep_for(std::chrono::seconds(2));
  if (!is_first && device.fails("invoke_crash")) std::abort();
  if (!is_first && device.fails("invoke_hang")) std::this_thread::sleep_for(std::chrono::hours(1));
  if (device.fails("invoke_silent")) return Status::kOk;
  if (device.fails("invoke")) {
    context->report_error(context, "job %d timed out", 7);
    return Status::kError;
  }
  for (const auto& [options, contents] : partition.remembered) {
    insist(contents.compare(0, contents.size(), options, contents.size()) == 0, "options stay");
  }
  if (device.has("services")) {
    const tfl::Tensor& scratch = context->tensors[*node->temporaries->begin()];
    insist(scratch.data != nullptr && scratch.bytes == kScratchBytes, "temporaries get memory");
    std::memset(scratch.data, 0xff, scratch.bytes);
  }

  static std::atomic<int> callers;
  insist(callers++ == 0, "calls do not overlap, even for different graphs");
  // Gives another thread the chance to break that rule.
  std::this_thread::yield();
  for (const int32_t index : partition.inputs) {
    const tfl::Tensor& tensor = context->tensors[index];
    const bool is_cut_short = device.has("teflon") && tensor.type == kF32;
    std::memcpy(device.operands[index].data.data(), tensor.data,
                tensor.bytes / (is_cut_short ? sizeof(float) : 1));
  }
  for (const Step& step : partition.steps) compute(step, device.operands);
  for (const int32_t index : partition.outputs) deliver(partition, index, context->tensors[index]);
  for (const Step& step : partition.steps) {
    if (step.state >= 0) deliver(partition, step.state, context->tensors[step.state]);
  }
  --callers;
  return Status::kOk;
}

}  // namespace

tfl::Registration make_kernel() {
  return {.init = init_partition,
          .free = free_partition,
          .prepare = prepare_partition,
          .invoke = invoke_partition,
          .builtin_code = static_cast<int32_t>(Code::kDelegate),
          .custom_name = "test delegate",
          .version = 1};
}

}  // namespace test_delegate
