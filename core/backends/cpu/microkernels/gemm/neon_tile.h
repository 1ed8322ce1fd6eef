#pragma once

// What Arm's integer tile kernels share. A panel is a few blocks of 8 channels, and a row's
// sums are its vectors of 4 channels in their own order.

#include "backends/cpu/microkernels/gemm/requantize.h"

namespace npu::cpu::NPU_ISA {

using Block = BlockConstants<16>;
using BlockSums = WordVectors<16>::Wrapping;
inline constexpr int kBlockColumns = 8;

template <int kBlocks>
void pack_blocks(const Channel* channels, int64_t count, Finish finish, void* packed) {
  for (int64_t block = 0; block < kBlocks; ++block) {
    const int64_t first = min(block * kBlockColumns, count);
    Block::pack(channels + first, min<int64_t>(count - first, kBlockColumns), finish,
                static_cast<Block*>(packed) + block);
  }
}

NPU_INLINE BlockSums bias_of(const Tile& tile, int vector) {
  return static_cast<const Block*>(tile.channels)[vector / 2].bias(vector % 2);
}

template <int kRows, int kVectors>
NPU_INLINE void write_rows(const Tile& tile, int64_t first_row,
                           const BlockSums (&sums)[kRows][kVectors]) {
  with_finish(tile.epilogue, [&]<Finish kFinish>() NPU_INLINE_LAMBDA {
    if constexpr (kFinish == Finish::kSums) {
      // These call a function for each row, which would cost the loop above its registers.
      BlockSums copies[kRows][kVectors];
      NPU_UNROLL
      for (int at = 0; at < kRows * kVectors; ++at) {
        copies[at / kVectors][at % kVectors] = sums[at / kVectors][at % kVectors];
      }
      for (int block = 0; block * kBlockColumns < tile.columns; ++block) {
        const RowWriter<16, kFinish> writer(tile, block);
        for (int row = 0; row < kRows; ++row) {
          writer.write(first_row + row, copies[row][2 * block], copies[row][2 * block + 1]);
        }
      }
    } else {
      NPU_UNROLL
      for (int block = 0; block < kVectors / 2; ++block) {
        if (block > 0 && tile.columns <= block * kBlockColumns) break;
        const RowWriter<16, kFinish> writer(tile, block);
        NPU_UNROLL
        for (int row = 0; row < kRows; ++row) {
          writer.write(first_row + row, sums[row][2 * block], sums[row][2 * block + 1]);
        }
      }
    }
  });
}

}  // namespace npu::cpu::NPU_ISA
