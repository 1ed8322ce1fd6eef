#include "ir/ops/reduce.h"

#include <cmath>
#include <limits>

#include "backends/cpu/ops/elementwise/fixed_point_math.h"
#include "ir/ops/normalize.h"
#include "support.h"

namespace npu::test {
namespace {

using ir::Type;

ir::Quantization quantization(Random& random, Type type) {
  if (type == Type::kF32) return {};
  const float scale = random.chance(0.2) ? random.scale(1e-12, 1e12) : random.scale(0.01, 0.1);
  return ir::Quantization::per_tensor(scale, random.zero_point(type));
}

// Below, at or above a number of vectors, of any width.
int64_t vector_edge_size(Random& random) {
  return random.pick({2, 4, 8, 16, 32, 48, 64, 128, 256}) + random.integer(-1, 1);
}

ir::Value axis(int64_t number) { return ir::make_integers({&number, 1}); }

void check_reduction(Random& random, ir::ReduceFunction function, Type type,
                     const ir::Shape& shape) {
  const ir::Value input = random.tensor(type, shape, quantization(random, type));
  const ir::Quantization result =
      function == ir::ReduceFunction::kMax ? input.quantization : quantization(random, type);
  // A float sum's rounding error grows with the root of its length.
  check_fast({.op = &ir::kReduce,
              .inputs = {input, axis(1)},
              .outputs = {ir::make_value(type, ir::Shape::unranked(), result)},
              .attributes = ir::Reduce{function}},
             1e-6 * std::sqrt(shape[1]));
}

TEST_CASE("fast reductions match the reference") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const ir::Shape shape{random.integer(1, 4), vector_edge_size(random),
                          random.chance() ? 1 : vector_edge_size(random)};
    const ir::ReduceFunction function = random.pick(
        {ir::ReduceFunction::kMean, ir::ReduceFunction::kSum, ir::ReduceFunction::kMax});
    check_reduction(random, function, random.pick({Type::kF32, Type::kU8, Type::kS8}), shape);
  }
}

TEST_CASE("reductions that are cut into pieces match the reference") {
  Random random(1);
  // The last needs three passes.
  for (const ir::Shape& shape : {ir::Shape{3, 32769, 1}, {2, 4000, 19}, {1, 16385, 257}}) {
    for (const Type type : {Type::kF32, Type::kS8}) {
      for (const ir::ReduceFunction function :
           {ir::ReduceFunction::kMean, ir::ReduceFunction::kMax})
        check_reduction(random, function, type, shape);
    }
  }
}

TEST_CASE("fast arg max and arg min match the reference, ties and NaNs included") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (int seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Type type = random.pick({Type::kF32, Type::kU8, Type::kS8});
    const ir::Shape shape = seed % 2 == 0
                                ? ir::Shape{random.pick({1, 7, 300}), vector_edge_size(random)}
                                : ir::Shape{3, random.integer(1, 40), vector_edge_size(random)};
    const ir::Value input = random.tensor(type, shape);
    if (type == Type::kF32) {
      const double special = random.pick({0.0, 0.1, 1.0});
      for (float& value : std::span(input.data->data<float>(), input.elements())) {
        if (random.chance(special)) value = random.pick({NAN, kInfinity, -kInfinity, 0.0F, -0.0F});
      }
    }
    check_fast({.op = &ir::kArgReduce,
                .inputs = {input, axis(1)},
                .attributes = ir::ArgReduce{random.chance()}},
               0);
  }
}

TEST_CASE("fast softmax matches the reference") {
  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const ir::Shape shape{random.pick({1, 7, 300}), vector_edge_size(random)};
    check_fast({.op = &ir::kSoftmax,
                .inputs = {random.tensor(Type::kF32, shape, {}, random.scale(0.01, 1000))},
                .attributes = ir::Softmax{random.scale(0.1, 10)}},
               1e-6);
  }
}

TEST_CASE("the softmax of bytes equals the reference") {
  for (int seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Type type = random.pick({Type::kS8, Type::kU8});
    const int64_t length =
        random.chance(0.1) ? random.pick({1000, 2047, 2048}) : random.integer(1, 70);
    const auto logits =
        ir::Quantization::per_tensor(random.scale(1e-4, 2), random.zero_point(type));
    const auto shares = ir::Quantization::per_tensor(1.0F / 256, type == Type::kS8 ? -128 : 0);
    const std::string kernel = check_against_reference(
        {.op = &ir::kSoftmax,
         .inputs = {random.tensor(type, {random.pick({1, 7, 33, 100}), length}, logits)},
         .outputs = {ir::make_value(type, ir::Shape::unranked(), shares)},
         .attributes = ir::Softmax{random.scale(0.5, 2)}});
    CHECK(kernel.ends_with(fast_isas().back().name));
  }
}

template <int kBits>
void check_fixed_point_math(int point, double tolerance) {
  const double one = std::ldexp(1, kBits - 1);
  double worst = 0;
  for (int64_t step = 0; step < 32768; ++step) {
    const int64_t value = step << (kBits - 16);
    const auto real = static_cast<double>(value);
    const auto power = static_cast<double>(cpu::fixed_exp<kBits>(-value, point));
    const auto reciprocal = static_cast<double>(cpu::fixed_half_reciprocal<kBits>(value));
    worst = std::max({worst, std::abs(power / one - std::exp(-std::ldexp(real, -point))),
                      std::abs(reciprocal / one - 0.5 / (1 + real / one))});
  }
  CHECK(worst < tolerance);
}

TEST_CASE("the fixed-point exponential and reciprocal are near the real ones") {
  check_fixed_point_math<32>(26, 5e-7);
  check_fixed_point_math<16>(12, 3e-4);
}

}  // namespace
}  // namespace npu::test
