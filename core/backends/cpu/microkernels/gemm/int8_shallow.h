#pragma once

// VNNI's tiles of only a few steps, as in a network's first layers. Requantizing is most of their
// work. With the whole panel in registers, rows go one by one, and the products of one overlap the
// epilogue of another.

#include "backends/cpu/microkernels/gemm/narrow_requantize.h"

namespace npu::cpu::NPU_ISA {

// A step of the weights has kVectors vectors. A pair of rows is written at a time.
template <int kVectors, int kSteps, EpilogueKind kEpilogue>
[[gnu::noinline]] void shallow_rows(const Tile& tile) {
  using V = Int16Vectors<64>;
  const auto* constants = kVectors == 2
                              ? static_cast<const BlockConstants<64>*>(tile.channels)
                              : &static_cast<const NarrowConstants*>(tile.channels)->two_rows;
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
        constants->bias(vector) -
        load<V::Wrapping>(tile.spills.column_sums + int64_t{vector} * V::kAccumulators) *
            static_cast<uint32_t>(tile.input_zero_point);
  }

  const std::conditional_t<kVectors == 2, RowWriter<64, kEpilogue>, RowPairWriter<kEpilogue>>
      writer(tile);
  const int32_t* offsets = tile.input_offsets;
  const uint32_t* terms = tile.row_terms;
  const int64_t last = tile.rows - 1;
  for (int64_t first = 0; first <= last; first += 2) {
    const int64_t rows[2] = {first, min(first + 1, last)};
    V::Wrapping accumulators[2][kVectors];
    NPU_UNROLL
    for (int at = 0; at < 2 * kVectors; ++at) accumulators[at % 2][at / 2] = starts[at / 2];
    NPU_UNROLL
    for (int at = 0; terms != nullptr && at < 2 * kVectors; ++at)
      accumulators[at % 2][at / 2] += terms[rows[at % 2]];
    NPU_UNROLL
    for (int at = 0; at < 2 * kSteps; ++at) {
      const auto four =
          (V::S16)splat<V::Accumulators>(load<int32_t>(inputs[at / 2] + offsets[rows[at % 2]]));
      NPU_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        accumulators[at % 2][vector] =
            V::add_byte_products(accumulators[at % 2][vector], four, weights[at / 2][vector]);
      }
    }
    if constexpr (kVectors == 2) {
      writer.write(rows[0], accumulators[0][0], accumulators[0][1]);
      writer.write(rows[1], accumulators[1][0], accumulators[1][1]);
    } else {
      writer.write(rows[0], rows[1], accumulators[0][0], accumulators[1][0]);
    }
  }
}

template <int kVectors>
bool run_if_shallow(const Tile& tile) {
  constexpr int kMostSteps = 9;
  const int64_t steps = tile.runs * ((tile.run_length + 3) / 4);
  const EpilogueKind kind = tile.epilogue.kind;
  if (steps > kMostSteps ||
      (kind != EpilogueKind::kInt8Rectified && kind != EpilogueKind::kInt8Signed))
    return false;
  for_each_index<kMostSteps>([&]<int kIndex>() {
    if (steps != kIndex + 1) return;
    (kind == EpilogueKind::kInt8Signed
         ? shallow_rows<kVectors, kIndex + 1, EpilogueKind::kInt8Signed>
         : shallow_rows<kVectors, kIndex + 1, EpilogueKind::kInt8Rectified>)(tile);
  });
  return true;
}

}  // namespace npu::cpu::NPU_ISA
