#pragma once

// VNNI's tiles of only a few steps, as in a network's first layers. Requantizing is most of their
// work. With the whole panel in registers, a few rows go at a time, and their products overlap
// the epilogue of those before.

#include "backends/cpu/microkernels/gemm/narrow_requantize.h"

namespace npu::cpu::NPU_ISA {

template <int kVectors>
NPU_INLINE const BlockConstants<64>& constants_of(const Tile& tile) {
  return kVectors == 2 ? *static_cast<const BlockConstants<64>*>(tile.channels)
                       : static_cast<const NarrowConstants*>(tile.channels)->two_rows;
}

inline constexpr int kShallowRows = 4;

// A step of the weights has kVectors vectors.
template <int kVectors, int kSteps, EpilogueKind kEpilogue>
[[gnu::noinline]] void shallow_rows(const Tile& tile) {
  using V = Int16Vectors<64>;
  V::Wrapping starts[kVectors];
  V::S16 weights[kSteps][kVectors];
  const uint8_t* inputs[kSteps];
  int64_t run = 0;
  int64_t k = 0;
  NPU_UNROLL
  for (int step = 0; step < kSteps; ++step) {
    NPU_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      weights[step][vector] = static_cast<const V::S16*>(tile.weights)[step * kVectors + vector];
    }
    inputs[step] = static_cast<const uint8_t*>(tile.input) + tile.run_offsets[run] + k;
    k = k + 4 < tile.run_length ? k + 4 : 0;
    if (k == 0) ++run;
  }
  NPU_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    starts[vector] =
        constants_of<kVectors>(tile).bias(vector) -
        load<V::Wrapping>(tile.spills.column_sums + int64_t{vector} * V::kAccumulators) *
            static_cast<uint32_t>(tile.input_zero_point);
  }

  const std::conditional_t<kVectors == 2, RowWriter<64, kEpilogue>, RowPairWriter<kEpilogue>>
      writer(tile);
  const int32_t* offsets = tile.input_offsets;
  // The last rows may overlap those before them.
  const int64_t last = tile.rows - kShallowRows;
  for (int64_t next = 0; next < last + kShallowRows; next += kShallowRows) {
    const int64_t first = min(next, last);
    int64_t starts_at[kShallowRows];
    V::Wrapping accumulators[kShallowRows][kVectors];
    NPU_UNROLL
    for (int row = 0; row < kShallowRows; ++row) {
      starts_at[row] = offsets[first + row];
      NPU_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) accumulators[row][vector] = starts[vector];
    }
    NPU_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      NPU_UNROLL
      for (int row = 0; row < kShallowRows; ++row) {
        const auto four =
            (V::S16)splat<V::Accumulators>(load<int32_t>(inputs[step] + starts_at[row]));
        NPU_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          accumulators[row][vector] =
              V::add_byte_products(accumulators[row][vector], four, weights[step][vector]);
        }
      }
    }
    add_row_terms(tile, first, accumulators);
    writer.write_rows(first, accumulators);
  }
}

inline constexpr int kMostShallowSteps = 9;

template <int kVectors>
bool run_if_shallow(const Tile& tile) {
  if (tile.rows < kShallowRows) return false;
  const int64_t steps = tile.runs * ((tile.run_length + 3) / 4);
  const EpilogueKind kind = constants_of<kVectors>(tile).serving(tile.epilogue.kind);
  if (steps > kMostShallowSteps ||
      (kind != EpilogueKind::kInt8Rectified && kind != EpilogueKind::kInt8Signed))
    return false;
  for_each_index<kMostShallowSteps>([&]<int kIndex>() {
    if (steps != kIndex + 1) return;
    (kind == EpilogueKind::kInt8Signed
         ? shallow_rows<kVectors, kIndex + 1, EpilogueKind::kInt8Signed>
         : shallow_rows<kVectors, kIndex + 1, EpilogueKind::kInt8Rectified>)(tile);
  });
  return true;
}

}  // namespace npu::cpu::NPU_ISA
