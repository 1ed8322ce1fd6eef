#include <algorithm>
#include <cmath>
#include <map>

#include "ir/ops/linear.h"
#include "linear_problem.h"
#include "support.h"

namespace npu::test {
namespace {

// Weights are scaled as a trained layer's are, so that results are about as large as inputs.
Problem three_by_three(Random& random, const ir::Shape& image, int64_t channels,
                       const ir::Linear& linear) {
  const double magnitude = 1 / std::sqrt(static_cast<double>(image[3]));
  return {&ir::kConvolution,
          {random.tensor(ir::Type::kF32, image),
           random.tensor(ir::Type::kF32, {channels, 3, 3, image[3]}, {}, magnitude),
           random.tensor(ir::Type::kF32, {channels})},
          {{}},
          linear};
}

constexpr ir::Linear kSamePadding{.window = {{.same_padding = true}, {.same_padding = true}}};

ir::Window random_padding(Random& random) {
  const auto slide = [&] {
    return ir::Slide{.same_padding = random.chance(0.3),
                     .pad_before = random.pick({0, 1, 1, 2, 7}),
                     .pad_after = random.pick({0, 1, 1, 2, 7})};
  };
  return {slide(), slide()};
}

TEST_CASE("Winograd convolutions match the reference") {
  std::map<std::string, int> uses;
  for (int seed = 0; seed < 80; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const auto width = [&] { return random.pick({16, 24, 32, 48, 65}) + random.integer(-1, 1); };
    const int64_t most = random.pick({6, 14});
    Problem problem = three_by_three(
        random, {random.integer(1, 3), random.integer(3, most), random.integer(3, most), width()},
        width(),
        {.window = random_padding(random),
         .activation = random.pick({ir::kNoActivation, ir::kRelu, ir::kReluMinus1To1})});
    if (random.chance(0.3)) problem.inputs[2] = {};
    if (random.chance()) {
      const ir::Shape result = run(problem, cpu::available_isas().back()).outputs[0].shape;
      problem.inputs.push_back(random.tensor(ir::Type::kF32, result));
      problem.fed = 0b1001;
    }
    ++uses[check_against_reference(problem, 2e-5).substr(0, 16)];
  }
  CHECK_GT(uses["winograd_f32_2x2"], 5);
  CHECK_GT(uses["winograd_f32_4x4"], 20);
}

TEST_CASE("Winograd convolutions of many blocks or great depth match the reference") {
  Random random(1);
  for (const ir::Shape& image : {ir::Shape{2, 45, 38, 20}, ir::Shape{1, 10, 10, 800}}) {
    const Problem problem = three_by_three(random, image, 64, kSamePadding);
    CHECK(check_against_reference(problem, 2e-5).starts_with("winograd"));
  }
}

constexpr int64_t kChannels = 32;

// Compares each result with the reference's, in units of the rounding of its own window's products.
void check_errors_follow_windows(const Problem& problem) {
  // Direct convolution reaches about 4 on these inputs.
  constexpr double kMostRoundings = 32;
  const cpu::Isa& reference = cpu::available_isas().front();
  Problem magnitudes = problem;
  std::any_cast<ir::Linear&>(magnitudes.attributes).activation = ir::kNoActivation;
  for (ir::Value& input : magnitudes.inputs) {
    std::vector<float> numbers = elements<float>(input);
    for (float& number : numbers) number = std::abs(number);
    input = ir::make_constant(input.type, input.shape, numbers.data());
  }
  const auto bounds = elements<float>(run(magnitudes, reference).outputs[0]);
  const auto expected = elements<float>(run(problem, reference).outputs[0]);
  for (const cpu::Isa& isa : fast_isas()) {
    const Outcome outcome = run(problem, isa, 2);
    REQUIRE(outcome.kernels.starts_with("winograd"));
    const auto got = elements<float>(outcome.outputs[0]);
    double worst = 0;
    for (size_t index = 0; index < got.size(); ++index) {
      if (got[index] == expected[index] ||
          (std::isnan(got[index]) && std::isnan(expected[index]))) {
        continue;
      }
      const double roundings = std::abs(got[index] - expected[index]) / (0x1p-24 * bounds[index]);
      worst = std::isnan(roundings) ? INFINITY : std::max(worst, roundings);
    }
    INFO("isa: ", std::string(isa.name), ", kernel: ", outcome.kernels);
    CHECK_LE(worst, kMostRoundings);
  }
}

TEST_CASE("convolutions by Winograd's method keep each error within its own window's inputs") {
  for (int seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    ir::Linear linear = kSamePadding;
    linear.activation = random.pick({ir::kNoActivation, ir::kRelu6});
    const int64_t side = random.pick({6, 15, 16});
    const Problem problem = three_by_three(random, {2, side, side, kChannels}, kChannels, linear);
    // With no bias, a window of zeros allows no error at all.
    std::fill_n(problem.inputs[2].data->data<float>(), kChannels, 0.0F);
    auto* image = problem.inputs[0].data->data<float>();
    const float factor = random.pick({0.0F, 1e-6F, 0.2F, 5.0F, 20.0F, 1e4F});
    const int64_t first = random.integer(0, side * side - 1);
    for (int64_t at = first * kChannels; at < (first + 4 * side) * kChannels; ++at) {
      if (at / kChannels % side > 1) image[at] *= factor;
    }
    image[random.integer(0, problem.inputs[0].elements() - 1)] =
        random.pick({NAN, INFINITY, -INFINITY, -3.4e38F, 65535.0F, 30.0F});
    check_errors_follow_windows(problem);
  }
}

TEST_CASE("a channel of large numbers and small weights hides no outlier from Winograd's guard") {
  Random random(3);
  const Problem problem = three_by_three(random, {1, 16, 16, kChannels}, kChannels, kSamePadding);
  auto* image = problem.inputs[0].data->data<float>();
  for (int64_t at = 0; at < problem.inputs[0].elements(); at += kChannels) image[at] = 1e5F;
  for (int64_t at = 0; at < problem.inputs[1].elements(); at += kChannels) {
    problem.inputs[1].data->data<float>()[at] *= 1e-5F;
  }
  image[(5 * 16 + 6) * kChannels + 1] = 1e5F;
  check_errors_follow_windows(problem);
}

TEST_CASE("one filter's large weights hide no outlier from Winograd's guard") {
  Random random(5);
  const Problem problem = three_by_three(random, {1, 16, 16, kChannels}, kChannels, kSamePadding);
  // The first filter is a million times larger than the rest, except on the outlier's channel.
  for (int64_t at = 0; at < 9 * kChannels; ++at) {
    problem.inputs[1].data->data<float>()[at] *= at % kChannels == 5 ? 1 : 1e6F;
  }
  problem.inputs[0].data->data<float>()[(5 * 16 + 6) * kChannels + 5] = 1e6F;
  check_errors_follow_windows(problem);
}

TEST_CASE(
    "a filter that reads only part of its window keeps a convolution from Winograd's method") {
  for (const bool reads_one_channel : {false, true}) {
    Random random(6);
    const Problem problem = three_by_three(random, {1, 16, 16, kChannels}, kChannels, kSamePadding);
    for (int64_t at = 0; at < 9 * kChannels; ++at) {
      const bool is_read = reads_one_channel ? at % kChannels == 0 : at < 3 * kChannels;
      if (!is_read) problem.inputs[1].data->data<float>()[at] = 0;
    }
    CHECK(check_against_reference(problem, 2e-5).starts_with("gemm"));
  }
}

TEST_CASE("one filter of whole numbers keeps a convolution from Winograd's method") {
  Random random(4);
  const Problem problem = three_by_three(random, {1, 16, 16, kChannels}, kChannels, kSamePadding);
  float* filter = problem.inputs[1].data->data<float>() + 5 * 9 * kChannels;
  std::fill_n(filter, 9 * kChannels, 0.0F);
  CHECK(check_against_reference(problem, 2e-5).starts_with("winograd"));
  std::fill_n(filter, 9 * kChannels, 1.0F);
  CHECK(check_against_reference(problem, 2e-5).starts_with("gemm"));
}

TEST_CASE("a weight that is not finite keeps a convolution from Winograd's method") {
  Random random(2);
  const Problem problem = three_by_three(random, {1, 16, 16, 32}, 32, kSamePadding);
  // The middle tap never meets the padding.
  problem.inputs[1].data->data<float>()[4 * 32] = INFINITY;
  CHECK(check_against_reference(problem, 2e-5).starts_with("gemm"));
}

// Returns the kernels of the portable instruction set, which has no products of bytes.
std::string check_portable_too(const Problem& problem) {
  check_fast(problem, 2e-5);
  return run(problem, cpu::find_isa("portable", "the test")).kernels.substr(0, 16);
}

TEST_CASE("8-bit convolutions by Winograd's method give the reference's bytes") {
  std::map<std::string, int> uses;
  for (int seed = 0; seed < 90; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const auto width = [&] { return random.pick({16, 24, 48}) + random.integer(-1, 1); };
    const int64_t depth = width();
    ir::Shape image{random.pick({1, 1, 2}), random.integer(3, random.pick({6, 25})),
                    random.integer(3, seed % 15 == 0 ? 400 : 14), depth};
    ir::Window window = random_padding(random);
    // Two rows of results suit the smaller patches.
    if (seed % 5 == 1) {
      image = {1, 4, random.integer(20, 40), depth};
      window = {};
    }
    ++uses[check_portable_too(linear_problem(random, ir::kConvolution,
                                             kAllTypes[random.pick({0, 1, 4})], image,
                                             {width(), 3, 3, depth}, 0, {.window = window}))];
  }
  CHECK_GT(uses["winograd_s16_2x2"], 5);
  CHECK_GT(uses["winograd_s16_4x4"], 30);
}

TEST_CASE("Winograd's method leaves the sizes whose terms or sums would overflow") {
  const auto extreme = [](int64_t depth, int32_t weight_zero_point, bool is_uniform) {
    Random random(1);
    const auto tensor = [&](const ir::Shape& shape, int32_t zero_point) {
      std::vector<uint8_t> bytes(shape.elements());
      for (int64_t at = 0; at < std::ssize(bytes); at += depth)
        std::fill_n(&bytes[at], depth, is_uniform || random.chance(0.6) ? 255 : zero_point);
      ir::Value value = ir::make_constant(ir::Type::kU8, shape, bytes.data());
      value.quantization = ir::Quantization::per_tensor(1, zero_point);
      return value;
    };
    return check_portable_too(
        {&ir::kConvolution,
         {tensor({1, 18, 18, depth}, 0), tensor({16, 3, 3, depth}, weight_zero_point)},
         {ir::make_value(ir::Type::kU8, ir::Shape::unranked(),
                         ir::Quantization::per_tensor(2e5F, 0))},
         ir::Linear{}});
  };
  CHECK_EQ(extreme(64, 255 - 227, true), "winograd_s16_4x4");
  CHECK_EQ(extreme(64, 255 - 227, false), "winograd_s16_4x4");
  CHECK_EQ(extreme(64, 255 - 228, true), "winograd_s16_2x2");
  // 9 * 115 * 127 * 255 is just under 2^25.
  CHECK_EQ(extreme(115, 128, true), "winograd_s16_4x4");
  CHECK_EQ(extreme(116, 128, true), "winograd_s16_2x2");
}

}  // namespace
}  // namespace npu::test
