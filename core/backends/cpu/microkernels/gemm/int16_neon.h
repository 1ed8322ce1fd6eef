#pragma once

// Integer tile kernels for any 64-bit Arm, which multiplies four int16 into four 32-bit
// accumulators.

#include "backends/cpu/microkernels/gemm/int16_weights.h"
#include "backends/cpu/microkernels/gemm/neon_tile.h"

namespace npu::cpu::NPU_ISA {

// The steps of depth that one load of a row serves.
inline constexpr int kInt16Steps = 4;

// A panel is depth by columns.
template <class Weight, int kBlocks, int kDepthMultiple>
void pack_weights(const WeightBlock& shared, void* packed) {
  const WeightBlock block = shared;
  auto* to = static_cast<Weight*>(packed);
  for (int64_t k = 0; k < block.depth || k % kDepthMultiple != 0; ++k) {
    for (int first = 0; first < kBlocks * kBlockColumns; first += kBlockColumns) {
      store_weights<16>(to, weights_at<16>(block, k, first));
      to += kBlockColumns;
    }
  }
}

// Multiplies by one lane of `inputs`. With intrinsics GCC 12 copies each lane to a register of its
// own.
template <int kLane>
NPU_INLINE void add_lane_products(BlockAccumulators& low, BlockAccumulators& high,
                                  int16x8_t weights, int16x4_t inputs) {
#ifdef __clang__
  low = (BlockAccumulators)vmlal_lane_s16((int32x4_t)low, vget_low_s16(weights), inputs, kLane);
  high = (BlockAccumulators)vmlal_high_lane_s16((int32x4_t)high, weights, inputs, kLane);
#else
  asm("smlal %0.4s, %1.4h, %2.h[%3]" : "+w"(low) : "w"(weights), "x"(inputs), "i"(kLane));
  asm("smlal2 %0.4s, %1.8h, %2.h[%3]" : "+w"(high) : "w"(weights), "x"(inputs), "i"(kLane));
#endif
}

template <class Weight, int kRows, int kBlocks>
[[gnu::noinline]] void gemm_rows(const Tile& tile, int64_t first_row) {
  BlockAccumulators accumulators[kRows][2 * kBlocks];
  const int16_t* rows[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    rows[row] = static_cast<const int16_t*>(tile.input) + tile.input_offsets[first_row + row];
    NPU_UNROLL
    for (int vector = 0; vector < 2 * kBlocks; ++vector)
      accumulators[row][vector] = bias_of(tile, vector);
  }
  const auto* weights = static_cast<const Weight*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t at = tile.run_offsets[run] * int64_t{sizeof(int16_t)};
    const int64_t end = at + tile.run_length * int64_t{sizeof(int16_t)};
    do {
      int16x4_t inputs[kRows];
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        inputs[row] = load<int16x4_t>(reinterpret_cast<const char*>(rows[row]) + at);
      }
      for_each_index<kInt16Steps>([&]<int kStep>() NPU_INLINE_LAMBDA {
        NPU_UNROLL
        for (int block = 0; block < kBlocks; ++block) {
          const auto step =
              load_weights<Weight, 16>(weights + (kStep * kBlocks + block) * kBlockColumns);
          NPU_UNROLL
          for (int row = 0; row < kRows; ++row) {
            add_lane_products<kStep>(accumulators[row][2 * block], accumulators[row][2 * block + 1],
                                     step, inputs[row]);
          }
        }
      });
      weights += kInt16Steps * kBlocks * kBlockColumns;
      keep_in_register(at += sizeof(int16x4_t));
    } while (at < end);
  } while (++run < tile.runs);
  write_rows(tile, first_row, accumulators);
}

template <class Weight, int kRows, int kBlocks>
void gemm(const Tile& tile) {
  in_row_groups<kRows>(
      tile.rows, [&]<int kCount>(int64_t row) { gemm_rows<Weight, kCount, kBlocks>(tile, row); });
}

// kTaps is 0 where the count is not fixed.
template <int kTaps, EpilogueKind kEpilogue>
[[gnu::noinline]] void depthwise_rows(const Tile& tile) {
  const RowWriter<16, kEpilogue> writer(tile);
  const auto* weights = static_cast<const int16x8_t*>(tile.weights);
  const auto* input = static_cast<const int16_t*>(tile.input);
  const int32_t* input_offsets = tile.input_offsets;
  const int32_t* tap_offsets = tile.run_offsets;
  const int64_t rows = tile.rows;
  const int64_t taps = kTaps > 0 ? kTaps : tile.runs;
  const auto low_bias = (int32x4_t)bias_of(tile, 0);
  const auto high_bias = (int32x4_t)bias_of(tile, 1);
  int16x8_t held_weights[kTaps + 1];
  int64_t held_offsets[kTaps + 1];
  NPU_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) {
    held_weights[tap] = weights[tap];
    held_offsets[tap] = tap_offsets[tap];
  }
  for (int64_t row = 0; row < rows; ++row) {
    const int16_t* window = input + input_offsets[row];
    keep_in_register(window);
    int32x4_t low = low_bias;
    int32x4_t high = high_bias;
    _Pragma("GCC unroll 9") for (int64_t tap = 0; tap < taps; ++tap) {
      const int16x8_t cells =
          vld1q_s16(window + (kTaps > 0 ? held_offsets[tap] : tap_offsets[tap]));
      const int16x8_t factors = kTaps > 0 ? held_weights[tap] : weights[tap];
      low = vmlal_s16(low, vget_low_s16(cells), vget_low_s16(factors));
      high = vmlal_high_s16(high, cells, factors);
    }
    writer.write(row, (BlockAccumulators)low, (BlockAccumulators)high);
  }
}

inline void depthwise(const Tile& tile) {
  with_epilogue(tile.epilogue, [&]<EpilogueKind kEpilogue>() {
    (tile.runs == 9 ? depthwise_rows<9, kEpilogue> : depthwise_rows<0, kEpilogue>)(tile);
  });
}

template <class Weight, int kBlocks, int kDepthMultiple = kInt16Steps>
constexpr TileMicrokernel describe(const char* name, int rows, int speed,
                                   void (*run)(const Tile&)) {
  return {name,
          rows,
          kBlocks * kBlockColumns,
          speed,
          kDepthMultiple,
          sizeof(Weight),
          kBlocks * sizeof(Block),
          pack_weights<Weight, kBlocks, kDepthMultiple>,
          pack_blocks<kBlocks>,
          run};
}

inline constexpr TileMicrokernel kGemms[] = {
    describe<int16_t, 2>("gemm_s16_5x16", 5, 100, gemm<int16_t, 5, 2>),
    describe<int8_t, 2>("gemm_s8_5x16", 5, 91, gemm<int8_t, 5, 2>),
    describe<int16_t, 1>("gemm_s16_8x8", 8, 92, gemm<int16_t, 8, 1>),
};

inline constexpr TileMicrokernel kDepthwise[] = {
    describe<int16_t, 1, 1>("depthwise_s16_8", 1, 100, depthwise),
};

}  // namespace npu::cpu::NPU_ISA
