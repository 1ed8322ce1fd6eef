#include <map>

#include "ir/ops/linear.h"
#include "support.h"

namespace npu::test {
namespace {

TEST_CASE("float depthwise convolutions in blocks match the reference") {
  std::map<std::pair<int64_t, int64_t>, int> uses;
  for (int seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t taps = random.pick({3, 3, 5, 5, 7});
    const int64_t stride = taps < 7 ? random.integer(1, 2) : 1;
    const auto slide = [&] {
      return ir::Slide{.stride = stride,
                       .dilation = stride == 1 ? random.pick({1, 1, 2, 3}) : 1,
                       .same_padding = random.chance(),
                       .pad_before = random.pick({0, 1, 2, 12}),
                       .pad_after = random.pick({0, 1, 2, 12})};
    };
    const ir::Window window{slide(), slide()};
    // Now and then a row is longer than one call takes.
    const bool is_long = seed % 10 == 0;
    const int64_t channels = is_long ? 70 : random.pick({16, 17, 24, 31, 32});
    const ir::Shape image{
        random.integer(1, 2), (taps - 1) * window.rows.dilation + random.integer(1, 12),
        (taps - 1) * window.columns.dilation + (is_long ? 150 : random.integer(1, 30)), channels};
    Problem problem{&ir::kDepthwiseConvolution,
                    {random.tensor(ir::Type::kF32, image),
                     random.tensor(ir::Type::kF32, {1, taps, taps, channels})},
                    {{}},
                    ir::Linear{.window = window,
                               .activation = random.pick({ir::kNoActivation, ir::kReluMinus1To1})},
                    random.pick({1U, 7U})};
    if (random.chance(0.8)) problem.inputs.push_back(random.tensor(ir::Type::kF32, {channels}));
    const std::string kernel = check_against_reference(problem, 1e-5);
    uses[{taps, stride}] += kernel.starts_with("depthwise_blocks_f32") ? 1 : 0;
  }
  CHECK_EQ(uses.size(), 5);
  for (const auto& window : uses) CHECK_GT(window.second, 8);
}

}  // namespace
}  // namespace npu::test
