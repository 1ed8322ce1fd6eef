#include "backends/cpu/engine/step_context.h"

#include <algorithm>

#include "backends/cpu/thread_pool.h"

namespace npu::cpu {
namespace {

// A thread's share must be this long to repay handing it over.
constexpr double kLeastShareCycles = 4e3;
// Taking a tile from another thread drags its data across, which a smaller one would not repay.
constexpr double kLeastStolenCycles = 16e3;
// This bounds the wait for a cancel.
constexpr double kMostTileCycles = 500e3;
// With so many, threads that finish early find something to take.
constexpr double kTilesPerThread = 16;

}  // namespace

std::byte* StepContext::allocate_output(size_t index, const ir::Typespec& spec) {
  ir::check_size(spec.shape);
  Slot& slot = output_slot(index);
  slot.owned.resize(spec.byte_size());
  slot.shape = spec.shape;
  slot.extent = nullptr;
  return slot.data = slot.owned.data();
}

int StepContext::threads() const { return pool_ != nullptr ? pool_->threads() : 1; }

void StepContext::parallel(int64_t count, double item_cycles,
                           FunctionRef<void(int64_t, int64_t, int)> body) const {
  if (count <= 0) return;
  const double cycles = static_cast<double>(count) * item_cycles;
  const bool shared = pool_ != nullptr && pool_->is_worth_sharing(cycles);
  if (!shared && cycles <= kMostTileCycles) return body(0, count, 0);

  double wanted = cycles / kMostTileCycles + 1;
  if (shared) {
    const double threads = pool_->threads();
    wanted = std::max({wanted, std::clamp(cycles / kLeastShareCycles, 2.0, threads),
                       std::min(cycles / kLeastStolenCycles, kTilesPerThread * threads)});
  }
  auto tiles = static_cast<int64_t>(std::min(wanted, static_cast<double>(count)));
  // Equal shares split every step at the same place, where the threads' caches expect it.
  if (shared && tiles > pool_->threads() && tiles < count) tiles -= tiles % pool_->threads();
  const int64_t each = count / tiles;
  const int64_t longer = count % tiles;
  const auto run_tile = [&](int64_t tile, int thread_index) {
    const int64_t begin = tile * each + std::min(tile, longer);
    body(begin, begin + each + (tile < longer ? 1 : 0), thread_index);
  };
  if (shared) {
    pool_->run(tiles, control_, run_tile);
  } else {
    for (int64_t tile = 0; tile < tiles && !control_.should_stop(); ++tile) run_tile(tile, 0);
  }
  // Tiles were skipped, and what follows in the step must not read their results.
  if (control_.is_stopped()) control_.check();
}

}  // namespace npu::cpu
