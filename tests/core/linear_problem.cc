#include "linear_problem.h"

#include <cmath>

namespace npu::test {
namespace {

using ir::Type;

// As training leaves them: most near the middle, so that x86 multiplies bytes, and a few anywhere.
void gather_weights(Random& random, ir::Value& weights) {
  std::vector<uint8_t> bytes = elements<uint8_t>(weights);
  const int middle = weights.type == Type::kU8 ? 128 : 0;
  for (uint8_t& byte : bytes) {
    if (random.chance(0.99)) byte = static_cast<uint8_t>(middle + random.integer(-50, 50));
  }
  weights.data = ir::make_constant(weights.type, weights.shape, bytes.data()).data;
}

}  // namespace

Problem linear_problem(Random& random, const ir::Op& op, Types types, const ir::Shape& input_shape,
                       const ir::Shape& weight_shape, int channel_axis, ir::Linear linear) {
  const int64_t channels = weight_shape[channel_axis];
  const double depth = static_cast<double>(weight_shape.elements()) / static_cast<double>(channels);
  const bool is_float = types.input == Type::kF32;
  linear.activation = random.pick({ir::kNoActivation, ir::kRelu, ir::kRelu6, ir::kReluMinus1To1});
  linear.rounds_scale_product = random.chance();
  linear.wide_sums = random.chance(0.7);
  linear.asymmetric_inputs = random.chance();

  ir::Quantization weights;
  if (types.weights != Type::kF32) {
    const bool per_channel = types.weights == Type::kS8 && channels > 1 && random.chance(0.7);
    const bool is_centred = per_channel || types.input != types.weights || random.chance(0.3);
    const int32_t centre = types.weights == Type::kU8 ? 128 : 0;
    for (int64_t channel = 0; channel < (per_channel ? channels : 1); ++channel) {
      weights.scales.push_back(per_channel && random.chance(0.05) ? 0 : random.scale(0.002, 0.01));
      weights.zero_points.push_back(is_centred ? centre : random.zero_point(types.weights));
    }
    weights.axis = per_channel ? channel_axis : 0;
  }
  ir::Quantization input;
  ir::Value output;
  if (!is_float) {
    input = ir::Quantization::per_tensor(random.scale(1e-4, 0.1), random.zero_point(types.input));
    const double ratio = random.chance(0.25) ? random.scale(1e-10, 1e6) : 0.02 / std::sqrt(depth);
    output = ir::make_value(
        types.input, ir::Shape::unranked(),
        ir::Quantization::per_tensor(static_cast<float>(input.scale() * 0.005 / ratio),
                                     random.zero_point(types.input)));
  }
  Problem problem{&op,
                  {random.tensor(types.input, input_shape, input),
                   random.tensor(types.weights, weight_shape, weights)},
                  {output},
                  linear};
  if (types.weights != Type::kF32 && random.chance()) gather_weights(random, problem.inputs[1]);
  if (&op == &ir::kMatMul || random.chance(0.2)) return problem;

  const int64_t reach = random.pick({1000, 100000, INT32_MAX});
  std::vector<int64_t> wide_bias(channels);
  for (int64_t& bias : wide_bias) bias = random.integer(-reach, reach);
  const std::vector<int32_t> bias(wide_bias.begin(), wide_bias.end());
  problem.inputs.push_back(is_float ? random.tensor(Type::kF32, {channels})
                           : types.input == Type::kS16 && linear.wide_sums
                               ? ir::make_integers(wide_bias)
                               : ir::make_constant(Type::kS32, {channels}, bias.data()));
  return problem;
}

}  // namespace npu::test
