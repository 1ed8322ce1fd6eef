#include "backends/cpu/engine/arena.h"

#include <algorithm>

#include "support.h"

namespace npu::test {
namespace {

TEST_CASE("blocks that are alive together never overlap") {
  for (int seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    // With so many alive at once, the layout is made another way.
    std::vector<cpu::Block> blocks(seed < 3 ? 1500 : random.integer(1, 40));
    for (cpu::Block& block : blocks) {
      block.bytes = random.integer(0, 1000);
      block.first_step = random.integer(0, 20);
      block.last_step = block.first_step + random.pick({0, 1, 1, 2, 15});
    }
    const int64_t size = cpu::lay_out_arena(blocks);
    for (const cpu::Block& a : blocks) {
      REQUIRE_EQ(a.offset % kAlignment, 0);
      REQUIRE_LE(a.offset + a.bytes, size);
      const auto clashes = [&](const cpu::Block& b) {
        return &a != &b && a.first_step <= b.last_step && b.first_step <= a.last_step &&
               std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes);
      };
      REQUIRE(std::none_of(blocks.begin(), blocks.end(), clashes));
    }
  }
}

TEST_CASE("a chain needs only its two largest neighbours") {
  std::vector<cpu::Block> chain;
  for (const int64_t bytes : {640, 6400, 1280, 3200, 640, 64}) {
    chain.push_back({bytes, chain.size(), chain.size() + 1});
  }
  CHECK_EQ(cpu::lay_out_arena(chain), 6400 + 1280);
}

TEST_CASE("a wide fan reuses what it frees") {
  constexpr size_t kWidth = 3000;
  std::vector<cpu::Block> blocks;
  for (size_t step = 0; step < 3 * kWidth; ++step) blocks.push_back({640, step, step + kWidth - 1});
  CHECK_EQ(cpu::lay_out_arena(blocks), 640 * kWidth);
}

}  // namespace
}  // namespace npu::test
