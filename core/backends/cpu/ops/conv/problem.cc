#include "backends/cpu/ops/conv/problem.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace npu::cpu {
namespace {

using ir::Type;

Arithmetic::Kind kind_of(const ir::Operands& operands, const ir::Linear& linear) {
  using enum Arithmetic::Kind;
  const Type input = operands.in[0].type;
  if (input == Type::kF32) return operands.in[1].type == Type::kF32 ? kFloat : kDynamic;
  if (operands.out[0].type == Type::kS32) return kAccumulators;
  if (linear.integer) return kScaled;
  return input == Type::kS16 && linear.wide_sums ? kRescaledWide : kRescaled;
}

}  // namespace

ir::Linear linear_attributes(const ir::Operands& operands) {
  if (!is_op(operands, ir::kMatMul)) return operands.attributes<ir::Linear>();
  return {.rounds_scale_product = !operands.in[1].quantization.is_per_axis(),
          .asymmetric_inputs = operands.attributes<ir::MatMul>().asymmetric_inputs,
          .integer = operands.attributes<ir::MatMul>().integer};
}

Arithmetic::Arithmetic(const ir::Operands& operands) {
  const ir::Linear linear = linear_attributes(operands);
  const ir::Value& input = operands.in[0];
  const ir::Value& output = operands.out[0];
  kind = kind_of(operands, linear);
  input_type = input.type;
  weight_type = operands.in[1].type;
  bias_type = is_op(operands, ir::kMatMul) ? Type::kNone : operands.in[2].type;
  output_type = output.type;
  input_zero_point = input.zero_point();
  output_zero_point = output.zero_point();
  weights = operands.in[1].quantization;
  activation = linear.activation;
  asymmetric_inputs = linear.asymmetric_inputs;
  has_addend = is_op(operands, ir::kConvolution) && operands.in[3].is_present();
  quantizes_whole_input = kind == Kind::kDynamic && linear.integer;
  if (const auto& integer = linear.integer) {
    input_zero_point = integer->input.zero_point;
    output_zero_point = integer->output.zero_point;
    weights = {integer->weight_scales,
               std::vector(integer->weight_scales.size(), integer->weight_zero_point)};
    for (float& scale : weights.scales)
      scale = integer->input.scale * scale / integer->output.scale;
    if (ir::is_8_bit_integer(output_type)) output_range = activation.range_in(output);
  }
  if (kind != Kind::kRescaled && kind != Kind::kRescaledWide) return;

  output_range = activation.range_in(output);
  multipliers.reserve(weights.scales.size());
  for (const float weight_scale : weights.scales) {
    const double product = linear.rounds_scale_product ? double{input.scale() * weight_scale}
                                                       : double{input.scale()} * weight_scale;
    multipliers.push_back(Multiplier::of(product / output.scale()));
  }
}

WeightLayout::WeightLayout(const ir::Operands& operands) {
  const ir::Shape& shape = operands.in[1].shape;
  channels = shape[ir::output_channel_axis(operands)];
  if (is_op(operands, ir::kMatMul) && !operands.attributes<ir::MatMul>().transpose_b) {
    depth = shape[-2];
    depth_stride = channels;
    return;
  }
  if (is_op(operands, ir::kConvolution) && operands.attributes<ir::Linear>().has_filters_last) {
    rows = shape[0];
    columns = shape[1];
    depth = shape[2];
    depth_stride = channels;
    tap_stride = depth * channels;
    return;
  }
  if (!is_op(operands, ir::kMatMul) && shape.rank() == 4) {
    rows = shape[1];
    columns = shape[2];
  }
  tap_stride = shape[-1];
  if (is_op(operands, ir::kDepthwiseConvolution)) return;
  depth = shape[-1];
  channel_stride = rows * columns * depth;
}

Convolution::Convolution(const ir::Operands& operands) {
  const WeightLayout weights(operands);
  const ir::Shape& input = operands.in[0].shape;
  const ir::Shape& output = operands.out[0].shape;
  is_transposed = is_op(operands, ir::kTransposedConvolution);
  output_channels = weights.channels;
  depth = weights.depth;
  if (is_op(operands, ir::kMatMul) || is_op(operands, ir::kFullyConnected)) {
    batch = output.elements(0, output.rank() - 1);
    rows = columns = ir::sweep({}, 1, 1);
    input_channels = depth;
    return;
  }
  batch = input[0];
  input_channels = input[3];
  const auto sweep_axis = [&](const ir::Slide& slide, int axis, int64_t kernel) {
    ir::Sweep sweep = ir::sweep(slide, (is_transposed ? output : input)[axis], kernel);
    sweep.input = input[axis];
    sweep.output = output[axis];
    return sweep;
  };
  const ir::Window& window = operands.attributes<ir::Linear>().window;
  rows = sweep_axis(window.rows, 1, weights.rows);
  columns = sweep_axis(window.columns, 2, weights.columns);
}

int64_t Convolution::macs() const {
  const int64_t windows = batch * (is_transposed ? input_pixels() : output_pixels());
  return windows * (rows.kernel * columns.kernel * depth * output_channels);
}

Products::Products(const ir::Operands& operands) {
  const WeightLayout weights(operands);
  const ir::Shape& output = operands.out[0].shape;
  depth = a_row_stride = weights.depth;
  columns = weights.channels;
  b_column_stride = weights.channel_stride;
  b_depth_stride = weights.depth_stride;
  rows = output.elements(0, output.rank() - 1);
  if (!is_op(operands, ir::kMatMul)) return;

  const auto leading = [](const ir::Shape& shape) { return shape.slice(0, shape.rank() - 2); };
  batch = leading(output);
  a_batch = leading(operands.in[0].shape);
  b_batch = leading(operands.in[1].shape);
  rows = output[-2];
  if (operands.attributes<ir::MatMul>().transpose_a) {
    a_row_stride = 1;
    a_depth_stride = rows;
  }
}

int64_t Products::matrix_in(const ir::Shape& operand_batch, int64_t member) const {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (int axis = -1; axis >= -operand_batch.rank(); --axis) {
    matrix += member % batch[axis] % operand_batch[axis] * stride;
    member /= batch[axis];
    stride *= operand_batch[axis];
  }
  return matrix;
}

SampleQuantization::SampleQuantization(float least, float greatest, bool asymmetric) {
  const double low = std::min(least, 0.0F);
  const double high = std::max(greatest, 0.0F);
  // An infinity leaves no range to quantize in, and makes every result of the sample NaN.
  if (!std::isfinite(high - low)) {
    scale = std::numeric_limits<float>::quiet_NaN();
    inverse_scale = 0;
    return;
  }
  // So close to zero, the inverse of the scale would overflow.
  if (high - low < 0x1p-100) return;
  if (!asymmetric) {
    const auto range = static_cast<float>(std::max(-low, high));
    scale = range / 127;
    inverse_scale = 127 / range;
    return;
  }
  const double step = (high - low) / 255;
  scale = static_cast<float>(step);
  inverse_scale = 1 / scale;
  zero_point = static_cast<int32_t>(std::clamp(std::round(-128 - low / step), -128.0, 127.0));
}

}  // namespace npu::cpu
