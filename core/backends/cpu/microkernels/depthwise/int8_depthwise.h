#pragma once

// The 3 by 3 depthwise kernel for CPUs that add four products of bytes exactly.
//
// Four rows of one input column are interleaved, so that a lane holds a channel's four bytes. One
// product then serves a whole column of the window, the column serves each window that slides over
// it, and at stride 1 its fourth row serves a second row of results.
//
// It follows a header that defines kInt8Input and add_four_products.

#include "backends/cpu/microkernels/gemm/int16_weights.h"
#include "backends/cpu/microkernels/gemm/requantize.h"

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
  NPU_INLINE Fours one_row_down() const {
    using S16 = BandVectors::S16;
    return {(S16)((BandVectors::Wrapping)low << 8), (S16)((BandVectors::Wrapping)high << 8)};
  }
};

struct BandBlock {
  BlockConstants<kVectorBytes> constants;
  Fours weights[3];
};

inline void pack_band_block(const WeightBlock& weights, Element input, int32_t zero_point,
                            ChannelConstants* channels, EpilogueKind kind, void* packed) {
  using V = BandVectors;
  auto* block = static_cast<BandBlock*>(packed);
  V::S16 accumulators{};
  for (int column = 0; column < 3; ++column) {
    V::Bytes taps[3];
    for (int row = 0; row < 3; ++row) {
      const V::S16 centred = weights_at<kVectorBytes>(weights, 3 * row + column);
      accumulators += centred;
      taps[row] = V::narrow(centred);
    }
    block->weights[column] = Fours::of(V::zip(taps[0], taps[1]), V::zip(taps[2], V::Bytes{}));
  }
  if (input != kInt8Input) zero_point += input == Element::kS8 ? 128 : -128;
  for (int64_t at = 0; at < weights.columns; ++at)
    channels[at].bias -= zero_point * accumulators[at];
  BlockConstants<kVectorBytes>::pack(channels, weights.columns, kind, &block->constants);
}

// Reads one block of a band's input, a column at a time.
template <int kRows, bool kIsWhole>
class ColumnReader {
  using V = BandVectors;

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

  NPU_INLINE Fours next() {
    if (__builtin_expect(static_cast<uint64_t>(column_++) >= static_cast<uint64_t>(columns_), 0)) {
      return {outside_, outside_};
    }
    V::Bytes bytes[4] = {};
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      bytes[row] = kIsWhole ? load<V::Bytes>(rows_[row]) : load_first<V::Bytes>(rows_[row], count_);
      rows_[row] += steps_[row];
    }
    return Fours::of(
        V::zip(bytes[0], bytes[1]) ^ flip_,
        (kRows == 4 ? V::zip(bytes[2], bytes[3]) : V::widen_unsigned(bytes[2])) ^ flip_);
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

template <int kStride, EpilogueKind kEpilogue, bool kIsWhole>
[[gnu::noinline]] void band_blocks(const DepthwiseBand& shared, int64_t begin, int64_t end) {
  using V = BandVectors;
  constexpr int kResults = kStride == 1 ? 2 : 1;
  const DepthwiseBand band = shared;
  const auto padding = splat<V::Bytes>(static_cast<uint8_t>(band.zero_point));
  const auto least = splat<V::S16>(band.epilogue.min);
  const auto most = splat<V::S16>(band.epilogue.max);
  const auto zero_point = splat<V::S16>(band.epilogue.zero_point);
  for (int64_t first = begin; first < end; first += V::kChannels) {
    const BandBlock& block = static_cast<const BandBlock*>(band.blocks)[first / V::kChannels];
    const BlockConstants<kVectorBytes> constants(&block.constants);
    const int64_t count = kIsWhole ? V::kChannels : end - first;
    Fours weights[kResults][3];
    NPU_UNROLL
    for (int tap = 0; tap < 3; ++tap) {
      weights[0][tap] = {block.weights[tap].low, block.weights[tap].high};
      if constexpr (kResults == 2) weights[1][tap] = weights[0][tap].one_row_down();
    }

    ColumnReader<kResults + 2, kIsWhole> reader(band, first, count, padding);
    Fours window[3] = {};
    if constexpr (kStride == 1) window[1] = reader.next();
    window[2] = reader.next();
    const int64_t last = first + band.pixels * band.channels;
    for (int64_t at = first; at < last; at += band.channels) {
      window[0] = window[kStride];
      window[1] = kStride == 1 ? window[2] : reader.next();
      window[2] = reader.next();
      // The upper row last, so that it stands where the two are one.
      NPU_UNROLL
      for (int row = kResults - 1; row >= 0; --row) {
        V::Wrapping low = block.constants.bias(0);
        V::Wrapping high = block.constants.bias(1);
        NPU_UNROLL
        for (int tap = 0; tap < 3; ++tap) {
          low = add_four_products(low, window[tap].low, weights[row][tap].low);
          high = add_four_products(high, window[tap].high, weights[row][tap].high);
        }
        const V::Bytes results = V::narrow(constants.template rescale<kEpilogue>(
            (V::Accumulators)low, (V::Accumulators)high, least, most, zero_point));
        auto* output = static_cast<uint8_t*>(band.output[row]) + at;
        kIsWhole ? store(output, results) : store_first(output, results, count);
      }
    }
  }
}

template <int kStride, EpilogueKind kEpilogue>
void run_band_with(const DepthwiseBand& band) {
  const int64_t whole = band.channels - band.channels % BandVectors::kChannels;
  if (whole > 0) band_blocks<kStride, kEpilogue, true>(band, 0, whole);
  if (whole < band.channels) band_blocks<kStride, kEpilogue, false>(band, whole, band.channels);
}

inline void run_band(const DepthwiseBand& band) {
  with_epilogue(band.epilogue, [&]<EpilogueKind kEpilogue>() {
    if constexpr (gives_int8(kEpilogue)) {
      (band.stride == 1 ? run_band_with<1, kEpilogue> : run_band_with<2, kEpilogue>)(band);
    }
  });
}

inline constexpr BandMicrokernel kInt8Depthwise{BandVectors::kChannels, sizeof(BandBlock),
                                                pack_band_block, run_band};

}  // namespace npu::cpu::NPU_ISA
