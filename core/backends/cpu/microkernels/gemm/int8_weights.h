#pragma once

#include <type_traits>

#include "backends/cpu/microkernels/gemm/linear.h"
#include "backends/cpu/microkernels/simd/simd.h"
#include "backends/cpu/microkernels/simd/zip.h"

namespace npu::cpu::NPU_ISA {

// Each step has kDepth weights for each column, as s8. Of every 8 columns the first kLow come in
// the first half of a step, and the others in its second: see int16_vectors.h.
template <int kColumns, int kDepth, int kLow>
void pack_int8_weights(const WeightBlock& shared, void* packed) {
  using Step = Vector<uint8_t, kDepth>;
  constexpr int64_t kStepBytes = int64_t{kColumns} * kDepth;
  const WeightBlock block = shared;
  const uint8_t flip = block.element == Element::kU8 ? 0x80 : 0;
  if (block.columns < kColumns || block.depth % kDepth != 0) {
    __builtin_memset(packed, 0, (block.depth + kDepth - 1) / kDepth * kStepBytes);
  }
  const auto source = [&](int64_t column) {
    return static_cast<const uint8_t*>(block.data) + column * block.column_stride;
  };
  const auto target = [&](int64_t column) {
    const int64_t place = column % 8 / kLow * (kColumns / 2) + column / 8 * kLow + column % kLow;
    return static_cast<uint8_t*>(packed) + place * kDepth;
  };

  // Most weights lie along the depth, and are transposed in squares of 16 bytes a side.
  constexpr int kSide = 16 / kDepth;
  using Steps = Vector<std::conditional_t<kDepth == 4, uint32_t, uint64_t>, kSide>;
  const int64_t square_columns = block.depth_stride == 1 ? block.columns / kSide * kSide : 0;
  const int64_t square_depth = block.depth / 16 * 16;
  for (int64_t column = 0; column < square_columns; column += kSide) {
    for (int64_t k = 0; k < square_depth; k += 16) {
      Steps square[kSide];
      NPU_UNROLL
      for (int at = 0; at < kSide; ++at) {
        square[at] = (Steps)(load<Vector<uint8_t, 16>>(source(column + at) + k) ^ flip);
      }
      zip_rounds<kSide>(square);
      NPU_UNROLL
      for (int at = 0; at < kSide; ++at)
        store(target(column) + k * kColumns + at * kStepBytes, square[at]);
    }
  }
  // Those that lie along the columns are interleaved, eight columns of a step at a time.
  const int64_t zipped_columns =
      block.column_stride == 1 && block.depth_stride != 1 ? block.columns / 8 * 8 : 0;
  const int64_t zipped_depth = block.depth / kDepth * kDepth;
  for (int64_t k = 0; k < zipped_depth && zipped_columns > 0; k += kDepth) {
    for (int64_t column = 0; column < zipped_columns; column += 8) {
      Vector<uint8_t, 16> pairs[kDepth / 2];
      NPU_UNROLL
      for (int at = 0; at < kDepth / 2; ++at) {
        const uint8_t* row = source(column) + (k + 2 * at) * block.depth_stride;
        pairs[at] =
            (Vector<uint8_t, 16>)Vector<uint64_t, 2>{load<uint64_t>(row),
                                                     load<uint64_t>(row + block.depth_stride)} ^
            flip;
      }
      zip_rounds<kDepth>(pairs);
      NPU_UNROLL
      for (int at = 0; at < kDepth / 2; ++at)
        store(target(column + at * kSide) + k * kColumns, pairs[at]);
    }
  }
  for (int64_t column = 0; column < block.columns; ++column) {
    const uint8_t* from = source(column);
    uint8_t* to = target(column);
    int64_t k = column < square_columns ? square_depth : column < zipped_columns ? zipped_depth : 0;
    for (; block.depth_stride == 1 && k + kDepth <= block.depth; k += kDepth) {
      store(to + k * kColumns, load<Step>(from + k) ^ flip);
    }
    for (; k < block.depth; ++k) {
      to[k / kDepth * kStepBytes + k % kDepth] = from[k * block.depth_stride] ^ flip;
    }
  }
}

}  // namespace npu::cpu::NPU_ISA
