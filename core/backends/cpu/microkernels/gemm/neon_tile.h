#pragma once

// What Arm's integer tile kernels share. A panel is a few blocks of 8 channels, and a row's
// accumulators are its vectors of 4 channels in their own order.

#include "backends/cpu/microkernels/gemm/requantize.h"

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

template <int kRows, int kVectors>
NPU_INLINE void write_rows(const Tile& tile, int64_t first_row,
                           const BlockAccumulators (&accumulators)[kRows][kVectors]) {
  with_epilogue(tile.epilogue, [&]<EpilogueKind kEpilogue>() NPU_INLINE_LAMBDA {
    if constexpr (kEpilogue == EpilogueKind::kAccumulators) {
      // These call a function for each row, which would cost the loop above its registers.
      BlockAccumulators copies[kRows][kVectors];
      NPU_UNROLL
      for (int at = 0; at < kRows * kVectors; ++at) {
        copies[at / kVectors][at % kVectors] = accumulators[at / kVectors][at % kVectors];
      }
      for (int block = 0; block * kBlockColumns < tile.columns; ++block) {
        const RowWriter<16, kEpilogue> writer(tile, block);
        for (int row = 0; row < kRows; ++row) {
          writer.write(first_row + row, copies[row][2 * block], copies[row][2 * block + 1]);
        }
      }
    } else {
      NPU_UNROLL
      for (int block = 0; block < kVectors / 2; ++block) {
        if (block > 0 && tile.columns <= block * kBlockColumns) break;
        const RowWriter<16, kEpilogue> writer(tile, block);
        NPU_UNROLL
        for (int row = 0; row < kRows; ++row) {
          writer.write(first_row + row, accumulators[row][2 * block],
                       accumulators[row][2 * block + 1]);
        }
      }
    }
  });
}

}  // namespace npu::cpu::NPU_ISA
