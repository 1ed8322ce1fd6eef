#pragma once

// Integer tile kernels for any 64-bit Arm, which multiplies four int16 into four 32-bit
// accumulators.

#include "backends/cpu/microkernels/gemm/int16_weights.h"
#include "backends/cpu/microkernels/gemm/neon_tile.h"

namespace npu::cpu::NPU_ISA {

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

// With intrinsics GCC 12 copies each lane to a register of its own. Clang has no such fault, and
// its constraint "x" takes only whole vectors.
template <int kLane, class Inputs>
NPU_INLINE void add_products(BlockAccumulators& low, BlockAccumulators& high, int16x8_t weights,
                             const Inputs& inputs) {
#ifdef __clang__
  int16x8_t lanes{};
  __builtin_memcpy(&lanes, &inputs, sizeof(inputs));
  low = (BlockAccumulators)vmlal_laneq_s16((int32x4_t)low, vget_low_s16(weights), lanes, kLane);
  high = (BlockAccumulators)vmlal_high_laneq_s16((int32x4_t)high, weights, lanes, kLane);
#else
  asm("smlal %0.4s, %1.4h, %2.h[%c3]" : "+w"(low) : "w"(weights), "x"(inputs), "i"(kLane));
  asm("smlal2 %0.4s, %1.8h, %2.h[%c3]" : "+w"(high) : "w"(weights), "x"(inputs), "i"(kLane));
#endif
}

// A step is two int16 of each row. Weights that are packed as s8 are widened as they are read.
template <class Weight>
struct Int16Kernel {
  using Input = int16_t;
  static constexpr int kStarts = 2;

  template <int kLane, class Inputs, int kRows, int kVectors>
  NPU_INLINE static void add_step(const Inputs (&inputs)[kRows], const char*& weights,
                                  BlockAccumulators (&sums)[kRows][kVectors]) {
    constexpr int kBlocks = kVectors / 2;
    int8x16_t packed[kBlocks * sizeof(Weight)];
    load_next(weights, packed);
    for_each_index<kVectors>([&]<int kAt>() NPU_INLINE_LAMBDA {
      int16x8_t step;
      if constexpr (sizeof(Weight) == 2) {
        step = (int16x8_t)packed[kAt];
      } else {
        step =
            kAt % 2 == 0 ? vmovl_s8(vget_low_s8(packed[kAt / 2])) : vmovl_high_s8(packed[kAt / 2]);
      }
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        add_products<2 * kLane + kAt / kBlocks>(
            sums[row][kAt % kBlocks * 2], sums[row][kAt % kBlocks * 2 + 1], step, inputs[row]);
      }
    });
  }

  NPU_INLINE static BlockAccumulators start_of(const Tile& tile, int vector) {
    return bias_of(tile, vector);
  }

  template <int kRows, int kVectors>
  NPU_INLINE static void sum(const Tile& tile, int64_t first_row, const BlockAccumulators* starts,
                             BlockAccumulators (&accumulators)[kRows][kVectors]) {
    sum_by_steps<Int16Kernel>(tile, first_row, starts, accumulators);
  }
};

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
  with_epilogue(tile.epilogue.kind, [&]<EpilogueKind kEpilogue>() {
    (tile.runs == 9 ? depthwise_rows<9, kEpilogue> : depthwise_rows<0, kEpilogue>)(tile);
  });
}

template <class Weight, int kBlocks, int kDepthMultiple = 2>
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
    describe<int16_t, 2>("gemm_s16_5x16", 5, 100, integer_gemm<Int16Kernel<int16_t>, 5, 2>),
    describe<int8_t, 2>("gemm_s8_5x16", 5, 91, integer_gemm<Int16Kernel<int8_t>, 5, 2>),
    describe<int16_t, 1>("gemm_s16_6x8", 6, 92, integer_gemm<Int16Kernel<int16_t>, 6, 1>),
    for_one_row(
        describe<int16_t, 4>("gemm_s16_2x32", 2, 110, integer_gemm<Int16Kernel<int16_t>, 2, 4>)),
};

inline constexpr const TileMicrokernel& kWinogradGemm = kGemms[0];

// These are the two halves of that kernel. Between them lie its bare accumulators, row after row.
template <int kRows>
[[gnu::noinline]] void store_bare_rows(const Tile& tile, int64_t first) {
  reads_any_memory();
  BlockAccumulators sums[kRows][4] = {};
  add_runs<Int16Kernel<int16_t>>(tile, first, sums, [](int) {});
  BlockAccumulators* to = static_cast<BlockAccumulators*>(tile.output) + 4 * first;
  NPU_UNROLL
  for (int at = 0; at < 4 * kRows; ++at) to[at] = sums[at / 4][at % 4];
}

inline void store_bare_sums(const Tile& tile) {
  in_row_groups<kWinogradGemm.rows>(
      tile.rows, [&]<int kCount>(int64_t first) { store_bare_rows<kCount>(tile, first); });
}

inline void finish_bare_sums(const Tile& tile, const uint32_t* sums) {
  const ByteStore byte_store(tile.epilogue);
  in_row_groups<4>(tile.rows, [&]<int kCount>(int64_t first) NPU_INLINE_LAMBDA {
    BlockAccumulators biased[kCount][4];
    NPU_UNROLL
    for (int at = 0; at < 4 * kCount; ++at) {
      biased[at / 4][at % 4] =
          load<BlockAccumulators>(sums + (4 * first + at) * 4) + bias_of(tile, at % 4);
    }
    write_rows(tile, first, byte_store, biased);
  });
}

inline constexpr TileMicrokernel kDepthwise[] = {
    describe<int16_t, 1, 1>("depthwise_s16_8", 1, 100, depthwise),
};

}  // namespace npu::cpu::NPU_ISA
