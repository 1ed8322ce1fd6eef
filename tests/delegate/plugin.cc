// Creating the delegate, and claiming nodes.

#include <algorithm>
#include <cstring>
#include <memory>

#include "device.h"

namespace test_delegate {
namespace {

using tfl::Status;

int delegates_alive = 0;

bool is_convolution(Code code) {
  return code == Code::kConvolution || code == Code::kDepthwiseConvolution;
}

Operand upload(const Device& device, const tfl::Tensor& tensor) {
  if (tensor.type == tfl::kNoType || tensor.dims == nullptr) return {};
  if (device.has("early")) {
    insist(tensor.dims->size <= 4, "no tensor has more than four dimensions");
    insist(tensor.quantization != nullptr && tensor.quantization->scales->size > 0 &&
               tensor.quantization->zero_points->size > 0,
           "every tensor has a scale and a zero point");
  }
  if (device.has("operands") && tensor.data != nullptr) {
    insist(tensor.type != kBool && tensor.type != kString, "no constant is a bool or a string");
  }
  const tfl::IntArray& dims = *tensor.dims;
  Operand operand{tensor.type, {dims.begin(), dims.end()}};
  if (tensor.scheme == tfl::Scheme::kAffine) {
    const tfl::FloatArray& scales = *tensor.quantization->scales;
    operand.scales.assign(scales.begin(), device.has("early") ? scales.begin() + 1 : scales.end());
    operand.zero_point = *tensor.quantization->zero_points->begin();
  }
  operand.is_constant = device.has("snapshot")
                            ? tensor.data != nullptr
                            : tensor.allocation_type == tfl::Allocation::kConstant;
  operand.data.resize(tensor.bytes);
  if (operand.is_constant) std::memcpy(operand.data.data(), tensor.data, tensor.bytes);
  return operand;
}

// Teflon does this to every node, before it decides.
void inspect(const Device& device, const tfl::Context& context, const tfl::Node& node,
             const tfl::Registration& registration) {
  const auto code = static_cast<Code>(registration.builtin_code);
  const tfl::IntArray& inputs = *node.inputs;
  insist(code != Code::kCustom || registration.custom_name != nullptr, "a custom node has a name");
  if (device.has("asserts") && is_convolution(code)) {
    const auto options = read_step({}, node, registration).options;
    insist(options.activation == Fused::kNone || options.activation == Fused::kRelu ||
               options.activation == Fused::kRelu6,
           "a convolution's activation is none, RELU or RELU6");
    insist(options.row_stride == options.column_stride && options.row_stride <= 2,
           "strides are equal, and 1 or 2");
  }
  if (device.has("asserts") && code == Code::kAdd) {
    insist(*static_cast<const Fused*>(node.builtin_data) <= Fused::kRelu6,
           "an addition's activation is at most a clamp");
  }
  if (!device.has("operands")) return;
  for (const int32_t index : inputs) {
    insist(index >= 0 || context.tensors[index].type == tfl::kNoType, "tensor -1 is a blank");
  }
  if (is_convolution(code) || code == Code::kFullyConnected) {
    insist(inputs.size == 3 && inputs.begin()[2] >= 0, "there is a bias");
  }
  if (code == Code::kReshape) {
    insist(inputs.size == 2 && context.tensors[inputs.begin()[1]].data != nullptr,
           "RESHAPE has a constant shape");
    int32_t sizes[4];
    std::memcpy(sizes, context.tensors[inputs.begin()[1]].data, sizeof sizes);
    const int rank = context.tensors[*node.outputs->begin()].dims->size;
    insist(std::all_of(sizes + rank, sizes + 4, [](int32_t size) { return size == 0; }),
           "a short shape is padded");
  }
}

bool can_compute(const Device& device, const Step& step) {
  const Operand& in = device.operands[step.inputs[0]];
  if (step.code == Code::kReshape || step.code == Code::kCustom) return true;
  const Operand& other = device.operands[step.inputs[1]];
  if (step.options.activation > Fused::kRelu6 || other.type != in.type) return false;
  if (in.type != kF32 && (in.scales.empty() || (in.type != kU8 && in.type != kS8))) return false;
  if (!is_convolution(step.code)) {
    return in.dims == other.dims && (in.type == kF32 || step.code == Code::kAdd);
  }
  return other.is_constant && (step.code != Code::kConvolution || other.dims[3] == in.dims[3]);
}

bool claims(const Device& device, const tfl::Node& node, const tfl::Registration& registration) {
  const auto code = static_cast<Code>(registration.builtin_code);
  if (device.has("greedy") && code == Code::kCustom) return true;
  if (device.has("early")) return is_convolution(code) || code == Code::kAdd;
  const std::map<Code, std::string> words{{Code::kConvolution, "conv"},
                                          {Code::kDepthwiseConvolution, "depthwise"},
                                          {Code::kAdd, "add"},
                                          {Code::kSub, "sub"},
                                          {Code::kMul, "mul"},
                                          {Code::kReshape, "reshape"},
                                          {Code::kFullyConnected, "fully_connected"}};
  const bool is_wanted = code == Code::kCustom
                             ? registration.custom_name == std::string("test.scale")
                             : words.contains(code) && device.lists("ops", words.at(code));
  if (!is_wanted) return false;
  const Step step = read_step(device, node, registration);
  if (device.is_teflon() && is_convolution(code) && step.options.row_dilation > 1) return false;
  return device.has("teflon") || can_compute(device, step);
}

Status replace(Device& device, tfl::Context* context, const std::vector<int32_t>& nodes) {
  tfl::Registration kernel = make_kernel();
  if (device.is_teflon()) kernel.custom_name = "Teflon Delegate";
  if (device.has("careless")) {
    std::memset(reinterpret_cast<char*>(&kernel) + tfl::kTrustedRegistrationBytes, 0xa5,
                sizeof kernel - tfl::kTrustedRegistrationBytes);
  }
  tfl::IntArray* list = make_int_array(nodes);
  const Status status = context->replace_nodes(context, kernel, list, &device.base);
  std::fill_n(list->begin(), list->size, -1);
  std::free(list);
  return status;
}

// As NXP's and the Edge TPU's do: a look at the partitions first, then one call for each.
Status replace_one_by_one(Device& device, tfl::Context* context,
                          const std::vector<int32_t>& nodes) {
  constexpr int kEdgeTpuSlot = 2;
  context->set_external_context(context, kEdgeTpuSlot, &device);
  insist(context->get_external_context(context, kEdgeTpuSlot) == &device, "contexts are kept");
  context->set_external_context(context, kEdgeTpuSlot, nullptr);

  tfl::IntArray* list = make_int_array(nodes);
  tfl::DelegateParams* preview = nullptr;
  int count = 0;
  Status status = context->preview_partitions(context, list, &preview, &count);
  std::free(list);
  std::vector<std::vector<int32_t>> partitions;
  for (int index = count - 1; index >= 0; --index) {
    const tfl::IntArray& members = *preview[index].nodes;
    partitions.emplace_back(members.begin(), members.end());
  }
  for (const std::vector<int32_t>& partition : partitions) {
    if (status == Status::kOk) status = replace(device, context, partition);
  }
  return status;
}

Status prepare_delegate(tfl::Context* context, tfl::Delegate* delegate) {
  Device& device = device_of(delegate);
  if (device.fails("claim")) {
    context->report_error(context, "cannot open %s%d", "/dev/ethosu", 0);
    return Status::kError;
  }
  if (device.fails("subgraph")) {
    tfl::Context* other = nullptr;
    return context->acquire_subgraph(context, 1, &other);
  }
  if (device.fails("bad_node")) return replace(device, context, {1000});
  insist(device.operands.empty(), "a delegate object serves one graph");
  for (size_t index = 0; index < context->tensors_size; ++index) {
    device.operands.push_back(upload(device, context->tensors[index]));
  }
  if (!device.option("dump").empty()) dump(device, context);

  tfl::IntArray* plan = nullptr;
  if (context->get_execution_plan(context, &plan) != Status::kOk) return Status::kError;
  std::vector<int32_t> claimed;
  for (const int32_t index : *static_cast<const tfl::IntArray*>(plan)) {
    tfl::Node* node = nullptr;
    tfl::Registration* registration = nullptr;
    if (context->get_node(context, index, &node, &registration) != Status::kOk) {
      return Status::kError;
    }
    inspect(device, *context, *node, *registration);
    if (device.lists("skip", std::to_string(index))) continue;
    if (claims(device, *node, *registration)) claimed.push_back(index);
  }
  return (device.has("services") ? replace_one_by_one : replace)(device, context, claimed);
}

Status copy_from_device(tfl::Context* /*context*/, tfl::Delegate* delegate, int32_t handle,
                        tfl::Tensor* tensor) {
  std::memcpy(tensor->data, device_of(delegate).operands[handle].data.data(), tensor->bytes);
  return Status::kOk;
}

}  // namespace

tfl::IntArray* make_int_array(const std::vector<int32_t>& numbers) {
  auto* array = static_cast<tfl::IntArray*>(std::malloc(sizeof(int32_t) * (numbers.size() + 1)));
  array->size = static_cast<int32_t>(numbers.size());
  std::copy(numbers.begin(), numbers.end(), array->begin());
  return array;
}

Step read_step(const Device& device, const tfl::Node& node, const tfl::Registration& registration) {
  const tfl::IntArray& inputs = *node.inputs;
  Step step{static_cast<Code>(registration.builtin_code),
            {inputs.begin(), inputs.end()},
            *node.outputs->begin()};
  if (step.code == Code::kConvolution) {
    step.options = *static_cast<const npu::tflite::view::Convolution*>(node.builtin_data);
  } else if (step.code == Code::kDepthwiseConvolution) {
    const auto& given = *static_cast<const npu::tflite::view::Depthwise*>(node.builtin_data);
    step.options = {given.padding,    given.column_stride,   given.row_stride,
                    given.activation, given.column_dilation, given.row_dilation};
  } else if (step.code == Code::kCustom) {
    insist(node.custom_initial_data_size == sizeof step.factor, "only claimed nodes are given");
    std::memcpy(&step.factor, node.custom_initial_data, sizeof step.factor);
  } else if (step.code != Code::kReshape && !device.has("no_activation")) {
    step.options.activation = *static_cast<const Fused*>(node.builtin_data);
  }
  if (device.has("early")) step.options.activation = Fused::kNone;
  if (device.has("early") || (device.has("versioned") && registration.version < 2)) {
    step.options.row_dilation = step.options.column_dilation = 1;
  }
  return step;
}

}  // namespace test_delegate

using test_delegate::Device;
namespace tfl = test_delegate::tfl;

extern "C" [[gnu::visibility("default")]] tfl::Delegate* tflite_plugin_create_delegate(
    char** keys, char** values, size_t count, void (*report_error)(const char*)) {
  auto device = std::make_unique<Device>();
  device->options["ops"] = "conv,depthwise,add";
  if (const char* fault = std::getenv("TEST_DELEGATE_FAULT")) device->options["fault"] = fault;
  for (size_t index = 0; index < count; ++index) device->options[keys[index]] = values[index];
  device->log("create");
  if (device->fails("no_device")) return nullptr;
  if (device->fails("options")) {
    report_error("no such option: fault\n");
    return nullptr;
  }
  const bool is_alone = test_delegate::delegates_alive++ == 0;
  test_delegate::insist(is_alone || !device->has("alone"), "no other delegate object is alive");
  device->base.data = device.get();
  if (!device->fails("opaque")) device->base.prepare = test_delegate::prepare_delegate;
  device->base.copy_from_handle = test_delegate::copy_from_device;
  device->base.free_handle = [](tfl::Context*, tfl::Delegate*, int32_t* handle) {
    *handle = tfl::kNoHandle;
  };
  return &device.release()->base;
}

extern "C" [[gnu::visibility("default")]] void tflite_plugin_destroy_delegate(
    tfl::Delegate* delegate) {
  const std::unique_ptr<Device> device(&test_delegate::device_of(delegate));
  test_delegate::insist(device->partitions_alive == 0, "partitions are freed before the delegate");
  --test_delegate::delegates_alive;
}
