#include <algorithm>
#include <cmath>
#include <map>

#include "ir/ops/linear.h"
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

TEST_CASE("Winograd convolutions match the reference") {
  std::map<std::string, int> uses;
  for (int seed = 0; seed < 80; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const auto slide = [&] {
      return ir::Slide{.same_padding = random.chance(0.3),
                       .pad_before = random.pick({0, 1, 1, 2, 7}),
                       .pad_after = random.pick({0, 1, 1, 2, 7})};
    };
    const auto width = [&] { return random.pick({16, 24, 32, 48, 65}) + random.integer(-1, 1); };
    const int64_t most = random.pick({6, 14});
    Problem problem = three_by_three(
        random, {random.integer(1, 3), random.integer(3, most), random.integer(3, most), width()},
        width(),
        {.window = {slide(), slide()},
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

TEST_CASE("an input that is not finite turns only nearby Winograd results, and only into NaN") {
  constexpr int64_t kSide = 16;
  constexpr int64_t kChannels = 32;
  for (int seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    ir::Linear linear = kSamePadding;
    linear.activation = random.pick({ir::kNoActivation, ir::kRelu6});
    const Problem problem = three_by_three(random, {1, kSide, kSide, kChannels}, kChannels, linear);
    const int64_t spoiled = random.integer(0, kSide * kSide - 1);
    problem.inputs[0].data->data<float>()[spoiled * kChannels] =
        random.pick({NAN, INFINITY, -INFINITY});
    const auto expected = elements<float>(run(problem, cpu::available_isas().front()).outputs[0]);
    for (const cpu::Isa& isa : fast_isas()) {
      const Outcome outcome = run(problem, isa);
      REQUIRE(outcome.kernels.starts_with("winograd"));
      const auto got = elements<float>(outcome.outputs[0]);
      for (int64_t index = 0; index < std::ssize(got); ++index) {
        const int64_t pixel = index / kChannels;
        const int64_t distance = std::max(std::abs(pixel / kSide - spoiled / kSide),
                                          std::abs(pixel % kSide - spoiled % kSide));
        const bool agrees =
            got[index] == expected[index] || std::abs(got[index] - expected[index]) < 2e-5;
        REQUIRE((agrees || (std::isnan(got[index]) && distance <= 4)));
      }
    }
  }
}

TEST_CASE("a weight that is not finite keeps a convolution from Winograd's method") {
  Random random(2);
  const Problem problem = three_by_three(random, {1, 16, 16, 32}, 32, kSamePadding);
  // The middle tap never meets the padding.
  problem.inputs[1].data->data<float>()[4 * 32] = INFINITY;
  CHECK(check_against_reference(problem, 2e-5).starts_with("gemm"));
}

}  // namespace
}  // namespace npu::test
