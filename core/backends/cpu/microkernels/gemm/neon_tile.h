#pragma once

// What Arm's integer tile kernels share. A panel is a few blocks of 8 channels, and a row's
// accumulators are its vectors of 4 channels in their own order.

#include "backends/cpu/microkernels/gemm/neon_loop.h"
#include "backends/cpu/microkernels/gemm/row_writer.h"

namespace npu::cpu::NPU_ISA {

using Block = BlockConstants<16>;
using BlockAccumulators = Int16Vectors<16>::Wrapping;
inline constexpr int kBlockColumns = 8;

template <int kBlocks>
void pack_blocks(const ChannelConstants* channels, int64_t count, EpilogueKind kind, void* packed) {
  for (int64_t block = 0; block < kBlocks; ++block) {
    const int64_t first = min(block * kBlockColumns, count);
    Block::pack(channels + first, min<int64_t>(count - first, kBlockColumns), kind,
                static_cast<Block*>(packed) + block);
  }
}

NPU_INLINE BlockAccumulators bias_of(const Tile& tile, int vector) {
  return static_cast<const Block*>(tile.channels)[vector / 2].bias(vector % 2);
}

// Narrows a row to bytes, two blocks to a vector, and stores it. It works in s8, to which
// narrowing saturates, so a layer whose range is all of s8 needs no clamp.
class ByteStore {
 public:
  NPU_INLINE explicit ByteStore(const Epilogue& epilogue) {
    const int flip = epilogue.max + epilogue.zero_point > INT8_MAX ? 128 : 0;
    const int zero_point = epilogue.zero_point - flip;
    doubled_zero_point_ = static_cast<int16_t>(2 * zero_point);
    min_ = static_cast<int8_t>(epilogue.min + zero_point);
    max_ = static_cast<int8_t>(epilogue.max + zero_point);
    flip_ = static_cast<int8_t>(flip);
    clamps_ = flip != 0 || epilogue.max - epilogue.min != UINT8_MAX;
  }

  // It takes the results of Block::doubled, from block kFirst on.
  template <int kFirst = 0, int kRows, int kAllBlocks>
  NPU_INLINE void write(const Tile& tile, int64_t first_row,
                        const int16x8_t (&doubled)[kRows][kAllBlocks]) const {
    constexpr int kBlocks = kAllBlocks - kFirst > 1 ? 2 : 1;
    const int64_t columns = tile.columns - kFirst * kBlockColumns;
    if constexpr (kFirst + 2 < kAllBlocks) {
      if (columns > 2 * kBlockColumns) write<kFirst + 2>(tile, first_row, doubled);
    }
    const int16x8_t zero_point = vdupq_n_s16(doubled_zero_point_);
    int8x16_t bytes[kRows];
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      asm("sqrshrn %0.8b, %1.8h, #1"
          : "=w"(bytes[row])
          : "w"(vqaddq_s16(doubled[row][kFirst], zero_point)));
      if constexpr (kBlocks == 2) {
        asm("sqrshrn2 %0.16b, %1.8h, #1"
            : "+w"(bytes[row])
            : "w"(vqaddq_s16(doubled[row][kFirst + 1], zero_point)));
      }
    }
    if (clamps_) {
      NPU_UNROLL
      for (int8x16_t& row : bytes)
        row = vminq_s8(vmaxq_s8(row, vdupq_n_s8(min_)), vdupq_n_s8(max_)) ^ flip_;
    }
    auto* output = static_cast<int8_t*>(tile.output) + kFirst * kBlockColumns;
    const int32_t* offsets = tile.output_offsets + first_row;
    keep_in_register(offsets);
    if (__builtin_expect(columns >= kBlocks * kBlockColumns, 1)) {
      int64_t starts[kRows];
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) starts[row] = offsets[row];
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        kBlocks == 2 ? store(output + starts[row], bytes[row])
                     : store(output + starts[row], vget_low_s8(bytes[row]));
      }
      return;
    }
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) store_first(output + offsets[row], bytes[row], columns);
  }

 private:
  int16_t doubled_zero_point_;
  int8_t min_;
  int8_t max_;
  int8_t flip_;
  bool clamps_;
};

// The rare epilogues call a function for each row, which would cost the tile's loop its registers.
template <int kRows, int kVectors>
NPU_INLINE void write_rare_rows(const Tile& tile, int64_t first_row,
                                const BlockAccumulators (&accumulators)[kRows][kVectors]) {
  BlockAccumulators copies[kRows][kVectors];
  NPU_UNROLL
  for (int at = 0; at < kRows * kVectors; ++at) {
    BlockAccumulators sums = accumulators[at / kVectors][at % kVectors];
    keep_in_register(sums);
    copies[at / kVectors][at % kVectors] = sums;
  }
  for (int block = 0; block * kBlockColumns < tile.columns; ++block) {
    const RareWriter<16> writer(tile, block);
    for (int row = 0; row < kRows; ++row) {
      writer.write(first_row + row, copies[row][2 * block], copies[row][2 * block + 1]);
    }
  }
}

template <int kRows, int kVectors>
NPU_INLINE void write_rows(const Tile& tile, int64_t first_row, const ByteStore& byte_store,
                           const BlockAccumulators (&accumulators)[kRows][kVectors]) {
  constexpr int kBlocks = kVectors / 2;
  const EpilogueKind kind = tile.epilogue.kind;
  int16x8_t doubled[kRows][kBlocks];
  const auto requantize = [&]<EpilogueKind kEpilogue>() NPU_INLINE_LAMBDA {
    NPU_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      const Block* packed = static_cast<const Block*>(tile.channels) + block;
      // Else the constants would be held in registers that the tile's loop needs.
      asm volatile("" : "+r"(packed));
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        BlockAccumulators low = accumulators[row][2 * block];
        BlockAccumulators high = accumulators[row][2 * block + 1];
        keep_in_register(low);
        keep_in_register(high);
        doubled[row][block] = packed->doubled<kEpilogue>((int32x4_t)low, (int32x4_t)high);
      }
    }
  };
  if (kind == EpilogueKind::kInt8Signed) {
    requantize.template operator()<EpilogueKind::kInt8Signed>();
  } else if (kind == EpilogueKind::kInt8Rectified) {
    requantize.template operator()<EpilogueKind::kInt8Rectified>();
  } else if (kind == EpilogueKind::kInt8TiesToEven) {
    requantize.template operator()<EpilogueKind::kInt8TiesToEven>();
  } else if (kind == EpilogueKind::kInt8) {
    requantize.template operator()<EpilogueKind::kInt8>();
  } else if (kind == EpilogueKind::kScaledToFloat) {
    NPU_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      if (block > 0 && tile.columns <= block * kBlockColumns) break;
      const RealWriter<16> writer(tile, block);
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        writer.write(first_row + row, accumulators[row][2 * block],
                     accumulators[row][2 * block + 1]);
      }
    }
    return;
  } else {
    return write_rare_rows(tile, first_row, accumulators);
  }
  byte_store.write(tile, first_row, doubled);
}

// Computes rows [first, end) of a tile, kRows at a time. Kernel::start_of gives each of the
// Kernel::kStarts vectors that a block's sums start from, and Kernel::sum adds the products.
template <class Kernel, int kRows, int kBlocks>
[[gnu::noinline]] void integer_gemm_rows(const Tile& tile, int64_t first, int64_t end) {
  reads_any_memory();
  BlockAccumulators starts[Kernel::kStarts * kBlocks];
  NPU_UNROLL
  for (int vector = 0; vector < Kernel::kStarts * kBlocks; ++vector)
    starts[vector] = Kernel::start_of(tile, vector);
  const ByteStore byte_store(tile.epilogue);
  do {
    BlockAccumulators accumulators[kRows][2 * kBlocks];
    Kernel::sum(tile, first, starts, accumulators);
    write_rows(tile, first, byte_store, accumulators);
  } while (kRows > 2 && (first += kRows) < end);
}

template <class Kernel, int kRows, int kBlocks>
void integer_gemm(const Tile& tile) {
  if (tile.rows == 1) return integer_gemm_rows<Kernel, 1, kBlocks>(tile, 0, 1);
  const int64_t whole = kRows > 2 ? tile.rows / kRows * kRows : 0;
  if (whole > 0) integer_gemm_rows<Kernel, kRows, kBlocks>(tile, 0, whole);
  in_row_groups<(kRows > 2 ? 4 : 2)>(tile.rows - whole, [&]<int kCount>(int64_t row) {
    integer_gemm_rows<Kernel, kCount, kBlocks>(tile, whole + row, whole + row + kCount);
  });
}

// The sums of a kernel whose steps are those of neon_loop.h.
template <class Product, int kRows, int kVectors>
NPU_INLINE void sum_by_steps(const Tile& tile, int64_t first_row, const BlockAccumulators* starts,
                             BlockAccumulators (&accumulators)[kRows][kVectors]) {
  load_starts(starts, accumulators);
  add_runs<Product>(tile, first_row, accumulators, [](int) {});
}

}  // namespace npu::cpu::NPU_ISA
