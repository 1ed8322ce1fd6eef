#include "ir/ops/linear.h"

#include <cmath>
#include <set>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/matmul/deep_tile.h"
#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "linear_problem.h"
#include "support.h"

namespace npu::test {
namespace {

using ir::Type;

constexpr double kFloatTolerance = 2e-5;

// Around the edges of every panel and of every group of rows.
int64_t awkward_size(Random& random) {
  if (random.chance(0.3)) return random.integer(1, 7);
  return random.pick({8, 16, 24, 32, 48, 64, 96}) + random.integer(-1, 1);
}

ir::Slide random_slide(Random& random, bool dilates) {
  ir::Slide slide{.stride = random.pick({1, 1, 2, 3}),
                  .dilation = dilates ? random.pick({1, 1, 2, 5}) : 1,
                  .same_padding = random.chance()};
  if (dilates && random.chance(0.3)) {
    slide.pad_before = random.integer(0, 4);
    slide.pad_after = random.integer(0, 4);
  }
  return slide;
}

Problem window_problem(Random& random, const ir::Op& op, Types types) {
  const bool is_transposed = &op == &ir::kTransposedConvolution;
  const ir::Window window{random_slide(random, !is_transposed),
                          random_slide(random, !is_transposed)};
  const bool is_square = random.chance(0.6);
  const int64_t rows = is_square ? random.pick({1, 3}) : random.integer(1, 5);
  const int64_t columns = is_square ? rows : random.integer(1, 4);
  const int64_t groups = &op == &ir::kConvolution ? random.pick({1, 1, 1, 2, 3}) : 1;
  const bool is_depthwise = &op == &ir::kDepthwiseConvolution;
  const int64_t depth =
      is_depthwise ? awkward_size(random) : random.integer(1, 9) * random.pick({1, 1, 4});
  const int64_t channels =
      is_depthwise ? depth * random.pick({1, 1, 1, 2, 3}) : awkward_size(random) * groups;
  const int64_t largest = is_transposed ? 4 : random.pick({3, 9, 9, 30});
  const ir::Shape input{
      random.pick({1, 1, 2}), (rows - 1) * window.rows.dilation + random.integer(1, largest),
      (columns - 1) * window.columns.dilation + random.integer(1, largest), depth * groups};
  const ir::Shape weights = is_depthwise ? ir::Shape{1, rows, columns, channels}
                                         : ir::Shape{channels, rows, columns, depth};
  return linear_problem(random, op, types, input, weights, is_depthwise ? 3 : 0,
                        {.window = window});
}

// Also counts the problems that really ran on a fast kernel.
template <class Make>
void check_many(uint64_t seed, int count, const Make& make) {
  int fast = 0;
  for (int index = 0; index < count; ++index) {
    CAPTURE(index);
    Random random(seed * 10000 + index);
    const std::string kernels =
        check_against_reference(make(random, kAllTypes[index % 5]), kFloatTolerance);
    fast += kernels.find("reference") == std::string::npos ? 1 : 0;
  }
  CHECK_GT(fast, count * 6 / 10);
}

TEST_CASE("convolutions match the reference") {
  check_many(1, 300, [](Random& random, Types types) {
    return window_problem(random, ir::kConvolution, types);
  });
}

TEST_CASE("depthwise convolutions match the reference") {
  check_many(2, 300, [](Random& random, Types types) {
    return window_problem(random, ir::kDepthwiseConvolution, types);
  });
}

TEST_CASE("depthwise convolutions of bytes with 3 by 3 or 5 by 5 taps match the reference") {
  for (int index = 0; index < 300; ++index) {
    CAPTURE(index);
    Random random(80000 + index);
    const int64_t taps = random.pick({3, 5});
    const int64_t stride = random.integer(1, 2);
    const auto slide = [&] {
      ir::Slide padded = random_slide(random, true);
      padded.stride = stride;
      padded.dilation = 1;
      return padded;
    };
    const ir::Window window{slide(), slide()};
    const auto side = [&](const ir::Slide& along, int64_t most) {
      return random.integer(along.same_padding ? 1 : taps, most);
    };
    const int64_t channels = awkward_size(random);
    const ir::Shape input{random.pick({1, 1, 2}), side(window.rows, 8),
                          side(window.columns, random.pick({5, 9, 9, 9, 300})), channels};
    const Type type = random.pick({Type::kS8, Type::kU8});
    Problem problem = linear_problem(random, ir::kDepthwiseConvolution, {type, type}, input,
                                     {1, taps, taps, channels}, 3, {.window = window});
    const std::string kernels = check_against_reference(problem);
    const bool has_kernel = fast_isas().back().microkernels->int8_linear.depthwise[0] != nullptr &&
                            problem.inputs[1].zero_point() != (type == Type::kU8 ? 0 : INT8_MIN);
    CHECK_EQ(kernels.starts_with("depthwise_int8"), has_kernel);
  }
}

TEST_CASE("convolutions of every small depth match the reference") {
  int64_t depth = 0;
  check_many(9, 200, [&](Random& random, Types types) {
    const int64_t channels = random.pick({8, 16, 24, 32, 40});
    const ir::Shape input{1, random.integer(1, 5), random.integer(1, 5), 1 + depth++ / 5};
    return linear_problem(random, ir::kConvolution, types, input, {channels, 1, 1, input[3]}, 0,
                          {});
  });
}

TEST_CASE("transposed convolutions match the reference") {
  check_many(3, 150, [](Random& random, Types types) {
    return window_problem(random, ir::kTransposedConvolution, types);
  });
}

TEST_CASE("transposed convolutions to a few channels overlap and add, and match the reference") {
  for (int index = 0; index < 200; ++index) {
    CAPTURE(index);
    Random random(90000 + index);
    const auto slide = [&](int64_t taps) {
      const int64_t stride = random.integer(1, 6);
      return ir::Slide{.stride = stride,
                       .same_padding = random.chance(0.3),
                       .pad_before = random.integer(0, (taps - 1) / 2),
                       .pad_after = random.integer(0, (taps - 1) / 2),
                       .extra_output = random.integer(0, stride - 1)};
    };
    const ir::Shape weights{random.integer(1, 4), random.integer(1, 5), random.pick({2, 3, 4, 33}),
                            random.integer(1, 20)};
    const ir::Shape input{random.integer(1, 2), random.integer(1, 4), random.pick({1, 5, 300}),
                          weights[3]};
    const Problem problem =
        linear_problem(random, ir::kTransposedConvolution, {Type::kF32, Type::kF32}, input, weights,
                       0, {.window = {slide(weights[1]), slide(weights[2])}});
    CHECK(check_against_reference(problem, kFloatTolerance).starts_with("overlap_add"));
  }
}

TEST_CASE("convolutions whose weights or bias arrive with the run match the reference") {
  int index = 0;
  check_many(11, 150, [&](Random& random, Types /*types*/) {
    const ir::Op* op =
        random.pick({&ir::kConvolution, &ir::kDepthwiseConvolution, &ir::kTransposedConvolution});
    Problem problem = window_problem(random, *op, kAllTypes[index++ % 3]);
    const bool has_bias = problem.inputs.size() > 2;
    if (!problem.inputs[1].quantization.is_per_axis()) problem.fed |= ir::input_mask({1});
    if (has_bias && random.chance()) problem.fed |= ir::input_mask({2});
    return problem;
  });
}

TEST_CASE("samples of different ranges keep their own zero points in one tile of bytes") {
  for (int seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const ir::Shape shape{random.integer(2, 9), 1, random.integer(1, 3), awkward_size(random)};
    Problem problem = linear_problem(random, ir::kConvolution, {Type::kF32, Type::kS8}, shape,
                                     {awkward_size(random), 1, 1, shape[3]}, 0, {});
    std::any_cast<ir::Linear&>(problem.attributes).asymmetric_inputs = true;
    std::vector<float> reals = elements<float>(problem.inputs[0]);
    for (int64_t at = 0; at < std::ssize(reals); ++at) {
      reals[at] += static_cast<float>(at / shape.elements(1, 4) % 3 - 1);
    }
    problem.inputs[0] = ir::make_constant(Type::kF32, shape, reals.data());
    const std::string kernels = check_against_reference(problem, kFloatTolerance);
    const cpu::Int8LinearMicrokernels& int8 = fast_isas().back().microkernels->int8_linear;
    if (int8.depthwise[0] != nullptr) CHECK(kernels.find("8s8_") != std::string::npos);
  }
}

TEST_CASE("products of matrices and vectors match the reference, across broadcast batches") {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t depth = awkward_size(random);
    const bool is_left = random.chance();
    const bool lies_along_depth = random.chance();
    ir::Shape shape{random.pick({1, 5}), 2, awkward_size(random), depth};
    if (!lies_along_depth) std::swap(shape[2], shape[3]);
    const ir::Value matrix = random.tensor(Type::kF32, shape);
    const ir::Value vector = random.tensor(
        Type::kF32, {5, random.integer(1, 2), is_left ? 1 : depth, is_left ? depth : 1});
    const Problem problem{
        .op = &ir::kMatMul,
        .inputs = {is_left ? vector : matrix, is_left ? matrix : vector},
        .attributes = ir::MatMul{!is_left && !lies_along_depth, is_left && lies_along_depth},
        .fed = ir::input_mask({0, 1})};
    CHECK(check_against_reference(problem, kFloatTolerance).starts_with("gemv_f32"));
  }
}

TEST_CASE("images of many tiles match the reference") {
  check_many(4, 20, [](Random& random, Types types) {
    const bool is_depthwise = random.chance();
    const ir::Slide slide{.stride = random.integer(1, 2), .same_padding = true};
    const int64_t channels = random.integer(20, 40);
    return linear_problem(
        random, is_depthwise ? ir::kDepthwiseConvolution : ir::kConvolution, types,
        {1, random.integer(14, 20), random.integer(150, 300), is_depthwise ? channels : 3},
        is_depthwise ? ir::Shape{1, 3, 3, channels} : ir::Shape{channels, 3, 3, 3},
        is_depthwise ? 3 : 0, {.window = {slide, slide}});
  });
}

TEST_CASE("wide dilations match the reference") {
  check_many(7, 40, [](Random& random, Types types) {
    const bool is_depthwise = random.chance();
    const ir::Slide rows{.stride = random.integer(1, 2),
                         .dilation = random.pick({1, 18, 5000}),
                         .same_padding = true};
    const ir::Slide columns{
        .stride = random.integer(1, 2), .dilation = random.pick({1, 24}), .same_padding = true};
    const int64_t channels = random.integer(20, 40);
    return linear_problem(
        random, is_depthwise ? ir::kDepthwiseConvolution : ir::kConvolution, types,
        {2, random.integer(5, 22), random.integer(20, 30), channels},
        is_depthwise ? ir::Shape{1, 3, 3, channels} : ir::Shape{3, 3, 3, channels},
        is_depthwise ? 3 : 0, {.window = {rows, columns}});
  });
}

TEST_CASE("fully connected layers match the reference, with constant weights or fed ones") {
  check_many(5, 300, [](Random& random, Types types) {
    const int64_t depth = random.chance(0.1) ? random.integer(380, 800) : awkward_size(random);
    Problem problem =
        linear_problem(random, ir::kFullyConnected, types, {awkward_size(random), depth},
                       {awkward_size(random), depth}, 0, {});
    if (random.chance(0.3) && !problem.inputs[1].quantization.is_per_axis()) problem.fed = 7;
    return problem;
  });
}

TEST_CASE("matrix products match the reference") {
  check_many(6, 200, [](Random& random, Types types) {
    const ir::MatMul matmul{random.chance(0.3), random.chance(), random.chance()};
    const int64_t rows = awkward_size(random);
    const int64_t depth = random.chance(0.1) ? random.integer(380, 800) : awkward_size(random);
    const int64_t columns = awkward_size(random);
    const int64_t outer = random.integer(1, 2);
    const ir::Shape a{outer, 1, matmul.transpose_a ? depth : rows,
                      matmul.transpose_a ? rows : depth};
    const ir::Shape b{random.pick({1, 1, 3}), matmul.transpose_b ? columns : depth,
                      matmul.transpose_b ? depth : columns};
    Problem problem =
        linear_problem(random, ir::kMatMul, types, a, b, matmul.transpose_b ? 1 : 2, {});
    problem.attributes = matmul;
    if (types.input == Type::kS8 && random.chance())
      problem.outputs = {ir::make_value(Type::kS32, {})};
    if (types.input == types.weights && !problem.inputs[1].quantization.is_per_axis() &&
        random.chance())
      problem.fed = 3;
    return problem;
  });
}

TEST_CASE("every sum near a rounding edge is rescaled as the reference does") {
  // With one weight of 1 and all 256 inputs, each channel's bias puts its sums across a new edge.
  for (int exponent = -20; exponent <= 3; ++exponent) {
    Random random(exponent + 100);
    constexpr int64_t kChannels = 64;
    std::vector<int8_t> inputs(256);
    for (int index = 0; index < 256; ++index) inputs[index] = static_cast<int8_t>(index);
    ir::Value weights =
        ir::make_constant(Type::kS8, {kChannels, 1}, std::vector<int8_t>(kChannels, 1).data());
    std::vector<int32_t> bias;
    for (int64_t channel = 0; channel < kChannels; ++channel) {
      const float ratio =
          std::ldexp(random.pick({0.5F, 0.75F, random.scale(0.5, 0.999)}), exponent);
      weights.quantization.scales.push_back(ratio);
      weights.quantization.zero_points.push_back(0);
      bias.push_back(
          static_cast<int32_t>((static_cast<double>(random.integer(-100, 100)) + 0.5) / ratio));
    }
    ir::Value input = ir::make_constant(Type::kS8, {256, 1}, inputs.data());
    input.quantization = ir::Quantization::per_tensor(1, 0);
    for (const ir::Activation& activation : {ir::kNoActivation, ir::kRelu}) {
      check_against_reference(
          {&ir::kFullyConnected,
           {input, weights, ir::make_constant(Type::kS32, {kChannels}, bias.data())},
           {ir::make_value(Type::kS8, {}, input.quantization)},
           ir::Linear{.activation = activation}});
    }
  }
}

TEST_CASE("a rectified layer of bytes is clamped whatever its zero point") {
  for (const Type type : {Type::kU8, Type::kS8}) {
    const int32_t middle = type == Type::kU8 ? 128 : 0;
    const auto quantization = ir::Quantization::per_tensor(0.05F, middle);
    for (int32_t zero_point = middle - 128; zero_point < middle + 128; ++zero_point) {
      CAPTURE(zero_point);
      Random random(90000 + zero_point);
      const Problem problem{&ir::kConvolution,
                            {random.tensor(type, {1, 2, 3, 4}, quantization),
                             random.tensor(type, {16, 1, 1, 4}, quantization)},
                            {ir::make_value(type, ir::Shape::unranked(),
                                            ir::Quantization::per_tensor(0.3F, zero_point))},
                            ir::Linear{.activation = ir::kRelu}};
      check_against_reference(problem, kFloatTolerance);
    }
  }
}

TEST_CASE("each microkernel in the table is chosen for some layer") {
  for (const cpu::Isa& isa : fast_isas()) {
    std::set<std::string> chosen;
    for (const Types types : kAllTypes) {
      for (int64_t channels = 8; channels <= 64; channels += 8) {
        for (const int64_t side : {1, 9}) {
          Random random(channels + side);
          const ir::Shape input{1, side, side, channels};
          chosen.insert(run(linear_problem(random, ir::kConvolution, types, input,
                                           {channels, 1, 1, channels}, 0, {}),
                            isa)
                            .kernels);
          chosen.insert(run(linear_problem(random, ir::kDepthwiseConvolution, types, input,
                                           {1, 1, 1, channels}, 3, {}),
                            isa)
                            .kernels);
        }
      }
    }
    // Some kernels are for deep layers, or for those with many weights.
    for (const Types types : kAllTypes) {
      for (const ir::Shape& weights : {ir::Shape{16, 1, 1, 128}, ir::Shape{64, 1, 1, 2048}}) {
        Random random(weights[0]);
        const ir::Shape input{1, 1, 1, weights[3]};
        chosen.insert(
            run(linear_problem(random, ir::kConvolution, types, input, weights, 0, {}), isa)
                .kernels);
      }
    }
    const cpu::Microkernels& table = *isa.microkernels;
    // Recurrent layers choose this one, and their steps do not name it.
    chosen.insert(cat(cpu::PackedMatrix::kernel_for_few_rows(&table, cpu::Element::kF32, 512).name,
                      "_", isa.name));
    for (const cpu::TileMicrokernels& list :
         {table.float_linear.gemm, table.int16_linear.gemm, table.int16_linear.depthwise,
          table.int8_linear.gemm}) {
      for (const cpu::TileMicrokernel* kernel = list.begin; kernel != list.end; ++kernel) {
        const std::string name = cat(kernel->name, "_", isa.name);
        CHECK_MESSAGE(chosen.contains(name), name);
        CHECK_LE(kernel->channel_bytes, sizeof cpu::kNoBias);
      }
    }
  }
}

}  // namespace
}  // namespace npu::test
