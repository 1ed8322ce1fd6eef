#include "backends/delegate/probes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/op.h"

namespace npu::delegate {
namespace {

constexpr OperationId kDilatedConvolution = 0;

ir::ValueId add_probe_tensor(Network& network, ir::Type type, const ir::Shape& shape, float scale) {
  network.values.push_back(ir::make_value(type, shape, ir::Quantization::per_tensor(scale, 0)));
  network.values.back().name = cat("probe ", network.values.size());
  return static_cast<ir::ValueId>(network.values.size() - 1);
}

ir::ValueId add_probe_input(Network& network, ir::Type type) {
  return network.inputs.emplace_back(add_probe_tensor(network, type, {1, 8, 8, 8}, 1));
}

// Its output is like its first input, and is one of the network's.
tflite::view::Operator& add_probe_operator(Network& network, tflite::view::Code code,
                                           std::vector<ir::ValueId> inputs) {
  const ir::Value like = network.values[inputs[0]];
  Operation& operation = network.operations.emplace_back();
  // Only to have a place in the plan.
  operation.nodes.push_back({&ir::kOpaque});
  for (const ir::ValueId id : inputs) {
    if (!network.values[id].data) operation.reads.push_back(id);
  }
  operation.writes = {add_probe_tensor(network, like.type, like.shape, like.scale())};
  network.outputs.push_back(operation.writes[0]);
  operation.shown = {.code = code, .inputs = std::move(inputs), .outputs = operation.writes};
  return operation.shown;
}

void add_probe_convolution(Network& network, int32_t dilation) {
  const auto add_zeros = [&](ir::Type type, const ir::Shape& shape) {
    const ir::ValueId id = add_probe_tensor(network, type, shape, 1.0F / 256);
    network.values[id] = ir::zeros_like(network.values[id]);
    return id;
  };
  tflite::view::Operator& op =
      add_probe_operator(network, tflite::view::Code::kConvolution,
                         {add_probe_input(network, ir::Type::kU8),
                          add_zeros(ir::Type::kU8, {8, 3, 3, 8}), add_zeros(ir::Type::kS32, {8})});
  op.set_parameters(tflite::view::Convolution{tflite::view::Padding::kSame, 1, 1,
                                              tflite::view::Activation::kNone, dilation, dilation});
  op.version = dilation != 1 ? 2 : 1;
}

}  // namespace

// None of these is an operator that screen() would withhold.
Network make_questionnaire() {
  Network network;
  add_probe_convolution(network, /*dilation=*/2);
  add_probe_convolution(network, /*dilation=*/1);
  network.link();
  return network;
}

// Teflon's kernel has this name in every release, and the later ones decline dilation.
Kind judge(std::string_view kernel, std::span<const OperationId> claimed) {
  if (kernel != "Teflon Delegate") return Kind::kOther;
  return std::ranges::count(claimed, kDilatedConvolution) > 0 ? Kind::kEarlyTeflon : Kind::kTeflon;
}

Network make_plain_convolution() {
  Network network;
  add_probe_convolution(network, /*dilation=*/1);
  network.link();
  return network;
}

}  // namespace npu::delegate
