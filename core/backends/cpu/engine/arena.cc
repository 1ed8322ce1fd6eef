#include "backends/cpu/engine/arena.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/buffer.h"

namespace npu::cpu {
namespace {

// The better layout compares each block with all that share its time. Real networks keep a few
// dozen values alive at once.
constexpr int64_t kMostComparisonsPerBlock = 200;

int64_t end_of(const Block& block) { return block.offset + round_up(block.bytes, kAlignment); }

int64_t count_comparisons(std::span<Block* const> blocks, size_t steps) {
  std::vector<int64_t> born(steps);
  std::vector<int64_t> dying(steps);
  for (const Block* block : blocks) {
    ++born[block->first_step];
    ++dying[block->last_step];
  }
  int64_t comparisons = 0;
  int64_t alive = 0;
  for (size_t step = 0; step < steps; ++step) {
    alive += born[step];
    comparisons += alive * std::max<int64_t>(born[step], 1);
    alive -= dying[step];
  }
  return comparisons;
}

// Places the largest first, each in the lowest gap that holds it, which suits real networks.
void place_largest_first(std::vector<Block*> order, size_t steps) {
  std::stable_sort(order.begin(), order.end(),
                   [](const Block* a, const Block* b) { return a->bytes > b->bytes; });

  // These are indexed by step, so that a block is compared only with those that share its time.
  std::vector<std::vector<const Block*>> born_at(steps);
  std::vector<std::vector<const Block*>> carried_into(steps);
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
  }
}

// The unused parts of an arena. The last one has no end.
class ArenaGaps {
 public:
  ArenaGaps() { add(0, INT64_MAX); }

  // Takes from the smallest gap that has room.
  int64_t take(int64_t bytes) {
    const auto [size, offset] = *by_size_.lower_bound({bytes, 0});
    remove(by_offset_.find(offset));
    if (size > bytes) add(offset + bytes, offset + size);
    return offset;
  }

  void give_back(int64_t begin, int64_t end) {
    if (const auto after = by_offset_.find(end); after != by_offset_.end()) {
      end = after->second;
      remove(after);
    }
    auto before = by_offset_.lower_bound(begin);
    if (before != by_offset_.begin() && (--before)->second == begin) {
      begin = before->first;
      remove(before);
    }
    add(begin, end);
  }

 private:
  using Ends = std::map<int64_t, int64_t>;

  void add(int64_t begin, int64_t end) {
    by_offset_.emplace(begin, end);
    by_size_.emplace(end - begin, begin);
  }
  void remove(Ends::iterator gap) {
    by_size_.erase({gap->second - gap->first, gap->first});
    by_offset_.erase(gap);
  }

  Ends by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

// Places blocks as a heap would during a run. It wastes more, but its time does not depend on how
// many are alive.
void place_in_order_of_birth(std::vector<Block*> births) {
  std::vector<Block*> deaths = births;
  std::ranges::stable_sort(births, {}, &Block::first_step);
  std::ranges::stable_sort(deaths, {}, &Block::last_step);
  ArenaGaps gaps;
  auto dead = deaths.begin();
  for (Block* block : births) {
    for (; (*dead)->last_step < block->first_step; ++dead) {
      gaps.give_back((*dead)->offset, end_of(**dead));
    }
    block->offset = gaps.take(round_up(block->bytes, kAlignment));
  }
}

}  // namespace

int64_t lay_out_arena(std::span<Block> blocks) {
  std::vector<Block*> needed;
  size_t steps = 0;
  for (Block& block : blocks) {
    if (block.bytes > 0) needed.push_back(&block);
    steps = std::max(steps, block.last_step + 1);
  }
  if (count_comparisons(needed, steps) <= kMostComparisonsPerBlock * std::ssize(blocks)) {
    place_largest_first(needed, steps);
  } else {
    place_in_order_of_birth(needed);
  }
  int64_t size = 0;
  for (const Block* block : needed) size = std::max(size, end_of(*block));
  return size;
}

}  // namespace npu::cpu
