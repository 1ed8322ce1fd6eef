#include "backends/cpu/arena.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/buffer.h"

namespace npu::cpu {
namespace {

int64_t end_of(const Block& block) { return block.offset + round_up(block.bytes, kAlignment); }

}  // namespace

// Largest first, each in the lowest gap that holds it: close to the best there is on real networks.
int64_t lay_out_arena(std::span<Block> blocks) {
  std::vector<Block*> order;
  size_t steps = 0;
  for (Block& block : blocks) {
    if (block.bytes > 0) order.push_back(&block);
    steps = std::max(steps, block.last_step + 1);
  }
  std::stable_sort(order.begin(), order.end(),
                   [](const Block* a, const Block* b) { return a->bytes > b->bytes; });

  // Indexed by step, so that a block is compared only with those that share its time.
  std::vector<std::vector<const Block*>> born_at(steps);
  std::vector<std::vector<const Block*>> carried_into(steps);
  int64_t size = 0;
  for (Block* block : order) {
    std::vector<const Block*> others = carried_into[block->first_step];
    for (size_t step = block->first_step; step <= block->last_step; ++step) {
      others.insert(others.end(), born_at[step].begin(), born_at[step].end());
      (step == block->first_step ? born_at : carried_into)[step].push_back(block);
    }
    std::sort(others.begin(), others.end(),
              [](const Block* a, const Block* b) { return a->offset < b->offset; });
    block->offset = 0;
    for (const Block* other : others) {
      if (end_of(*block) <= other->offset) break;
      block->offset = std::max(block->offset, end_of(*other));
    }
    size = std::max(size, end_of(*block));
  }
  return size;
}

}  // namespace npu::cpu
