#include "ir/ops/lstm.h"

#include <cmath>

#include "support.h"

namespace npu::test {
namespace {

using ir::Lstm;
using ir::Type;

Problem lstm_problem(Random& random, bool is_integer, int64_t cells, int64_t depth) {
  const int64_t batch = random.pick({1, 2, 5});
  const bool has_projection = random.chance();
  const bool has_peepholes = random.chance();
  const int64_t outputs = has_projection ? random.pick({1, 17, 65}) : cells;
  const auto tensor = [&](Type integer, const ir::Shape& shape, float scale,
                          int32_t zero_point = 0) {
    if (!is_integer) return random.tensor(Type::kF32, shape, {}, 1 / std::sqrt(shape[-1]));
    return random.tensor(integer, shape, ir::Quantization::per_tensor(scale, zero_point));
  };
  const auto weights = [&](const ir::Shape& shape) {
    return tensor(Type::kS8, shape, random.scale(1e-5, 1e-2));
  };
  const auto data = [&](const ir::Shape& shape) {
    return tensor(Type::kS8, shape, random.scale(2e-3, 5e-2), random.zero_point(Type::kS8));
  };
  const auto biases = [&](int64_t count) {
    ir::Value bias = tensor(Type::kS32, {count}, 1);
    // Across their whole range they would saturate every gate.
    for (int64_t index = 0; is_integer && index < count; ++index)
      bias.data->data<int32_t>()[index] >>= 18;
    return bias;
  };

  std::vector<ir::Value> inputs(Lstm::kInputs);
  inputs[Lstm::kSequence] = data({batch, random.integer(1, 7), depth});
  for (int gate = random.chance(0.3) ? 1 : 0; gate < Lstm::kGates; ++gate) {
    inputs[Lstm::kInputWeights + gate] = weights({cells, depth});
    inputs[Lstm::kRecurrentWeights + gate] = weights({cells, outputs});
    inputs[Lstm::kBiases + gate] = biases(cells);
    if (has_peepholes) inputs[Lstm::peephole(gate)] = tensor(Type::kS16, {cells}, 1e-5F);
  }
  if (has_projection) {
    inputs[Lstm::kProjection] = weights({outputs, cells});
    inputs[Lstm::kProjectionBias] = biases(outputs);
  }
  inputs[Lstm::kFirstOutput] = data({batch, outputs});
  inputs[Lstm::kFirstCells] = tensor(Type::kS16, {batch, cells},
                                     std::ldexp(1.0F, static_cast<int>(random.integer(-15, -9))));
  return {
      .op = &ir::kLstm,
      .inputs = inputs,
      .outputs = std::vector<ir::Value>(3),
      .attributes = Lstm{.cell_limit = random.pick({0.0F, 0.5F}), .hidden = data({1}).quantization},
      .fed = ir::input_mask({Lstm::kSequence, Lstm::kFirstOutput, Lstm::kFirstCells})};
}

TEST_CASE("LSTMs equal the reference") {
  Random random(1);
  for (const bool is_integer : {false, true}) {
    for (const int64_t cells : {1, 3, 4, 5, 8, 9, 15, 16, 17, 33, 130}) {
      for (const int64_t depth : {1, 7, 513}) {
        CAPTURE(cells);
        CAPTURE(depth);
        const std::string kernel =
            check_against_reference(lstm_problem(random, is_integer, cells, depth), 1e-5);
        CHECK(kernel.find("reference") == std::string::npos);
      }
    }
  }
}

}  // namespace
}  // namespace npu::test
