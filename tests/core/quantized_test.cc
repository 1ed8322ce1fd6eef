#include "ir/ops/quantized.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/microkernels/microkernels.h"
#include "ir/ops/linear.h"
#include "support.h"

namespace npu::test {
namespace {

using ir::Type;

Type random_byte_type(Random& random) { return random.pick({Type::kU8, Type::kS8}); }

// With a power of two, many results are ties.
float scale_with_ties(Random& random, double min, double max) {
  const float scale = random.scale(min, max);
  return random.chance() ? std::exp2(std::round(std::log2(scale))) : scale;
}

ir::IntegerRange random_part_of(Random& random, Type type) {
  const ir::IntegerRange whole = ir::integer_range(type);
  if (random.chance()) return whole;
  return {whole.min + random.integer(0, 100), whole.max - random.integer(0, 100)};
}

ir::Value random_scales(Random& random, const ir::Shape& shape) {
  std::vector<float> scales(shape.elements());
  for (float& scale : scales) scale = scale_with_ties(random, 0.002, 0.1);
  return ir::make_constant(Type::kF32, shape, scales.data());
}

// As s16 stands for here: bytes less a zero point.
ir::Value product_operand(Random& random, Type type, const ir::Shape& shape) {
  if (type != Type::kS16) return random.tensor(type, shape);
  std::vector<int16_t> words(shape.elements());
  for (int16_t& word : words) word = static_cast<int16_t>(random.integer(-255, 255));
  return ir::make_constant(type, shape, words.data());
}

Problem integer_product_problem(Random& random, const ir::Op& op) {
  const int64_t channels = random.integer(1, 70);
  const int64_t depth = random.integer(1, 20);
  const int64_t rows = random.integer(3, 12);
  const bool is_matmul = &op == &ir::kMatMul;
  ir::Shape input{2, rows, depth};
  ir::Shape weights = is_matmul ? ir::Shape{depth, channels} : ir::Shape{channels, depth};
  if (&op == &ir::kDepthwiseConvolution) {
    input = {1, rows, 5, channels};
    weights = {1, 3, 3, channels};
  } else if (!is_matmul && &op != &ir::kFullyConnected) {
    input = {2, rows, 5, depth};
    weights = {channels, 3, 2, depth};
  }
  const Type input_type = random.pick({Type::kU8, Type::kS8, Type::kS16, Type::kF32});
  const Type weight_type = random.pick({Type::kU8, Type::kS8, Type::kS16});
  const bool is_dynamic = input_type == Type::kF32;
  const Type result =
      is_dynamic ? Type::kF32 : random.pick({Type::kU8, Type::kS8, Type::kS32, Type::kF32});

  ir::IntegerProduct product{.weight_zero_point = random.zero_point(weight_type)};
  if (!is_dynamic)
    product.input = {scale_with_ties(random, 0.01, 1), random.zero_point(input_type)};
  product.weight_scales = elements<float>(random_scales(random, {random.chance() ? channels : 1}));
  ir::Linear linear{.window = {{.same_padding = true}, {.stride = 2, .pad_before = 1}}};
  if (ir::is_8_bit_integer(result)) {
    product.output = {scale_with_ties(random, random.chance(0.9) ? 0.1 : 1e-12, 8),
                      random.zero_point(result)};
    const ir::IntegerRange range = random_part_of(random, result);
    linear.activation = {static_cast<float>(range.min), static_cast<float>(range.max)};
  }
  linear.integer = product;
  Problem problem{
      &op,
      {product_operand(random, input_type, input), product_operand(random, weight_type, weights)},
      {ir::make_value(result, ir::Shape::unranked())},
      linear};
  if (is_matmul) {
    problem.attributes = ir::MatMul{.integer = product};
    if (!is_dynamic && random.chance()) problem.fed = 3;
  } else if (result == Type::kF32 && random.chance()) {
    problem.inputs.push_back(random.tensor(Type::kF32, {channels}));
  } else {
    std::vector<int32_t> bias(channels);
    for (int32_t& one : bias) one = static_cast<int32_t>(random.integer(-20000, 20000));
    problem.inputs.push_back(ir::make_constant(Type::kS32, {channels}, bias.data()));
  }
  return problem;
}

TEST_CASE("ONNX's integer products match the reference to the bit, in floats too") {
  uint64_t seed = 0;
  for (const ir::Op* op : {&ir::kConvolution, &ir::kDepthwiseConvolution,
                           &ir::kTransposedConvolution, &ir::kFullyConnected, &ir::kMatMul}) {
    for (int index = 0; index < 40; ++index) {
      Random random(++seed);
      CAPTURE(seed);
      check_fast(integer_product_problem(random, *op), 0);
    }
  }
}

TEST_CASE("multiplying bytes is exact, although some pairs of weights would saturate") {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Type input = random.pick({Type::kU8, Type::kS8, Type::kF32});
    const Type stored = random_byte_type(random);
    const int64_t groups = random.pick({1, 1, 2});
    const ir::Shape shape{groups * random.pick({31, 32, 64, 90}), 3, 3, random.integer(15, 32)};
    ir::IntegerProduct product{.weight_zero_point = stored == Type::kU8 ? 128 : 0};
    if (input != Type::kF32) product.input.zero_point = random.zero_point(input);
    std::vector<uint8_t> weights(shape.elements());
    for (uint8_t& weight : weights) {
      weight = static_cast<uint8_t>(product.weight_zero_point + random.integer(-64, 64));
    }
    for (int64_t pair = 0; pair < shape.elements() / 1500; ++pair) {
      std::fill_n(weights.begin() + random.integer(0, shape.elements() - 2), 2,
                  static_cast<uint8_t>(product.weight_zero_point + random.pick({-128, 127})));
    }
    const ir::Slide slide{.dilation = random.integer(1, 2), .same_padding = true};
    const Problem problem{&ir::kConvolution,
                          {random.tensor(input, {1, random.integer(1, 7), 5, groups * shape[3]}),
                           ir::make_constant(stored, shape, weights.data())},
                          {{}},
                          ir::Linear{.window = {slide, slide}, .integer = product}};
    check_against_reference(problem);
    for (const cpu::Isa& isa : fast_isas()) {
      const cpu::TileMicrokernels& list = isa.microkernels->int8_linear.gemm;
      CHECK_EQ(run(problem, isa).kernels.find("8s8_") != std::string::npos, list.begin != list.end);
    }
  }
}

TEST_CASE("ONNX's elementwise quantized operators match the reference to the bit") {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const ir::Shape shape{random.integer(1, 40), random.integer(1, 70)};
    const ir::Shape along = random.pick({ir::Shape{}, ir::Shape{shape[1]}, ir::Shape{shape[0], 1}});
    const Type stored = random.pick({Type::kU8, Type::kS8, Type::kS16});
    const ir::Value scales = random_scales(random, along);
    const ir::Value zero_points = random.tensor(stored, along);
    check_fast({&ir::kQuantizeLinear,
                {random.tensor(Type::kF32, shape, {}, 4), scales, zero_points},
                {{}},
                ir::QuantizeLinear{random_part_of(random, stored)}},
               0);
    check_fast({&ir::kDequantizeLinear, {random.tensor(stored, shape), scales, zero_points}}, 0);
    check_fast({&ir::kChooseScale, {random.tensor(Type::kF32, shape)}, {{}, {}}}, 0);

    const Type type = random_byte_type(random);
    const auto scaling = [&] {
      return ir::Scaling{scale_with_ties(random, 0.01, 0.1), random.zero_point(type)};
    };
    check_fast({&ir::kQuantizedBinary,
                {random.tensor(type, shape), random.tensor(type, along)},
                {{}},
                ir::QuantizedBinary{random.chance(), scaling(), scaling(), scaling(),
                                    random_part_of(random, type)}},
               0);
    ir::LookUp look_up{random_byte_type(random)};
    for (uint8_t& entry : look_up.table) entry = static_cast<uint8_t>(random.integer(0, 255));
    check_fast({&ir::kLookUp, {random.tensor(type, shape)}, {{}}, look_up}, 0);
  }
}

TEST_CASE("QuantizeLinear rounds ties to even before it adds the zero point, and saturates") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::vector<float> reals{1, 3, 5, -1, -3, 1e30F, kInfinity, -kInfinity, std::nanf("")};
  const float scale = 2;
  const uint8_t zero_point = 11;
  const Problem problem{
      &ir::kQuantizeLinear,
      {ir::make_constant(Type::kF32, {std::ssize(reals)}, reals.data()),
       ir::make_constant(Type::kF32, {}, &scale), ir::make_constant(Type::kU8, {}, &zero_point)},
      {{}},
      ir::QuantizeLinear{{0, 255}}};
  for (const cpu::Isa& isa : cpu::available_isas()) {
    CHECK(elements<uint8_t>(run(problem, isa).outputs[0]) ==
          std::vector<uint8_t>{11, 13, 13, 11, 9, 255, 255, 0, 0});
  }
}

}  // namespace
}  // namespace npu::test
