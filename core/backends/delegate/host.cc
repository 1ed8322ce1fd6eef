#include "backends/delegate/host.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "base/printable.h"

namespace npu::delegate {
namespace {

constexpr const char* kWithheldName = "npu.withheld";

}  // namespace

Host::Node::Node(std::span<const ir::ValueId> inputs, std::span<const ir::ValueId> outputs) {
  shown.inputs = make_array(inputs).release();
  shown.outputs = make_array(outputs).release();
  shown.intermediates = make_array().release();
  shown.temporaries = make_array().release();
}

Host::Node::~Node() {
  for (void* array : {shown.inputs, shown.outputs, shown.intermediates, shown.temporaries}) {
    std::free(array);
  }
}

Host::Host(const DeviceSettings& settings, Network network, Kind kind)
    : network_(std::move(network)),
      kind_(kind),
      tensors_(network_, kind),
      plan_(undivided_plan(network_)),
      refusals_(network_.operations.size(), kNotClaimed),
      plugin_(settings) {
  context_.host = this;
  context_.shown.tensors = tensors_.all().data();
  context_.shown.tensors_size = tensors_.all().size();
  // This leaves the delegate to choose its threads.
  context_.shown.recommended_threads = -1;
  Callbacks::install(context_.shown);
  for (const Operation& operation : network_.operations) show_operation(operation);
}

Host::~Host() {
  const std::lock_guard lock(delegate_mutex());
  for (Node& node : nodes_) release(node);
  for (tfl::Tensor& tensor : tensors_.all()) {
    if (tensor.buffer_handle == tfl::kNoHandle || tensor.delegate == nullptr) continue;
    if (tensor.delegate->free_handle == nullptr) continue;
    attempt("", [&] {
      tensor.delegate->free_handle(&context_.shown, tensor.delegate, &tensor.buffer_handle);
      return true;
    });
  }
}

void Host::show_operation(const Operation& operation) {
  const tflite::view::Operator& op = operation.shown;
  Node& node = nodes_.emplace_back(op.inputs, op.outputs);

  // Teflon aborts on some operators as soon as it looks at them, so they go by another name.
  const bool is_disguised = operation.nodes.empty() || !operation.withheld.empty();
  const tflite::view::Code code = is_disguised ? tflite::view::Code::kCustom : op.code;
  node.registration.builtin_code = static_cast<int32_t>(code);
  node.registration.version = op.version;
  if (code == tflite::view::Code::kCustom) {
    node.registration.custom_name = is_disguised ? kWithheldName : op.name.c_str();
  }
  if (is_disguised) return;
  if (op.parameters) node.shown.builtin_data = op.parameters->data();
  node.shown.custom_initial_data = op.custom_options.data();
  node.shown.custom_initial_data_size = static_cast<int32_t>(op.custom_options.size());
}

std::string Host::call_prepare() {
  std::string problem = attempt("its Prepare failed", [&] {
    return plugin_.delegate()->prepare(&context_.shown, plugin_.delegate()) == tfl::Status::kOk;
  });
  phase_ = Phase::kIdle;
  return problem;
}

Host::Answers Host::ask() {
  const std::lock_guard lock(delegate_mutex());
  phase_ = Phase::kAsking;
  // A failure that matters comes again with the real model.
  call_prepare();
  return answers_;
}

void Host::hand_over() {
  const std::lock_guard lock(delegate_mutex());
  phase_ = Phase::kClaiming;
  const std::string problem = call_prepare();
  if (!problem.empty()) {
    if (has_refused_) fail(ErrorKind::kDevice, label(), " cannot be hosted: ", problem);
    // NXP's delegate looks for its Ethos-U only now.
    throw DeviceAbsent(cat(label(), " found no device, or rejects the model: ", problem));
  }
  plan_ = sift(plan_, [&](Piece& piece) { return prepare(nodes_[piece.node]); });

  for (const Piece& piece : plan_) {
    if (partition(piece) == nullptr) continue;
    const tfl::Node& node = nodes_[piece.node].shown;
    for (const tfl::IntArray* ids : {node.inputs, node.outputs, node.temporaries}) {
      if (ids == nullptr) continue;
      for (const int32_t id : *ids) {
        if (id != ir::kAbsent) tensors_.allocate(tensors_.at(id));
      }
    }
  }
}

void Host::warm_up() {
  const std::lock_guard lock(delegate_mutex());
  for (const Piece& piece : plan_) {
    // A precompiled operator needs none, and may keep some of its state out of our sight.
    if (partition(piece) == nullptr ||
        network_.operations[piece.operations[0]].shown.code == tflite::view::Code::kCustom)
      continue;
    Node& node = nodes_[piece.node];
    // Its inputs are zeros, which it may object to. A failure that matters comes again in a run.
    attempt("", [&] {
      return node.registration.invoke(&context_.shown, &node.shown) == tfl::Status::kOk;
    });
  }
}

const Host::Partition* Host::partition(const Piece& piece) const {
  return is_operation(piece.node) ? nullptr : &nodes_[piece.node].partition;
}

tfl::IntArray* Host::keep(std::span<const int32_t> numbers) {
  return arrays_.emplace_back(make_array(numbers)).get();
}

tfl::DelegateParams Host::describe(const std::vector<OperationId>& partition,
                                   tfl::Delegate* delegate) {
  const Boundary boundary = boundary_of(network_, partition);
  return {delegate, keep(partition), keep(boundary.inputs), keep(boundary.outputs)};
}

std::vector<Piece> Host::cut(const tfl::IntArray& claimed) const {
  std::vector<bool> is_claimed(nodes_.size());
  for (const int32_t id : claimed) {
    if (id < 0 || id >= std::ssize(nodes_)) {
      fail(ErrorKind::kDevice, "it claims node ", id, " of ", nodes_.size());
    }
    is_claimed[id] = is_operation(id) && network_.operations[id].withheld.empty();
  }
  return cut_into_partitions(network_, plan_, is_claimed, kind_);
}

void Host::replace(const tfl::Registration& kernel, const tfl::IntArray& claimed,
                   tfl::Delegate* delegate) {
  if (phase_ == Phase::kAsking) {
    answers_.kernel = kernel.custom_name != nullptr ? kernel.custom_name : "";
    answers_.claimed.insert(answers_.claimed.end(), claimed.begin(), claimed.end());
    return;
  }
  if (phase_ != Phase::kClaiming) fail(ErrorKind::kDevice, "only Prepare may replace nodes");
  if (kernel.invoke == nullptr && claimed.size > 0) {
    fail(ErrorKind::kDevice, "its kernel has no invoke function");
  }
  std::vector<Piece> plan = cut(claimed);
  // The reason stands for those that end up in no partition.
  for (const int32_t id : claimed) {
    if (!is_operation(id)) continue;
    refusals_[id] =
        kind_ == Kind::kEarlyTeflon
            ? "the delegate claims operators unchecked, and may read only one of its inputs"
            : "Teflon adds only to the result of a convolution in the same partition, which "
              "nothing else reads";
  }
  // Arm NN reads the plan in `init`, so it changes only afterwards.
  phase_ = Phase::kIdle;
  plan = sift(std::move(plan), [&](Piece& piece) {
    return piece.node == Piece::kNew ? initialize(piece, kernel, delegate) : "";
  });
  phase_ = Phase::kClaiming;
  plan_ = std::move(plan);
}

std::string Host::initialize(Piece& piece, const tfl::Registration& kernel,
                             tfl::Delegate* delegate) {
  Boundary boundary = boundary_of(network_, piece.operations);
  piece.node = static_cast<int32_t>(nodes_.size());
  Node& node = nodes_.emplace_back(boundary.inputs, boundary.outputs);
  node.partition = {std::move(boundary),
                    kernel.custom_name == nullptr ? "delegate" : printable(kernel.custom_name)};
  node.registration = kernel;
  node.registration.builtin_code = static_cast<int32_t>(tflite::view::Code::kDelegate);
  node.registration.custom_name = node.partition.name.c_str();
  node.params = describe(piece.operations, delegate);
  node.shown.builtin_data = &node.params;
  node.shown.delegate = delegate;
  for (const ir::ValueId id : node.partition.boundary.outputs) tensors_.at(id).delegate = delegate;

  return attempt("the delegate could not compile its partition", [&] {
    if (kernel.init != nullptr) {
      void* state = kernel.init(&context_.shown, reinterpret_cast<const char*>(&node.params), 0);
      // Teflon fails with null, and TFLite's own delegates with -1.
      if (state == nullptr || reinterpret_cast<intptr_t>(state) == -1) return false;
      node.shown.user_data = state;
    }
    node.is_live = true;
    return true;
  });
}

std::string Host::prepare(Node& node) {
  std::string problem = attempt("the delegate could not prepare its partition", [&] {
    return node.registration.prepare == nullptr ||
           node.registration.prepare(&context_.shown, &node.shown) == tfl::Status::kOk;
  });
  if (!problem.empty()) release(node);
  return problem;
}

std::vector<Piece> Host::sift(std::vector<Piece> plan, FunctionRef<std::string(Piece&)> step) {
  std::vector<Piece> sifted;
  for (Piece& piece : plan) {
    const std::string problem = is_operation(piece.node) ? "" : step(piece);
    if (problem.empty()) {
      sifted.push_back(std::move(piece));
      continue;
    }
    for (const OperationId id : piece.operations) {
      refusals_[id] = problem;
      sifted.push_back({{id}, id});
    }
  }
  return sifted;
}

void Host::release(Node& node) {
  if (!std::exchange(node.is_live, false) || node.registration.free == nullptr) return;
  attempt("", [&] {
    node.registration.free(&context_.shown, node.shown.user_data);
    return true;
  });
}

// Delegates resize tensors and point them at their own memory, so nothing about one is remembered.
tfl::Tensor& Host::boundary_tensor(ir::ValueId id) {
  tfl::Tensor& tensor = tensors_.at(id);
  const ir::Value& value = network_.values[id];
  const bool has_data = tensor.data != nullptr || tensor.bytes == 0;
  if (!has_data || std::cmp_not_equal(tensor.bytes, value.byte_size())) {
    fail(ErrorKind::kDevice, label(), " left tensor ", quote(value.name), " with ",
         has_data ? tensor.bytes : 0, " bytes, but it is ", value, " (", value.byte_size(),
         " bytes)");
  }
  return tensor;
}

void Host::invoke(const Piece& piece, std::span<const void* const> inputs,
                  std::span<const Buffer> outputs, RunControl& control) {
  std::unique_lock lock(delegate_mutex(), std::try_to_lock);
  // Another graph may be compiling, which takes seconds.
  while (!lock && !lock.try_lock_for(std::chrono::milliseconds(1))) control.check();

  Node& node = nodes_[piece.node];
  const Boundary& boundary = node.partition.boundary;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index] == nullptr) continue;
    tfl::Tensor& tensor = boundary_tensor(boundary.fed[index].tensor);
    copy_bytes(tensor.data, inputs[index], static_cast<int64_t>(tensor.bytes));
  }
  const std::string problem = attempt("failed", [&] {
    return node.registration.invoke(&context_.shown, &node.shown) == tfl::Status::kOk &&
           std::ranges::all_of(boundary.outputs, [&](ir::ValueId id) { return fetch(id); });
  });
  if (!problem.empty()) fail(ErrorKind::kDevice, label(), " ", problem);
  for (size_t index = 0; index < outputs.size(); ++index) {
    copy_bytes(outputs[index].data(), boundary_tensor(boundary.results[index].tensor).data,
               outputs[index].size());
  }
}

// A result may have been left in the device's memory.
bool Host::fetch(ir::ValueId id) {
  tfl::Tensor& tensor = tensors_.at(id);
  if (!std::exchange(tensor.data_is_stale, false)) return true;
  tfl::Delegate* owner = tensor.delegate;
  return owner != nullptr && owner->copy_from_handle != nullptr &&
         owner->copy_from_handle(&context_.shown, owner, tensor.buffer_handle, &tensor) ==
             tfl::Status::kOk;
}

}  // namespace npu::delegate
