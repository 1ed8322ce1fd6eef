#include "backends/delegate/screen.h"

#include <algorithm>
#include <string>
#include <utility>

#include "ir/op.h"
#include "ir/ops/activation.h"

namespace npu::delegate {
namespace {

using Code = tflite::view::Code;
using Fused = tflite::view::Activation;

constexpr int kHighestShownRank = 4;

bool is_convolution(const tflite::view::Operator& op) {
  return op.code == Code::kConvolution || op.code == Code::kDepthwiseConvolution;
}

tflite::view::Convolution convolution_of(const tflite::view::Operator& op) {
  if (op.code == Code::kConvolution) return op.parameters_as<tflite::view::Convolution>();
  const auto& fields = op.parameters_as<tflite::view::Depthwise>();
  return {fields.padding,    fields.column_stride,   fields.row_stride,
          fields.activation, fields.column_dilation, fields.row_dilation};
}

bool is_dilated(const tflite::view::Operator& op) {
  if (!is_convolution(op)) return false;
  const tflite::view::Convolution fields = convolution_of(op);
  return fields.row_dilation != 1 || fields.column_dilation != 1;
}

// It knows only the operators that Teflon runs.
Fused activation_of(const tflite::view::Operator& op) {
  switch (op.code) {
    case Code::kConvolution:
    case Code::kDepthwiseConvolution:
      return convolution_of(op).activation;
    case Code::kAdd:
    case Code::kSub:
    case Code::kMul:
      return op.parameters_as<tflite::view::Arithmetic>().activation;
    case Code::kAveragePool:
    case Code::kMaxPool:
    case Code::kL2Pool:
      return op.parameters_as<tflite::view::Pool>().activation;
    case Code::kConcatenation:
      return op.parameters_as<tflite::view::Concatenation>().activation;
    case Code::kFullyConnected:
      return op.parameters_as<tflite::view::FullyConnected>().activation;
    default:
      return Fused::kNone;
  }
}

// Converters usually choose an output range that makes the clamp redundant.
bool activation_matters(const Network& network, const tflite::view::Operator& op) {
  const Fused fused = activation_of(op);
  if (fused == Fused::kNone) return false;
  const ir::Value& output = network.values[op.outputs[0]];
  if (!output.is_quantized() || fused < Fused::kNone || fused > Fused::kRelu6) return true;
  const ir::Activation clamp = fused == Fused::kRelu    ? ir::kRelu
                               : fused == Fused::kRelu6 ? ir::kRelu6
                                                        : ir::kReluMinus1To1;
  const ir::IntegerRange held = clamp.range_in(output);
  const ir::IntegerRange all = ir::integer_range(output.type);
  return held.min > all.min || held.max < all.max;
}

std::string why_operand_is_hidden(const ir::Value& value, Kind kind) {
  if (!value.is_present()) return "it has an operand that is not a tensor of numbers";
  const std::string tensor = cat("tensor ", quote(value.name));
  if (!value.shape.is_fixed()) return cat("the shape of ", tensor, " is not known at load");
  if (kind != Kind::kOther && value.shape.rank() > kHighestShownRank) {
    return cat(tensor, " has more than ", kHighestShownRank, " dimensions");
  }
  const bool is_fatal_constant =
      kind != Kind::kOther && value.data &&
      ir::is_one_of(value.type, {ir::Type::kPred, ir::Type::kBF16, ir::Type::kC128});
  if (is_fatal_constant || tflite::view::type_code(value.type) == 0) {
    return cat(tensor, " is ", value.data ? "a constant " : "", "of type ", value.type);
  }
  return "";
}

std::string why_operands_withhold(const Network& network, const Operation& operation, Kind kind) {
  const tflite::view::Operator& op = operation.shown;
  // The importer gives each use of a variable a value of its own.
  const char* const stateful = "it uses a variable";
  for (const ir::ValueId id : op.outputs) {
    if (std::ranges::count(operation.writes, op.written_to(id)) == 0) return stateful;
  }
  for (const ir::ValueId id : operation.reads) {
    if (std::ranges::count(op.inputs, op.tensor_of(id)) == 0) return stateful;
  }
  for (const auto* operands : {&op.inputs, &op.outputs}) {
    for (const ir::ValueId id : *operands) {
      if (id == ir::kAbsent) continue;
      std::string reason = why_operand_is_hidden(network.values[id], kind);
      if (!reason.empty()) return reason;
    }
  }
  if (kind == Kind::kOther) return "";
  // Teflon reads sizes, axes and paddings at load without asking whether they are there.
  const char* const late = "a size, an axis or the like is not known at load";
  for (const ir::ValueId id : op.inputs) {
    if (id == ir::kAbsent || network.values[id].data) continue;
    if (std::ranges::count(operation.reads, op.read_from(id)) == 0) return late;
  }
  for (const ir::Node& node : operation.nodes) {
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ir::ValueId id = node.inputs[input];
      if (id != ir::kAbsent && node.op->is_planned(input) && !network.values[id].data) return late;
    }
  }
  return "";
}

std::string why_options_withhold(const Network& network, const tflite::view::Operator& op) {
  if (is_convolution(op)) {
    const tflite::view::Convolution fields = convolution_of(op);
    if (fields.activation != Fused::kNone && fields.activation != Fused::kRelu &&
        fields.activation != Fused::kRelu6) {
      return "Teflon aborts on a convolution's activation other than RELU and RELU6";
    }
    if (fields.row_stride != fields.column_stride || fields.row_stride > 2) {
      return cat("Teflon aborts on strides of ", fields.row_stride, " by ", fields.column_stride);
    }
  } else if (activation_matters(network, op)) {
    return "Teflon would ignore its fused activation";
  }
  if (op.code == Code::kStridedSlice) {
    const auto& fields = op.parameters_as<tflite::view::StridedSlice>();
    const int32_t masks = fields.begin_mask | fields.end_mask | fields.ellipsis_mask |
                          fields.new_axis_mask | fields.shrink_mask;
    if (masks != 0 || fields.end_is_offset) return "Teflon would ignore its masks";
  }
  return "";
}

void supply_bias(Network& network, tflite::view::Operator& op) {
  op.inputs.resize(3, ir::kAbsent);
  if (op.inputs[2] != ir::kAbsent) return;
  const ir::Value& input = network.values[op.inputs[0]];
  const ir::Value& weights = network.values[op.inputs[1]];
  if (!weights.shape.is_fixed() || weights.shape.rank() < 1) return;

  const int64_t channels = weights.shape[op.code == Code::kDepthwiseConvolution ? -1 : 0];
  ir::Value bias = ir::make_value(ir::Type::kF32, {channels});
  bias.name = "zero bias";
  if (ir::is_integer(input.type)) {
    const int32_t stated = op.code == Code::kFullyConnected
                               ? op.parameters_as<tflite::view::FullyConnected>().bias_type
                               : convolution_of(op).bias_type;
    const bool is_wide =
        input.type == ir::Type::kS16 && stated != tflite::view::type_code(ir::Type::kS32);
    bias.type = is_wide ? ir::Type::kS64 : ir::Type::kS32;
    for (const float scale : weights.quantization.scales) {
      bias.quantization.scales.push_back(input.scale() * scale);
      bias.quantization.zero_points.push_back(0);
    }
  }
  bias.data = std::make_shared<Buffer>(Buffer::zeros(bias.byte_size()));
  op.inputs[2] = network.add_constant(std::move(bias));
}

void supply_shape(Network& network, tflite::view::Operator& op) {
  op.inputs.resize(2, ir::kAbsent);
  if (op.inputs[1] != ir::kAbsent) {
    const ir::Value& given = network.values[op.inputs[1]];
    if (given.data && given.type == ir::Type::kS32 && given.shape.rank() == 1) return;
  }
  const ir::Shape& shape = network.values[op.outputs[0]].shape;
  if (!shape.is_fixed()) return;
  const std::vector<int32_t> sizes(shape.begin(), shape.end());
  op.inputs[1] =
      network.add_constant(ir::make_constant(ir::Type::kS32, {shape.rank()}, sizes.data()));
}

// An operator that our own rules refuse has not had its operands counted.
bool has_operands(const tflite::view::Operator& op, int64_t inputs) {
  return !op.outputs.empty() && std::ssize(op.inputs) >= inputs &&
         std::count(op.inputs.begin(), op.inputs.begin() + inputs, ir::kAbsent) == 0;
}

// Returns what an early Teflon would get wrong of an operation that it claims, or null.
const char* blind_spot(const Network& network, const Operation& operation) {
  if (!is_convolution(operation.shown) && operation.shown.code != Code::kAdd) return nullptr;
  const tflite::view::Operator& op = operation.shown;
  const ir::Value& first = network.values[op.inputs[0]];
  const ir::Value& second = network.values[op.inputs[1]];
  for (const ir::Value* value : {&first, &second, &network.values[op.outputs[0]]}) {
    if (value->type != ir::Type::kU8 || value->quantization.scales.size() != 1) {
      return "it is not u8 with one scale for each tensor";
    }
  }
  if (is_dilated(op)) return "it is dilated";
  if (activation_matters(network, op)) return "its fused activation narrows the output's range";
  if (op.code == Code::kAdd) {
    if (first.data || second.data) return "it adds a constant";
    return first.shape == second.shape ? nullptr : "it broadcasts";
  }
  const bool has_weights = second.data && network.values[op.inputs[2]].data;
  return has_weights ? nullptr : "its weights are not constant";
}

// The same, for any Teflon.
const char* teflon_fault(const Network& network, const Operation& operation) {
  const tflite::view::Operator& op = operation.shown;
  if (op.code == Code::kCustom) return nullptr;
  // Its drivers copy tensors as bytes, and most of them claim without a look at the type.
  for (const auto* ids : {&operation.reads, &operation.writes}) {
    for (const ir::ValueId id : *ids) {
      const ir::Value& value = network.values[id];
      const bool is_bytes = ir::is_one_of(value.type, {ir::Type::kU8, ir::Type::kS8});
      if (!value.data && (!is_bytes || value.quantization.scales.size() != 1)) {
        return "Teflon computes only 8-bit tensors with one scale";
      }
    }
  }
  if (op.inputs.size() < 2 || op.inputs[1] == ir::kAbsent) return nullptr;
  const ir::Value& first = network.values[op.inputs[0]];
  const ir::Value& second = network.values[op.inputs[1]];
  const bool is_arithmetic =
      op.code == Code::kAdd || op.code == Code::kSub || op.code == Code::kMul;
  if (is_arithmetic && first.shape != second.shape) return "Teflon does not broadcast";
  if (op.code == Code::kFullyConnected && second.quantization.scales.size() != 1) {
    return "Teflon reads one scale of a FULLY_CONNECTED's weights";
  }
  if (op.code == Code::kConvolution && first.shape.rank() == 4 && second.shape.rank() == 4 &&
      first.shape[3] != second.shape[3]) {
    return "Teflon crashes on a convolution in groups";
  }
  return nullptr;
}

std::string screen_operation(Network& network, Operation& operation, Kind kind) {
  tflite::view::Operator& op = operation.shown;
  if (!op.is_complete) return "delegates are not shown this kind of operator";
  const bool is_linear = is_convolution(op) || op.code == Code::kFullyConnected;
  if (op.code != Code::kCustom && !has_operands(op, is_linear || op.code == Code::kAdd ? 2 : 1)) {
    return "it lacks an operand";
  }
  // TFLite's interpreter would not let a convolution without a bias reach any delegate.
  if (is_convolution(op) || (is_linear && kind != Kind::kOther)) {
    supply_bias(network, op);
    if (!has_operands(op, 3)) return "the shape of its weights is not known at load";
  }
  if (kind == Kind::kOther) return why_operands_withhold(network, operation, kind);

  if (op.code == Code::kReshape) supply_shape(network, op);
  // Teflon reads the dilation of later versions only.
  if (is_dilated(op)) op.version = std::max(op.version, 2);
  std::string reason = why_operands_withhold(network, operation, kind);
  if (reason.empty()) reason = why_options_withhold(network, op);
  if (!reason.empty()) return reason;
  if (const char* fault = kind == Kind::kEarlyTeflon ? blind_spot(network, operation) : nullptr) {
    return cat("the delegate claims operators unchecked, and ", fault);
  }
  const char* fault = teflon_fault(network, operation);
  return fault != nullptr ? fault : "";
}

}  // namespace

void screen(Network& network, Kind kind) {
  for (Operation& operation : network.operations) {
    if (!operation.nodes.empty()) operation.withheld = screen_operation(network, operation, kind);
  }
}

bool can_show(const ir::Value& value, Kind kind) {
  return why_operand_is_hidden(value, kind).empty();
}

}  // namespace npu::delegate
