#pragma once

// Tile kernels for Arm's products of s8: sdot, and smmla where NPU_I8MM is defined.

#include "backends/cpu/microkernels/gemm/int8_weights.h"
#include "backends/cpu/microkernels/gemm/neon_tile.h"
#include "backends/cpu/microkernels/simd/neon_products.h"

namespace npu::cpu::NPU_ISA {

inline constexpr Element kInt8Input = Element::kS8;
inline constexpr bool kSaturates = false;

NPU_INLINE BlockAccumulators add_four_products(BlockAccumulators accumulators, int16x8_t inputs,
                                               int16x8_t weights) {
  sdot(accumulators, inputs, weights);
  return accumulators;
}

// Returns what four columns' sums start from. Tile::row_terms are added at the end.
NPU_INLINE BlockAccumulators start_of_four(const Tile& tile, int vector) {
  return bias_of(tile, vector) - load<BlockAccumulators>(tile.spills.column_sums + 4 * vector) *
                                     static_cast<uint32_t>(tile.input_zero_point);
}

#ifdef NPU_I8MM

inline constexpr int kStepDepth = 8;

// While it multiplies, a vector holds a square of two rows by two columns. An odd row out is paired
// with zeros.
struct Int8Kernel {
  static constexpr int kStarts = 4;

  NPU_INLINE static BlockAccumulators start_of(const Tile& tile, int square) {
    return (BlockAccumulators)splat<uint64x2_t>(
        ((uint64x2_t)start_of_four(tile, square / 2))[square % 2]);
  }

  template <int kRows, int kPairs, int kSquares>
  NPU_INLINE static void add_step(const char* (&rows)[kRows], const char*& weights,
                                  BlockAccumulators (&squares)[kPairs][kSquares]) {
    int8x16_t inputs[kPairs];
    NPU_UNROLL
    for (int row = 0; row < kRows; row += 2)
      asm("ldr %d0, [%1], #8" : "=w"(inputs[row / 2]), "+r"(rows[row]));
    NPU_UNROLL
    for (int row = 1; row < kRows; row += 2)
      asm("ld1 {%0.d}[1], [%1], #8" : "+w"(inputs[row / 2]), "+r"(rows[row]));
    NPU_UNROLL
    for (int first = 0; first < kSquares; first += 4) {
      int8x16_t step[4];
      load_next(weights, step);
      NPU_UNROLL
      for (int at = 0; at < 4 * kPairs; ++at) {
        smmla(squares[at % kPairs][first + at / kPairs], inputs[at % kPairs], step[at / kPairs]);
      }
    }
  }

  template <int kRows, int kVectors>
  NPU_INLINE static void sum(const Tile& tile, int64_t first_row, const BlockAccumulators* starts,
                             BlockAccumulators (&accumulators)[kRows][kVectors]) {
    constexpr int kPairs = (kRows + 1) / 2;
    constexpr int64_t kStepBytes = kVectors * 32;
    BlockAccumulators squares[kPairs][2 * kVectors];
    load_starts(starts, squares);
    const auto* weights = static_cast<const char*>(tile.weights);
    const int64_t steps = static_cast<uint32_t>(tile.run_length + kStepDepth - 1) / kStepDepth;
    const char* rows[kRows];
    find_rows<1>(tile, static_cast<const char*>(tile.input) + *tile.run_offsets, first_row, rows);
    for (const int32_t* run = tile.run_offsets;; ++run) {
      const char* end = weights + steps * kStepBytes;
      // With two steps in a turn, GCC finds too few registers for the widest tile.
      constexpr bool kTakesTwo = kPairs == 1 || kVectors <= 4;
      if (kTakesTwo && steps % 2 != 0) add_step(rows, weights, squares);
      while (weights != end) {
        add_step(rows, weights, squares);
        if (kTakesTwo) add_step(rows, weights, squares);
      }
      if (run + 1 == tile.run_offsets + tile.runs) break;
      NPU_UNROLL
      for (const char*& row : rows) row += run[1] - run[0] - steps * kStepDepth;
    }
    NPU_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto left = (uint64x2_t)squares[row / 2][2 * vector];
        const auto right = (uint64x2_t)squares[row / 2][2 * vector + 1];
        accumulators[row][vector] =
            (BlockAccumulators)(row % 2 == 0 ? vzip1q_u64(left, right) : vzip2q_u64(left, right));
      }
    }
    add_row_terms(tile, first_row, accumulators);
  }
};

#else

inline constexpr int kStepDepth = 4;

struct Int8Kernel {
  static constexpr int kStarts = 2;

  NPU_INLINE static BlockAccumulators start_of(const Tile& tile, int vector) {
    return start_of_four(tile, vector);
  }

  template <int kLane, class Inputs>
  NPU_INLINE static void add(BlockAccumulators& accumulators, int8x16_t weights, Inputs inputs) {
    sdot_lane<kLane>(accumulators, weights, inputs);
  }

  template <int kRows, int kVectors>
  NPU_INLINE static void sum(const Tile& tile, int64_t first_row, const BlockAccumulators* starts,
                             BlockAccumulators (&accumulators)[kRows][kVectors]) {
    sum_by_steps<LaneProduct<int8_t, Int8Kernel> >(tile, first_row, starts, accumulators);
    add_row_terms(tile, first_row, accumulators);
  }
};

#endif

template <int kRows, int kBlocks>
constexpr TileMicrokernel describe_int8(const char* name, int speed) {
  constexpr int kColumns = kBlocks * kBlockColumns;
  return {name,
          kRows,
          kColumns,
          speed,
          kStepDepth,
          1,
          kBlocks * sizeof(Block),
          pack_int8_weights<kColumns, kStepDepth, kBlockColumns>,
          pack_blocks<kBlocks>,
          integer_gemm<Int8Kernel, kRows, kBlocks>,
          true};
}

inline constexpr TileMicrokernel kInt8Gemms[] = {
#ifdef NPU_I8MM
    describe_int8<6, 2>("gemm_s8s8_6x16", 700),
    describe_int8<4, 3>("gemm_s8s8_4x24", 690),
    for_one_row(describe_int8<2, 4>("gemm_s8s8_2x32", 850)),
#else
    describe_int8<5, 2>("gemm_s8s8_5x16", 400),
    describe_int8<8, 1>("gemm_s8s8_8x8", 370),
    for_one_row(describe_int8<2, 4>("gemm_s8s8_2x32", 480)),
#endif
};

// Totals of stored bytes.
class ByteTotal {
 public:
  NPU_INLINE void add(const void* run, int64_t count) {
    const auto* bytes = static_cast<const int8_t*>(run);
    int64_t at = 0;
    for (; at + 16 <= count; at += 16)
      lanes_ = vpadalq_s16(lanes_, vpaddlq_s8(vld1q_s8(bytes + at)));
    if (at + 8 <= count) {
      lanes_ = vaddw_s16(lanes_, vpaddl_s8(vld1_s8(bytes + at)));
      at += 8;
    }
    for (; at < count; ++at) rest_ += bytes[at];
  }
  NPU_INLINE uint32_t get() const { return vaddvq_s32(lanes_) + rest_; }

 private:
  int32x4_t lanes_{};
  uint32_t rest_ = 0;
};

}  // namespace npu::cpu::NPU_ISA
