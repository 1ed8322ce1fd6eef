#pragma once

// Takes rows of integer accumulators through their epilogue, and stores them.

#include <type_traits>

#include "backends/cpu/microkernels/gemm/requantize.h"

namespace npu::cpu::NPU_ISA {

template <class Bytes, int kRows>
NPU_INLINE void store_rows(uint8_t* output, const int32_t* offsets, const Bytes (&rows)[kRows],
                           int64_t columns) {
  if (__builtin_expect(columns == kCountOf<Bytes>, 1)) {
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) store(output + offsets[row], rows[row]);
  } else {
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) store_first(output + offsets[row], rows[row], columns);
  }
}

// A writer serves one block of a panel's columns. It holds copies of what it needs, which no store
// can alias, so they stay in registers.
template <int kBytes>
class BlockWriter {
 protected:
  using V = Int16Vectors<kBytes>;
  using Accumulators = typename V::Accumulators;
  using Wrapping = typename V::Wrapping;

  NPU_INLINE BlockWriter(const Tile& tile, int64_t block)
      : packed_(static_cast<const BlockConstants<kBytes>*>(tile.channels) + block),
        first_column_(block * V::kChannels),
        columns_(min<int64_t>(tile.columns - first_column_, V::kChannels)),
        offsets_(tile.output_offsets) {}

  // Else GCC converts the sums inside the caller's loop, and keeps both forms of each.
  NPU_INLINE static Accumulators as_signed(Wrapping sums) {
    keep_in_register(sums);
    return (Accumulators)sums;
  }

  const BlockConstants<kBytes>* const packed_;
  const int64_t first_column_;
  const int64_t columns_;
  const int32_t* const offsets_;
};

template <int kBytes, EpilogueKind kEpilogue>
class ByteWriter : BlockWriter<kBytes> {
  using V = Int16Vectors<kBytes>;
  using S16 = typename V::S16;

 public:
  NPU_INLINE explicit ByteWriter(const Tile& tile, int64_t block = 0)
      : BlockWriter<kBytes>(tile, block),
        constants_(this->packed_),
        min_(splat<S16>(tile.epilogue.min)),
        max_(splat<S16>(tile.epilogue.max)),
        zero_point_(splat<S16>(tile.epilogue.zero_point)),
        output_(static_cast<uint8_t*>(tile.output) + this->first_column_) {}

  NPU_INLINE void write(int64_t row, typename V::Wrapping low, typename V::Wrapping high) const {
    write_rows<1>(row, {{low, high}});
  }

  // With no branch between them, the rows' arithmetic overlaps.
  template <int kRows>
  NPU_INLINE void write_rows(int64_t first_row,
                             const typename V::Wrapping (&sums)[kRows][2]) const {
    typename V::Bytes bytes[kRows];
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      bytes[row] = V::narrow((kRegisters >= 32 ? constants_ : *this->packed_)
                                 .template rescale<kEpilogue>(this->as_signed(sums[row][0]),
                                                              this->as_signed(sums[row][1]), min_,
                                                              max_, zero_point_));
    }
    store_rows(output_, this->offsets_ + first_row, bytes, this->columns_);
  }

 private:
  const BlockConstants<kBytes> constants_;
  const S16 min_;
  const S16 max_;
  const S16 zero_point_;
  uint8_t* const output_;
};

template <int kBytes>
class RealWriter : BlockWriter<kBytes> {
  using V = Int16Vectors<kBytes>;
  using Wrapping = typename V::Wrapping;
  using Reals = Vector<float, V::kAccumulators>;

 public:
  NPU_INLINE explicit RealWriter(const Tile& tile, int64_t block = 0)
      : BlockWriter<kBytes>(tile, block),
        tile_(tile),
        scales_{this->packed_->real_scale(0) * tile.input_scale,
                this->packed_->real_scale(1) * tile.input_scale},
        biases_{this->packed_->real_bias(0), this->packed_->real_bias(1)},
        is_plain_(tile.row_scales == nullptr && tile.epilogue.real_min == -__builtin_inff() &&
                  tile.epilogue.real_max == __builtin_inff()),
        output_(static_cast<int32_t*>(tile.output) + this->first_column_) {}

  NPU_INLINE void write(int64_t row, Wrapping low, Wrapping high) const {
    Reals reals[2];
    if (__builtin_expect(is_plain_, 1)) {
      reals[0] = convert<Reals>(this->as_signed(low)) * scales_[0] + biases_[0];
      reals[1] = convert<Reals>(this->as_signed(high)) * scales_[1] + biases_[1];
    } else {
      reals[0] = general(row, low, 0);
      reals[1] = general(row, high, 1);
    }
    BlockConstants<kBytes>::store_accumulators(output_ + this->offsets_[row], this->columns_,
                                               (typename V::Accumulators)reals[0],
                                               (typename V::Accumulators)reals[1]);
  }

 private:
  NPU_INLINE Reals general(int64_t row, Wrapping sums, int half) const {
    Reals scale = scales_[half];
    if (tile_.row_scales != nullptr) scale *= tile_.row_scales[row];
    if (tile_.row_zero_points != nullptr) {
      const int32_t* column_sums =
          tile_.spills.column_sums + this->first_column_ + half * V::kAccumulators;
      sums -= load<Wrapping>(column_sums) * static_cast<uint32_t>(tile_.row_zero_points[row]);
    }
    return clamp(convert<Reals>(this->as_signed(sums)) * scale + biases_[half],
                 splat<Reals>(tile_.epilogue.real_min), splat<Reals>(tile_.epilogue.real_max));
  }

  const Tile& tile_;
  const Reals scales_[2];
  const Reals biases_[2];
  const bool is_plain_;
  int32_t* const output_;
};

// It serves the epilogues that real networks spend little time in.
template <int kBytes>
class RareWriter : BlockWriter<kBytes> {
  using Wrapping = typename Int16Vectors<kBytes>::Wrapping;

 public:
  NPU_INLINE explicit RareWriter(const Tile& tile, int64_t block = 0)
      : BlockWriter<kBytes>(tile, block), tile_(tile) {}

  NPU_INLINE void write(int64_t row, Wrapping low, Wrapping high) const {
    this->packed_->write_rare(tile_, this->offsets_[row] + this->first_column_, this->columns_,
                              this->as_signed(low), this->as_signed(high));
  }

 private:
  const Tile& tile_;
};

template <int kBytes, EpilogueKind kEpilogue>
using RowWriter = std::conditional_t<gives_int8(kEpilogue), ByteWriter<kBytes, kEpilogue>,
                                     std::conditional_t<kEpilogue == EpilogueKind::kScaledToFloat,
                                                        RealWriter<kBytes>, RareWriter<kBytes>>>;

template <class Writer, class Sums, int kRows>
NPU_INLINE void write_block(const Writer& writer, int64_t first_row, const Sums (&sums)[kRows][2]) {
  if constexpr (requires { writer.write_rows(first_row, sums); }) {
    writer.write_rows(first_row, sums);
  } else {
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) writer.write(first_row + row, sums[row][0], sums[row][1]);
  }
}

// Calls body<kEpilogue>() with the kind of epilogue. kAccumulators stands for all the rare ones.
template <class Body>
NPU_INLINE void with_epilogue(EpilogueKind kind, const Body& body) {
  switch (kind) {
    case EpilogueKind::kInt8Rectified:
      return body.template operator()<EpilogueKind::kInt8Rectified>();
    case EpilogueKind::kInt8Signed:
      return body.template operator()<EpilogueKind::kInt8Signed>();
    case EpilogueKind::kInt8:
      return body.template operator()<EpilogueKind::kInt8>();
    case EpilogueKind::kInt8TiesToEven:
      return body.template operator()<EpilogueKind::kInt8TiesToEven>();
    case EpilogueKind::kScaledToFloat:
      return body.template operator()<EpilogueKind::kScaledToFloat>();
    default:
      return body.template operator()<EpilogueKind::kAccumulators>();
  }
}

// Returns the epilogue of a tile whose panel is one block.
template <int kBytes>
NPU_INLINE EpilogueKind epilogue_of(const Tile& tile) {
  return static_cast<const BlockConstants<kBytes>*>(tile.channels)->serving(tile.epilogue.kind);
}

}  // namespace npu::cpu::NPU_ISA
