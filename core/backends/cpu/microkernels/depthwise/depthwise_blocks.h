#pragma once

// f32 depthwise convolutions with the commonest windows, a block of output pixels at a time. Each
// input is loaded once for all the windows of the block that hold it.

#include <cstdint>

namespace npu::cpu {

inline constexpr int kMostBlockCells = 100;

// Blocks that lie side by side.
struct DepthwiseBlocks {
  // The input pixels under the first block, row by row. Those of the padding point at zeros.
  const float* cells[kMostBlockCells];
  int64_t count;
  // Every cell's pointer moves on by so much from one block to the next.
  int64_t input_step;
  const float* weights;
  // May be null.
  const float* bias;
  // There are at least enough channels to fill a vector.
  int64_t channels;
  float* output;
  int64_t row_stride;
  int64_t pixel_stride;
  // Only so many rows and columns of each block are written.
  int64_t rows;
  int64_t columns;
  float min;
  float max;
};

struct DepthwiseBlockMicrokernel {
  // The taps and the stride are the same down and across.
  int taps;
  int stride;
  // A block has so many rows and columns.
  int rows;
  int columns;
  void (*run)(const DepthwiseBlocks& blocks);
};

struct DepthwiseBlockMicrokernels {
  int lanes;
  DepthwiseBlockMicrokernel windows[5];
};

}  // namespace npu::cpu
