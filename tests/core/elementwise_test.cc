#include "ir/ops/elementwise.h"

#include <cmath>

#include "ir/ops/convert.h"
#include "support.h"

namespace npu::test {
namespace {

using ir::Quantization;
using ir::Type;
using enum ir::BinaryFunction;
using enum ir::UnaryFunction;

int64_t edge_size(Random& random) {
  return random.pick({2, 4, 8, 16, 32, 64, 128, 256, 1024}) + random.integer(-1, 1);
}

// A shape that broadcasts to `full`.
ir::Shape part_of(Random& random, const ir::Shape& full) {
  ir::Shape shape =
      full.slice(random.chance(0.7) ? 0 : random.integer(0, full.rank()), full.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (random.chance(0.3)) shape[axis] = 1;
  }
  return shape;
}

ir::Shape any_shape(Random& random) {
  return {random.integer(1, 3), random.integer(1, 9), edge_size(random)};
}

// Powers of two put many results exactly on ties.
Quantization scaled(Random& random, Type type, double min, double max) {
  const float scale = random.scale(min, max);
  return Quantization::per_tensor(random.chance(0.25) ? std::exp2(std::logb(scale)) : scale,
                                  random.zero_point(type));
}

ir::Value declared(Type type, const Quantization& quantization) {
  return ir::make_value(type, ir::Shape::unranked(), quantization);
}

ir::Activation any_activation(Random& random) {
  return random.pick({ir::kNoActivation, ir::kNoActivation, ir::kRelu, ir::kReluMinus1To1});
}

void check_vectorized(const Problem& problem, double tolerance = 0) {
  CHECK(check_against_reference(problem, tolerance).ends_with(cpu::available_isas().back().name));
}

// The 256 bytes along one axis of a matrix.
ir::Value every_byte(Type type, const ir::Shape& shape, const Quantization& quantization) {
  uint8_t bytes[256];
  for (int i = 0; i < 256; ++i) bytes[i] = static_cast<uint8_t>(i);
  ir::Value value = ir::make_constant(type, shape, bytes);
  value.quantization = quantization;
  return value;
}

TEST_CASE("float functions of one input match their references") {
  Random random(1);
  for (int number = 0; number <= static_cast<int>(kRound); ++number) {
    const ir::Unary unary{static_cast<ir::UnaryFunction>(number), ir::kRelu6, 0.3F};
    for (int round = 0; round < 4; ++round) {
      check_vectorized(
          {&ir::kUnary, {random.tensor(Type::kF32, {edge_size(random)}, {}, 8)}, {{}}, unary},
          5e-7);
    }
  }
}

TEST_CASE("float functions of two inputs equal their references") {
  Random random(2);
  for (const auto function : {kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum,
                              kSquaredDifference, kPrelu, kEqual, kLess, kGreaterEqual}) {
    for (int round = 0; round < 12; ++round) {
      ir::Binary binary{function};
      if (binary.takes_activation()) binary.activation = any_activation(random);
      const ir::Shape full = any_shape(random);
      check_vectorized({&ir::kBinary,
                        {random.tensor(Type::kF32, part_of(random, full)),
                         random.tensor(Type::kF32, part_of(random, full))},
                        {{}},
                        binary,
                        3});
    }
  }
}

TEST_CASE("quantized functions of two inputs equal their references at any scales") {
  Random random(3);
  for (int round = 0; round < 400; ++round) {
    const Type type = random.pick({Type::kU8, Type::kS8, Type::kS16});
    ir::Binary binary{
        random.pick({kAdd, kSubtract, kMultiply, kSquaredDifference, kPrelu, kMaximum})};
    if (binary.takes_activation()) binary.activation = any_activation(random);
    binary.shifts_power_of_two_scales = random.chance();
    const double spread = random.pick({4.0, 4.0, 1e3, 1e9, 1e35});
    const auto any_scale = [&] { return scaled(random, type, 0.01 / spread, 0.01 * spread); };
    const ir::Shape full = any_shape(random);
    INFO("round ", round);
    check_vectorized({&ir::kBinary,
                      {random.tensor(type, part_of(random, full), any_scale()),
                       random.tensor(type, part_of(random, full), any_scale())},
                      {declared(type, any_scale())},
                      binary,
                      3});
  }
}

TEST_CASE("the estimate of an 8-bit sum is trusted only where it is exact") {
  Random random(4);
  for (int round = 0; round < 150; ++round) {
    const Type type = random.pick({Type::kU8, Type::kS8});
    const double least = random.pick({0.3, 0.3, 1e-3});
    const double most = random.pick({1.5, 1.5, 400.0});
    INFO("round ", round);
    check_vectorized({&ir::kBinary,
                      {every_byte(type, {256, 1}, scaled(random, type, least, most)),
                       every_byte(type, {256}, scaled(random, type, least, most))},
                      {declared(type, scaled(random, type, 1, 2))},
                      ir::Binary{random.pick({kAdd, kSubtract})},
                      3});
  }
}

TEST_CASE("tables of bytes equal their references") {
  Random random(5);
  for (int round = 0; round < 120; ++round) {
    const Type type = random.pick({Type::kU8, Type::kS8});
    const double spread = random.pick({4.0, 1e35});
    const auto any_scale = [&](Type of) {
      return scaled(random, of, 0.02 / spread, 0.02 * spread);
    };
    const ir::Value input = random.tensor(type, any_shape(random), any_scale(type));
    const Type other = random.pick({Type::kU8, Type::kS8});
    const ir::Unary unary{
        random.pick({kClamp, kAbs, kExp, kLog, kLogistic, kHardSwish, kLeakyRelu, kGelu}),
        ir::kRelu6, -0.3F};
    check_vectorized({&ir::kUnary, {input}, {declared(type, any_scale(type))}, unary});
    check_vectorized({&ir::kQuantize, {input}, {declared(other, any_scale(other))}});
  }
}

TEST_CASE("a large s16 tensor goes through a table") {
  Random random(8);
  const auto any_scale = [&] { return scaled(random, Type::kS16, 1e-5, 1e-3); };
  for (const auto function : {kClamp, kTanh, kExp}) {
    check_vectorized({&ir::kUnary,
                      {random.tensor(Type::kS16, {20001}, any_scale())},
                      {declared(Type::kS16, any_scale())},
                      ir::Unary{function, ir::kRelu}});
  }
}

TEST_CASE("conversions from and to floats equal their references") {
  Random random(6);
  for (int round = 0; round < 90; ++round) {
    const Type type = random.pick({Type::kU8, Type::kS8, Type::kS16});
    const ir::Shape shape = any_shape(random);
    Quantization quantization = scaled(random, type, 1e-6, 1);
    quantization.axis = static_cast<int>(random.integer(0, 2));
    for (int64_t more = random.chance() ? shape[quantization.axis] - 1 : 0; more > 0; --more) {
      quantization.scales.push_back(random.scale(1e-6, 1));
      quantization.zero_points.push_back(random.zero_point(type));
    }
    check_vectorized(
        {&ir::kQuantize, {random.tensor(Type::kF32, shape)}, {declared(type, quantization)}});
    check_vectorized({&ir::kDequantize, {random.tensor(type, shape, quantization)}});
    check_vectorized(
        {&ir::kCast, {random.tensor(type, shape, quantization)}, {declared(Type::kF32, {})}});
    check_vectorized({&ir::kDequantize, {random.tensor(Type::kF16, shape)}});
  }
}

TEST_CASE("the arithmetic of indices and masks equals its reference") {
  Random random(9);
  for (int round = 0; round < 120; ++round) {
    const Type type = random.pick({Type::kS32, Type::kS64, Type::kPred});
    const ir::Binary binary{type == Type::kPred
                                ? random.pick({kAnd, kOr})
                                : random.pick({kAdd, kSubtract, kMultiply, kMaximum, kMinimum,
                                               kEqual, kNotEqual, kLess, kGreaterEqual})};
    const ir::Shape full = any_shape(random);
    const auto any = [&] { return random.tensor(type, part_of(random, full)); };
    check_vectorized({&ir::kBinary, {any(), any()}, {{}}, binary, 3});
    check_vectorized({&ir::kCast, {any()}, {declared(Type::kF32, {})}});
    if (type == Type::kPred) check_vectorized({&ir::kUnary, {any()}, {{}}, ir::Unary{kNot}});
  }
}

TEST_CASE("floats round to halves as their reference does") {
  Random random(10);
  for (const double magnitude : {1e-7, 1e-4, 1.0, 1e5}) {
    check_vectorized({&ir::kCast,
                      {random.tensor(Type::kF32, any_shape(random), {}, magnitude)},
                      {declared(Type::kF16, {})}});
  }
}

TEST_CASE("select equals its reference") {
  Random random(7);
  for (int round = 0; round < 40; ++round) {
    const ir::Shape full = any_shape(random);
    const auto any = [&](Type type) { return random.tensor(type, part_of(random, full)); };
    check_vectorized({&ir::kSelect,
                      {any(Type::kPred), any(Type::kS32), any(Type::kS32)},
                      {{}},
                      ir::Select{},
                      7});
  }
}

TEST_CASE("any byte but 0 is true") {
  const uint8_t first[] = {2, 255, 0, 1};
  const uint8_t second[] = {1, 4, 8, 0};
  const auto apply = [&](ir::BinaryFunction function) {
    const Problem problem{
        &ir::kBinary,
        {ir::make_constant(Type::kPred, {4}, first), ir::make_constant(Type::kPred, {4}, second)},
        {{}},
        ir::Binary{function}};
    return elements<uint8_t>(run(problem, cpu::available_isas().back()).outputs[0]);
  };
  CHECK(apply(kAnd) == std::vector<uint8_t>{1, 1, 0, 0});
  CHECK(apply(kXor) == std::vector<uint8_t>{0, 0, 1, 1});
  CHECK(apply(kEqual) == std::vector<uint8_t>{1, 1, 0, 0});
}

}  // namespace
}  // namespace npu::test
