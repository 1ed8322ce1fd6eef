#pragma once

// The 3 by 3 and 5 by 5 depthwise kernels for CPUs that add four products of bytes exactly.
//
// Four rows of one input column are interleaved, so that a lane holds a channel's four bytes. One
// product then serves four cells of the window, the column serves each window that slides over it,
// and at stride 1 one more row serves a second row of results.
//
// It follows a header that defines kInt8Input and add_four_products.

#include "backends/cpu/microkernels/gemm/int16_weights.h"
#include "backends/cpu/microkernels/gemm/row_writer.h"

namespace npu::cpu::NPU_ISA {

using BandVectors = Int16Vectors<kVectorBytes>;

// A lane for each channel of a block, in the order of its accumulators.
struct Fours {
  BandVectors::S16 low;
  BandVectors::S16 high;

  // Interleaves the int16 that hold the first two bytes of each channel with those of the last two.
  NPU_INLINE static Fours of(BandVectors::S16 upper, BandVectors::S16 lower) {
    return {BandVectors::interleave_low(upper, lower), BandVectors::interleave_high(upper, lower)};
  }
};

// The groups of four rows that hold the windows of both rows of results.
template <int kTaps>
inline constexpr int kGroupsOf = kTaps / 4 + 1;

template <int kTaps>
struct BandBlock {
  BlockConstants<kVectorBytes> constants;
  // They are by the row of results, the column of the window, and the group.
  Fours weights[2][kTaps][kGroupsOf<kTaps>];
};

template <int kTaps>
void pack_band_block(const WeightBlock& weights, Element input, int32_t zero_point,
                     ChannelConstants* channels, EpilogueKind kind, void* packed) {
  using V = BandVectors;
  auto* block = static_cast<BandBlock<kTaps>*>(packed);
  WeightBlock as_s8 = weights;
  as_s8.zero_point = weights.element == Element::kU8 ? 128 : 0;
  V::S16 centred_sums{};
  for (int column = 0; column < kTaps; ++column) {
    // The lower row of results takes the same weights one row further down.
    V::Bytes taps[4 * kGroupsOf<kTaps> + 1] = {};
    for (int row = 0; row < kTaps; ++row) {
      centred_sums += weights_at<kVectorBytes>(weights, kTaps * row + column);
      taps[row + 1] = V::narrow(weights_at<kVectorBytes>(as_s8, kTaps * row + column));
    }
    for (int at = 0; at < 2 * kGroupsOf<kTaps>; ++at) {
      const V::Bytes* four = taps + at / 2 * 4 + 1 - at % 2;
      block->weights[at % 2][column][at / 2] =
          Fours::of(V::zip(four[0], four[1]), V::zip(four[2], four[3]));
    }
  }
  if (input != kInt8Input) zero_point += input == Element::kS8 ? 128 : -128;
  for (int64_t at = 0; at < weights.columns; ++at)
    channels[at].bias -= zero_point * centred_sums[at];
  BlockConstants<kVectorBytes>::pack(channels, weights.columns, kind, &block->constants);
}

template <int kGroups>
struct BandColumn {
  Fours groups[kGroups];
};

// Reads one block of a band's input, a column at a time.
template <int kRows, bool kIsWhole>
class ColumnReader {
  using V = BandVectors;
  static constexpr int kGroups = (kRows + 3) / 4;

 public:
  // `padding` holds a block of zero points.
  NPU_INLINE ColumnReader(const DepthwiseBand& band, int64_t first_channel, int64_t count,
                          const V::Bytes& padding)
      : column_(band.first_column),
        columns_(band.input_columns),
        count_(count),
        flip_(splat<V::S16>(static_cast<int16_t>(band.element == kInt8Input ? 0 : 0x8080))),
        outside_(V::zip(padding, padding) ^ flip_) {
    const int64_t start = clamp<int64_t>(column_, 0, columns_) * band.channels + first_channel;
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto* input = static_cast<const uint8_t*>(band.input[row]);
      rows_[row] = input != nullptr ? input + start : reinterpret_cast<const uint8_t*>(&padding);
      steps_[row] = input != nullptr ? band.channels : 0;
    }
  }

  NPU_INLINE BandColumn<kGroups> next() {
    BandColumn<kGroups> column;
    if (__builtin_expect(static_cast<uint64_t>(column_++) >= static_cast<uint64_t>(columns_), 0)) {
      NPU_UNROLL
      for (Fours& group : column.groups) group = {outside_, outside_};
      return column;
    }
    V::Bytes bytes[kRows];
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      bytes[row] = kIsWhole ? load<V::Bytes>(rows_[row]) : load_first<V::Bytes>(rows_[row], count_);
      rows_[row] += steps_[row];
    }
    // Rows past the last meet weights of zero, so they may hold anything.
    V::S16 pairs[2 * kGroups];
    for_each_index<2 * kGroups>([&]<int kPair>() NPU_INLINE_LAMBDA {
      if constexpr (2 * kPair + 1 < kRows) {
        pairs[kPair] = V::zip(bytes[2 * kPair], bytes[2 * kPair + 1]) ^ flip_;
      } else if constexpr (2 * kPair < kRows) {
        pairs[kPair] = V::widen_unsigned(bytes[2 * kPair]) ^ flip_;
      } else {
        pairs[kPair] = flip_;
      }
    });
    NPU_UNROLL
    for (int group = 0; group < kGroups; ++group)
      column.groups[group] = Fours::of(pairs[2 * group], pairs[2 * group + 1]);
    return column;
  }

 private:
  int64_t column_;
  const int64_t columns_;
  const int64_t count_;
  const V::S16 flip_;
  const V::S16 outside_;
  const uint8_t* rows_[kRows];
  int64_t steps_[kRows];
};

// Returns the weight that makes up for the weights' zero point, in the cells of one group that lie
// in the window of this row of results.
template <int kTaps>
NPU_INLINE BandVectors::S16 zero_point_weights(int32_t zero_point, int result_row, int group) {
  uint32_t ones = 0;
  for (int cell = 0; cell < 4; ++cell) {
    const int tap = 4 * group + cell - result_row;
    if (tap >= 0 && tap < kTaps) ones |= 1U << 8 * cell;
  }
  return (BandVectors::S16)splat<BandVectors::Wrapping>(ones * (-zero_point & 0xFF));
}

template <int kTaps, int kStride, EpilogueKind kEpilogue, bool kIsWhole, bool kHasZeroPoint>
[[gnu::noinline]] void band_block(const DepthwiseBand& shared, const BandBlock<kTaps>& block,
                                  int64_t first) {
  using V = BandVectors;
  constexpr int kResults = kStride == 1 ? 2 : 1;
  constexpr int kGroups = kGroupsOf<kTaps>;
  constexpr bool kHoldsWeights = kTaps == 3;
  const int64_t channels = shared.channels;
  uint8_t* const outputs[] = {static_cast<uint8_t*>(shared.output[0]),
                              static_cast<uint8_t*>(shared.output[1])};
  const auto padding = splat<V::Bytes>(static_cast<uint8_t>(shared.zero_point));
  const auto least = splat<V::S16>(shared.epilogue.min);
  const auto most = splat<V::S16>(shared.epilogue.max);
  const auto zero_point = splat<V::S16>(shared.epilogue.zero_point);
  const int32_t weight_zero_point = shared.weight_zero_point;
  const BlockConstants<kVectorBytes> constants(&block.constants);
  const int64_t count = kIsWhole ? V::kChannels : channels - first;
  Fours held[kResults][kTaps];
  NPU_UNROLL
  for (int at = 0; kHoldsWeights && at < kResults * kTaps; ++at) {
    const Fours& weights = block.weights[at / kTaps][at % kTaps][0];
    held[at / kTaps][at % kTaps] = {weights.low, weights.high};
  }

  ColumnReader<kTaps + kResults - 1, kIsWhole> reader(shared, first, count, padding);
  BandColumn<kGroups> window[kTaps] = {};
  NPU_UNROLL
  for (int tap = kStride; tap < kTaps; ++tap) window[tap] = reader.next();
  const int64_t last = first + shared.pixels * channels;
  for (int64_t at = first; at < last; at += channels) {
    NPU_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      if (tap + kStride < kTaps) {
        window[tap] = window[tap + kStride];
      } else {
        window[tap] = reader.next();
      }
    }
    // The upper row last, so that it stands where the two are one.
    NPU_UNROLL
    for (int row = kResults - 1; row >= 0; --row) {
      V::Wrapping low = block.constants.bias(0);
      V::Wrapping high = block.constants.bias(1);
      NPU_UNROLL
      for (int cell = 0; cell < kTaps * kGroups; ++cell) {
        const int tap = cell / kGroups;
        const int group = cell % kGroups;
        const Fours& cells = window[tap].groups[group];
        const Fours& weights = kHoldsWeights ? held[row][tap] : block.weights[row][tap][group];
        low = add_four_products(low, cells.low, weights.low);
        high = add_four_products(high, cells.high, weights.high);
        if constexpr (kHasZeroPoint) {
          const V::S16 makeup = zero_point_weights<kTaps>(weight_zero_point, row, group);
          low = add_four_products(low, cells.low, makeup);
          high = add_four_products(high, cells.high, makeup);
        }
      }
      const V::Bytes results = V::narrow(constants.template rescale<kEpilogue>(
          (V::Accumulators)low, (V::Accumulators)high, least, most, zero_point));
      kIsWhole ? store(outputs[row] + at, results) : store_first(outputs[row] + at, results, count);
    }
  }
}

template <int kTaps, int kStride, EpilogueKind kEpilogue>
NPU_INLINE void run_band_block(const DepthwiseBand& band, const BandBlock<kTaps>& block,
                               int64_t first) {
  const bool has_zero_point = band.weight_zero_point != 0;
  if (first + BandVectors::kChannels <= band.channels) {
    has_zero_point ? band_block<kTaps, kStride, kEpilogue, true, true>(band, block, first)
                   : band_block<kTaps, kStride, kEpilogue, true, false>(band, block, first);
  } else {
    // Making up for a zero point of 0 does no harm, and spares a copy of the larger kernel.
    has_zero_point || kTaps > 3
        ? band_block<kTaps, kStride, kEpilogue, false, true>(band, block, first)
        : band_block<kTaps, kStride, kEpilogue, false, (kTaps > 3)>(band, block, first);
  }
}

template <int kTaps>
void run_band(const DepthwiseBand& band) {
  const auto* block = static_cast<const BandBlock<kTaps>*>(band.blocks);
  for (int64_t first = 0; first < band.channels; first += BandVectors::kChannels, ++block) {
    with_epilogue(block->constants.serving(band.epilogue.kind),
                  [&]<EpilogueKind kEpilogue>() NPU_INLINE_LAMBDA {
                    if constexpr (gives_int8(kEpilogue)) {
                      band.stride == 1 ? run_band_block<kTaps, 1, kEpilogue>(band, *block, first)
                                       : run_band_block<kTaps, 2, kEpilogue>(band, *block, first);
                    }
                  });
  }
}

template <int kTaps>
inline constexpr BandMicrokernel kInt8Depthwise{kTaps, BandVectors::kChannels,
                                                sizeof(BandBlock<kTaps>), pack_band_block<kTaps>,
                                                run_band<kTaps>};

}  // namespace npu::cpu::NPU_ISA
