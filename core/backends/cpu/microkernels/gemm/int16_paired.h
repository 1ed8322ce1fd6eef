#pragma once

// Integer tile kernels for CPUs that add up the products of two neighbouring int16, as x86 does.

#include "backends/cpu/microkernels/gemm/int16_weights.h"
#include "backends/cpu/microkernels/gemm/narrow_requantize.h"
#include "backends/cpu/microkernels/gemm/row_writer.h"

namespace npu::cpu::NPU_ISA {

inline constexpr int kSquareSide = 8;

// Packs bytes that lie along the depth, as most files store them. Four columns by four pairs of
// int16 are transposed at a time.
template <int kBytes, class Weight>
NPU_INLINE void pack_eight_steps(const WeightBlock& block, int64_t k, Weight* to) {
  using V = Int16Vectors<kBytes>;
  using Narrow = Int16Vectors<16>;
  using Pairs = Narrow::Accumulators;
  const ByteCentrer<16> centred(block.element, block.zero_point);
  for (int64_t first = 0; first < V::kChannels; first += 4) {
    Pairs columns[4];
    NPU_UNROLL
    for (int at = 0; at < 4; ++at) {
      const int64_t start = min(first + at, block.columns - 1) * block.column_stride + k;
      columns[at] =
          (Pairs)centred(load<Narrow::Bytes>(static_cast<const uint8_t*>(block.data) + start));
    }
    Weight* square = to + V::half_of(first) * V::kChannels + V::lane_of(first) * 2;
    for_each_index<2>([&]<int kHalf>() NPU_INLINE_LAMBDA {
      constexpr int kAt = 2 * kHalf;
      const Pairs left =
          __builtin_shufflevector(columns[0], columns[1], kAt, kAt + 4, kAt + 1, kAt + 5);
      const Pairs right =
          __builtin_shufflevector(columns[2], columns[3], kAt, kAt + 4, kAt + 1, kAt + 5);
      store_weights<16>(square + int64_t{kAt} * 2 * V::kChannels,
                        (Narrow::S16)__builtin_shufflevector(left, right, 0, 1, 4, 5));
      store_weights<16>(square + int64_t{kAt + 1} * 2 * V::kChannels,
                        (Narrow::S16)__builtin_shufflevector(left, right, 2, 3, 6, 7));
    });
  }
}

// For each two steps of depth a panel has the low channels' pairs of weights, then the high ones'.
template <class Weight, int kBytes>
void pack_weights(const WeightBlock& shared, void* packed) {
  using V = Int16Vectors<kBytes>;
  const WeightBlock block = shared;
  auto* to = static_cast<Weight*>(packed);
  int64_t k = 0;
  if (block.depth_stride == 1 && block.element != Element::kS16) {
    for (; k + kSquareSide <= block.depth; k += kSquareSide, to += kSquareSide * V::kChannels) {
      pack_eight_steps<kBytes>(block, k, to);
    }
  }
  for (; k < block.depth; k += 2, to += 2 * V::kChannels) {
    const auto first = weights_at<kBytes>(block, k);
    const auto second = weights_at<kBytes>(block, k + 1);
    store_weights<kBytes>(to, V::interleave_low(first, second));
    store_weights<kBytes>(to + V::kChannels, V::interleave_high(first, second));
  }
}

template <class Weight, int kBytes, int kRows, class Sums>
NPU_INLINE void add_word_products(const Tile& tile, int64_t first_row, Sums (&low)[kRows],
                                  Sums (&high)[kRows]) {
  using V = Int16Vectors<kBytes>;
  using Accumulators = typename V::Accumulators;
  const int16_t* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const int16_t*>(tile.input) + tile.input_offsets[first_row + row];
  }
  const auto* weights = static_cast<const Weight*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    const auto add_pair = [&](int64_t at, auto* to_low, auto* to_high) NPU_INLINE_LAMBDA {
      const auto low_weights = load_weights<Weight, kBytes>(weights);
      const auto high_weights = load_weights<Weight, kBytes>(weights + V::kChannels);
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto pair = (typename V::S16)splat<Accumulators>(load<int32_t>(inputs[row] + at));
        to_low[row] = V::add_products(to_low[row], pair, low_weights);
        to_high[row] = V::add_products(to_high[row], pair, high_weights);
      }
      weights += 2 * V::kChannels;
    };
    if constexpr (kRows == 1) {
      // With one row's accumulators alone, each product would wait for the one before.
      typename V::Wrapping lows[4] = {low[0]};
      typename V::Wrapping highs[4] = {high[0]};
      for (; k + 8 < end; k += 8) {
        NPU_UNROLL
        for (int64_t at = 0; at < 4; ++at) add_pair(k + 2 * at, lows + at, highs + at);
      }
      low[0] = lows[0] + lows[1] + lows[2] + lows[3];
      high[0] = highs[0] + highs[1] + highs[2] + highs[3];
    }
    do {
      add_pair(k, low, high);
      keep_in_register(k += 2);
    } while (k < end);
  } while (++run < tile.runs);
}

template <class Weight, int kBytes, int kRows>
[[gnu::noinline]] void gemm_rows(const Tile& tile, int64_t first_row) {
  const auto& constants = *static_cast<const BlockConstants<kBytes>*>(tile.channels);
  typename Int16Vectors<kBytes>::Wrapping low[kRows];
  typename Int16Vectors<kBytes>::Wrapping high[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    low[row] = constants.bias(0);
    high[row] = constants.bias(1);
  }
  add_word_products<Weight, kBytes>(tile, first_row, low, high);

  // Else GCC works out where each row's offset is beforehand, and keeps that on the stack.
  keep_in_register(first_row);
  with_epilogue(epilogue_of<kBytes>(tile), [&]<EpilogueKind kEpilogue>() NPU_INLINE_LAMBDA {
    const RowWriter<kBytes, kEpilogue> writer(tile);
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) writer.write(first_row + row, low[row], high[row]);
  });
}

#ifdef NPU_AVX512
template <int kRows>
[[gnu::noinline]] void narrow_gemm_rows(const Tile& tile, int64_t first_row) {
  using V = Int16Vectors<64>;
  const auto& constants = static_cast<const NarrowConstants*>(tile.channels)->two_rows;
  V::Wrapping accumulators[kRows][1];
  const int16_t* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const int16_t*>(tile.input) + tile.input_offsets[first_row + row];
    accumulators[row][0] = constants.bias(0);
  }
  const auto* weights = static_cast<const V::S16*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    do {
      const auto both_halves = load<V::S16>(weights++);
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto pair = (V::S16)splat<V::Accumulators>(load<int32_t>(inputs[row] + k));
        accumulators[row][0] = V::add_products(accumulators[row][0], pair, both_halves);
      }
      keep_in_register(k += 2);
    } while (k < end);
  } while (++run < tile.runs);

  write_narrow_rows(tile, first_row, accumulators);
}

inline void narrow_gemm(const Tile& tile) {
  in_row_groups<8>(tile.rows,
                   [&]<int kCount>(int64_t row) { narrow_gemm_rows<kCount>(tile, row); });
}
#endif

template <class Weight, int kBytes, int kRows>
void gemm(const Tile& tile) {
  in_row_groups<kRows>(
      tile.rows, [&]<int kCount>(int64_t row) { gemm_rows<Weight, kBytes, kCount>(tile, row); });
}

// kTaps is 0 where the count is not fixed. Taps go in pairs; the odd one out pairs with itself, and
// a weight of zero.
template <int kBytes, int kTaps, EpilogueKind kEpilogue>
[[gnu::noinline]] void depthwise_rows(const Tile& tile) {
  using V = Int16Vectors<kBytes>;
  using S16 = typename V::S16;
  const RowWriter<kBytes, kEpilogue> writer(tile);
  const auto& constants = *static_cast<const BlockConstants<kBytes>*>(tile.channels);
  const auto* weights = static_cast<const S16*>(tile.weights);
  const auto* input = static_cast<const int16_t*>(tile.input);
  const int32_t* input_offsets = tile.input_offsets;
  const int32_t* tap_offsets = tile.run_offsets;
  const int64_t rows = tile.rows;
  const int64_t taps = kTaps > 0 ? kTaps : tile.runs;
  constexpr bool kHoldsWeights = kTaps > 0 && kRegisters >= 32;
  S16 held_weights[kTaps + 1];
  NPU_UNROLL
  for (int tap = 0; kHoldsWeights && tap <= kTaps; ++tap) held_weights[tap] = weights[tap];
  if (kHoldsWeights) weights = held_weights;
  const int16_t* fixed_taps[kTaps + 1];
  NPU_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) fixed_taps[tap] = input + tap_offsets[tap];

  for (int64_t row = 0; row < rows; ++row) {
    const int64_t offset = input_offsets[row];
    const auto load_tap = [&](int64_t tap) NPU_INLINE_LAMBDA {
      return load<S16>((kTaps > 0 ? fixed_taps[tap] : input + tap_offsets[tap]) + offset);
    };
    auto low = constants.bias(0);
    auto high = constants.bias(1);
    const auto add_taps = [&](int64_t tap, S16 first, S16 second) NPU_INLINE_LAMBDA {
      keep_in_register(first);
      keep_in_register(second);
      low = V::add_products(low, V::interleave_low(first, second), weights[tap]);
      high = V::add_products(high, V::interleave_high(first, second), weights[tap + 1]);
    };
    _Pragma("GCC unroll 4") for (int64_t tap = 0; tap < taps - 1; tap += 2)
        add_taps(tap, load_tap(tap), load_tap(tap + 1));
    if (taps % 2 == 1) add_taps(taps - 1, load_tap(taps - 1), load_tap(taps - 1));
    writer.write(row, low, high);
  }
}

template <int kBytes>
void depthwise(const Tile& tile) {
  with_epilogue(epilogue_of<kBytes>(tile), [&]<EpilogueKind kEpilogue>() {
    (tile.runs == 9 ? depthwise_rows<kBytes, 9, kEpilogue>
                    : depthwise_rows<kBytes, 0, kEpilogue>)(tile);
  });
}

template <class Weight, int kBytes>
constexpr TileMicrokernel describe(const char* name, int rows, int speed,
                                   void (*run)(const Tile&)) {
  return {name,
          rows,
          kBytes / 2,
          speed,
          2,
          sizeof(Weight),
          sizeof(BlockConstants<kBytes>),
          pack_weights<Weight, kBytes>,
          BlockConstants<kBytes>::pack,
          run};
}

inline constexpr TileMicrokernel kGemms[] = {
#ifdef NPU_AVX512
    describe<int16_t, 64>("gemm_s16_8x32", 8, 100, gemm<int16_t, 64, 8>),
    describe<int8_t, 64>("gemm_s8_8x32", 8, 94, gemm<int8_t, 64, 8>),
    {"gemm_s16_8x16", 8, 16, 82, 2, sizeof(int16_t), sizeof(NarrowConstants),
     pack_weights<int16_t, 32>, NarrowConstants::pack, narrow_gemm},
#elif defined(NPU_AVX2)
    describe<int16_t, 32>("gemm_s16_6x16", 6, 100, gemm<int16_t, 32, 6>),
    describe<int8_t, 32>("gemm_s8_6x16", 6, 93, gemm<int8_t, 32, 6>),
#else
    describe<int16_t, 16>("gemm_s16_4x8", 4, 100, gemm<int16_t, 16, 4>),
#endif
};

inline constexpr const TileMicrokernel& kWinogradGemm = kGemms[0];

// These are the two halves of that kernel. Between them lie its bare accumulators, row after row.
inline void store_bare_sums(const Tile& tile) {
  using Sums = Int16Vectors<kVectorBytes>::Wrapping;
  in_row_groups<kWinogradGemm.rows>(tile.rows, [&]<int kCount>(int64_t first) NPU_INLINE_LAMBDA {
    Sums low[kCount] = {};
    Sums high[kCount] = {};
    add_word_products<int16_t, kVectorBytes>(tile, first, low, high);
    keep_in_register(first);
    Sums* to = static_cast<Sums*>(tile.output) + 2 * first;
    NPU_UNROLL
    for (int row = 0; row < kCount; ++row) {
      store(to++, low[row]);
      store(to++, high[row]);
    }
  });
}

inline void finish_bare_sums(const Tile& tile, const uint32_t* sums) {
  using V = Int16Vectors<kVectorBytes>;
  const auto& constants = *static_cast<const BlockConstants<kVectorBytes>*>(tile.channels);
  with_epilogue(epilogue_of<kVectorBytes>(tile), [&]<EpilogueKind kEpilogue>() NPU_INLINE_LAMBDA {
    const RowWriter<kVectorBytes, kEpilogue> writer(tile);
    const V::Wrapping biases[] = {constants.bias(0), constants.bias(1)};
    for (int64_t row = 0, rows = tile.rows; row < rows; ++row, sums += V::kChannels) {
      writer.write(row, load<V::Wrapping>(sums) + biases[0],
                   load<V::Wrapping>(sums + V::kAccumulators) + biases[1]);
    }
  });
}

inline constexpr TileMicrokernel kDepthwise[] = {
#ifdef NPU_AVX512
    describe<int16_t, 64>("depthwise_s16_32", 1, 100, depthwise<64>),
#endif
#ifdef NPU_X86
    describe<int16_t, 32>("depthwise_s16_16", 1, 62, depthwise<32>),
#endif
    describe<int16_t, 16>("depthwise_s16_8", 1, 33, depthwise<16>),
};

}  // namespace npu::cpu::NPU_ISA
