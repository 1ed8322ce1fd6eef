#pragma once

// AVX-512's panels of 16 columns. A row's low and high channels lie side by side and so fill one
// vector, and two rows are requantized together as if they were one of 32 columns.

#include "backends/cpu/microkernels/gemm/row_writer.h"

#ifdef NPU_AVX512
namespace npu::cpu::NPU_ISA {

struct NarrowConstants {
  // For the epilogues that do not give bytes. First, where RowWriter looks for it.
  BlockConstants<32> one_row;
  // Each half has all the channels, in the order of a row's accumulators.
  BlockConstants<64> two_rows;

  static void pack(const ChannelConstants* channels, int64_t count, EpilogueKind kind,
                   void* packed) {
    auto* constants = static_cast<NarrowConstants*>(packed);
    BlockConstants<32>::pack(channels, count, kind, &constants->one_row);
    constexpr int kFirstChannels[] = {0, 8, 4, 12};
    ChannelConstants twice[32];
    for (int at = 0; at < 32; ++at) {
      twice[at] = channels[min<int64_t>(kFirstChannels[at / 8] + at % 4, count - 1)];
    }
    BlockConstants<64>::pack(twice, 32, kind, &constants->two_rows);
  }
};

// Writes two rows at a time, for the epilogues that give bytes.
template <EpilogueKind kEpilogue>
class RowPairWriter {
  using V = Int16Vectors<64>;

 public:
  NPU_INLINE explicit RowPairWriter(const Tile& tile)
      : constants_(&static_cast<const NarrowConstants*>(tile.channels)->two_rows),
        min_(splat<V::S16>(tile.epilogue.min)),
        max_(splat<V::S16>(tile.epilogue.max)),
        zero_point_(splat<V::S16>(tile.epilogue.zero_point)),
        output_(static_cast<uint8_t*>(tile.output)),
        offsets_(tile.output_offsets),
        columns_(tile.columns) {}

  template <int kRows>
  NPU_INLINE void write_rows(int64_t first_row, const V::Wrapping (&sums)[kRows][1]) const {
    using Bytes = Vector<uint8_t, 16>;
    Bytes bytes[kRows];
    NPU_UNROLL
    for (int row = 0; row < kRows; row += 2) {
      const int next = min(row + 1, kRows - 1);
      V::Wrapping first = sums[row][0];
      V::Wrapping second = sums[next][0];
      // Else GCC converts the sums inside the caller's loop, and keeps both forms.
      keep_in_register(first);
      keep_in_register(second);
      const auto both = (Vector<uint32_t, 8>)V::narrow(constants_.template rescale<kEpilogue>(
          (V::Accumulators)first, (V::Accumulators)second, min_, max_, zero_point_));
      auto apart = __builtin_shufflevector(both, both, 0, 4, 2, 6, 1, 5, 3, 7);
      keep_in_register(apart);
      bytes[next] = (Bytes)__builtin_shufflevector(apart, apart, 4, 5, 6, 7);
      bytes[row] = (Bytes)__builtin_shufflevector(apart, apart, 0, 1, 2, 3);
    }
    store_rows(output_, offsets_ + first_row, bytes, columns_);
  }

 private:
  const BlockConstants<64> constants_;
  const V::S16 min_;
  const V::S16 max_;
  const V::S16 zero_point_;
  uint8_t* const output_;
  const int32_t* const offsets_;
  const int64_t columns_;
};

template <int kRows>
NPU_INLINE void write_narrow_rows(const Tile& tile, int64_t first_row,
                                  const Int16Vectors<64>::Wrapping (&accumulators)[kRows][1]) {
  keep_in_register(first_row);
  const auto& constants = static_cast<const NarrowConstants*>(tile.channels)->two_rows;
  with_epilogue(
      constants.serving(tile.epilogue.kind), [&]<EpilogueKind kEpilogue>() NPU_INLINE_LAMBDA {
        if constexpr (gives_int8(kEpilogue)) {
          RowPairWriter<kEpilogue>(tile).write_rows(first_row, accumulators);
        } else {
          const RowWriter<32, kEpilogue> writer(tile);
          NPU_UNROLL
          for (int row = 0; row < kRows; ++row) {
            auto all = accumulators[row][0];
            keep_in_register(all);
            writer.write(first_row + row, __builtin_shufflevector(all, all, 0, 1, 2, 3, 4, 5, 6, 7),
                         __builtin_shufflevector(all, all, 8, 9, 10, 11, 12, 13, 14, 15));
          }
        }
      });
}

}  // namespace npu::cpu::NPU_ISA
#endif
