#include "backends/cpu/ops/matmul/deep_tile.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace npu::cpu {

void run_float_tile(const TileMicrokernel& kernel, const Tile& tile) {
  // So deep a part of the widest panel takes 192 KiB.
  constexpr int64_t kMostPartDepth = 768;
  if (tile.runs * tile.run_length <= kMostPartDepth) return kernel.run(tile);

  const int64_t length = ceil_div(tile.run_length, ceil_div(tile.run_length, kMostPartDepth));
  const int64_t runs = length < tile.run_length ? 1 : kMostPartDepth / length;
  Tile part = tile;
  for (int64_t run = 0; run < tile.runs; run += runs) {
    for (int64_t k = 0; k < tile.run_length; k += length) {
      const bool is_last = run + runs >= tile.runs && k + length >= tile.run_length;
      part.input = static_cast<const float*>(tile.input) + k;
      part.run_offsets = tile.run_offsets + run;
      part.runs = std::min(runs, tile.runs - run);
      part.run_length = std::min(length, tile.run_length - k);
      part.weights =
          static_cast<const float*>(tile.weights) + (run * tile.run_length + k) * kernel.columns;
      const int64_t part_weights = part.runs * part.run_length * kernel.columns;
      part.next_weights =
          is_last ? tile.next_weights : static_cast<const float*>(part.weights) + part_weights;
      part.epilogue = is_last ? tile.epilogue : kUnclamped;
      kernel.run(part);
      part.channels = kNoBias;
      part.addend = static_cast<const float*>(tile.output);
    }
  }
}

}  // namespace npu::cpu
