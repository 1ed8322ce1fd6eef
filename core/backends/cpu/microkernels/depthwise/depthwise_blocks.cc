#include "backends/cpu/microkernels/gemm/tile_rows.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/simd.h"
#include "backends/cpu/microkernels/simd/stepping.h"

namespace npu::cpu::NPU_ISA {
namespace {

template <int kTaps, int kStride, int kRows, int kColumns>
struct DepthwiseBlock {
  static constexpr int kDown = (kRows - 1) * kStride + kTaps;
  static constexpr int kAcross = (kColumns - 1) * kStride + kTaps;
  static_assert(kDown * kAcross <= kMostBlockCells);
  using Accumulators = F32[kRows][kColumns];

  // Adds one cell to each sum whose window holds it.
  NPU_INLINE static void spread(F32 value, int down, int across, const F32 (&taps)[kTaps][kTaps],
                                Accumulators& accumulators) {
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      NPU_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        const int y = down - row * kStride;
        const int x = across - column * kStride;
        if (y >= 0 && y < kTaps && x >= 0 && x < kTaps) {
          accumulators[row][column] = multiply_add(value, taps[y][x], accumulators[row][column]);
          keep_in_register(accumulators[row][column]);
        }
      }
    }
  }

  NPU_INLINE static void sum(const DepthwiseBlocks& blocks, int64_t at, int64_t channel,
                             Accumulators& accumulators) {
    const F32 bias = blocks.bias == nullptr ? F32{} : load<F32>(blocks.bias + channel);
    NPU_UNROLL
    for (auto& row : accumulators) {
      NPU_UNROLL
      for (F32& each : row) each = bias;
    }
    const float* weights = blocks.weights + channel;
    F32 taps[kTaps][kTaps];
    NPU_UNROLL
    for (int down = 0; down < kDown; ++down) {
      if (down < kTaps) {
        NPU_UNROLL
        for (F32& tap : taps[down]) tap = load<F32>(take_and_step(weights, blocks.channels));
      }
      NPU_UNROLL
      for (int across = 0; across < kAcross; ++across) {
        F32 value = load<F32>(blocks.cells[down * kAcross + across] + at);
        keep_in_register(value);
        spread(value, down, across, taps, accumulators);
      }
    }
  }

  NPU_INLINE static void write(const DepthwiseBlocks& blocks, const Accumulators& accumulators,
                               float* output) {
    const F32 low = splat<F32>(blocks.min);
    const F32 high = splat<F32>(blocks.max);
    const int64_t columns = blocks.columns;
    const int64_t pixel_stride = blocks.pixel_stride;
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (row >= blocks.rows) break;
      float* to = output + row * blocks.row_stride;
      NPU_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        if (column >= columns) break;
        store(take_and_step(to, pixel_stride), clamp(accumulators[row][column], low, high));
      }
    }
  }

  static void run(const DepthwiseBlocks& blocks) {
    for (int64_t block = 0; block < blocks.count; ++block) {
      float* output = blocks.output + block * kColumns * blocks.pixel_stride;
      for (int64_t next = 0; next < blocks.channels; next += kLanes) {
        // The last vector overlaps its neighbour, rather than being masked.
        const int64_t channel = min(next, blocks.channels - kLanes);
        Accumulators accumulators;
        sum(blocks, block * blocks.input_step + channel, channel, accumulators);
        write(blocks, accumulators, output + channel);
      }
    }
  }

  static constexpr DepthwiseBlockMicrokernel kRow{kTaps, kStride, kRows, kColumns, run};
};

}  // namespace

constinit const DepthwiseBlockMicrokernels depthwise_blocks_family{
    kLanes,
    {DepthwiseBlock<3, 1, kRegisters / 8, 4>::kRow, DepthwiseBlock<3, 2, 2, 4>::kRow,
     DepthwiseBlock<5, 1, 1, 8>::kRow, DepthwiseBlock<5, 2, 1, 8>::kRow,
     DepthwiseBlock<7, 1, 1, 8>::kRow}};

}  // namespace npu::cpu::NPU_ISA
