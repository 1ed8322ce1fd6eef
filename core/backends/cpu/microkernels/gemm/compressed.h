#pragma once

// Products of floats with weights that stay as narrow as the file has them. A row of weights gives
// one column of the result, and is cut into blocks that each have a scale and a zero point.

#include <cstdint>

namespace npu::cpu {

enum class WeightFormat : uint8_t { k2Bits, k4Bits, k8Bits, kF16, kBF16, kF32 };

// The depth of every block is a multiple of this.
inline constexpr int kGroupDepth = 16;

// Weights where they lie. Narrow integers are packed with the first one lowest.
struct CompressedRows {
  WeightFormat format;
  const uint8_t* data;
  int64_t row_bytes;
  int64_t blocks;
  int64_t block_depth;
  // Signed integers become unsigned when their top bit, which is this one, is flipped.
  uint8_t sign_bit;
  // Each has an entry for every block of every row if its step is 1, and a single one if it is 0.
  const float* scales;
  int64_t scale_step;
  const uint8_t* zero_points;
  int64_t zero_point_step;
};

struct CompressedMicrokernels {
  // Gives the real values of part of a row. The bounds are multiples of kGroupDepth.
  void (*widen)(const CompressedRows& weights, int64_t row, int64_t first, int64_t end, float* to);
  // Multiplies rows [first, end) by one vector, in the same order on every instruction set.
  void (*dot)(const CompressedRows& weights, int64_t first, int64_t end, const float* vector,
              float* products);
};

// The rest is for inputs that are quantized to 8 bits, a block at a time.
//
// A panel has `columns` rows of weights. Each of its blocks has their scales, then their zero
// points if those differ, and then the unsigned integers, 32 bits of each row in turn.
struct BlockLayout {
  int bits;
  int64_t blocks;
  int64_t block_depth;
  bool has_zero_points;
  // It is that of all the blocks, if they have none of their own.
  int32_t zero_point;
  // The quantized input lies in strips of so many rows: 1, or the kernels' `strip_rows`.
  int strip_rows = 1;
};

// A block whose magnitudes are all below this, which has no finite inverse, becomes zeros.
inline constexpr float kLeastBlockMagnitude = 0x1p-120F;

// A block of a quantized row takes at most so many bytes, beside one for each element.
inline constexpr int kInputHeaderBytes = 16;

struct BlockTile {
  const void* panel;
  // It has room for whole strips, and the first row starts one.
  const void* input;
  int64_t first_row;
  int64_t rows;
  float* output;
  int64_t output_stride;
  int64_t columns;
};

// These give the same bytes on every instruction set, and the same for one row as for many.
struct BlockLinearMicrokernels {
  int columns;
  int strip_rows;
  // Puts a row in its place among all the rows at `input`.
  void (*quantize)(const BlockLayout& layout, const float* row, int64_t index, void* input);
  // For many rows, it first unpacks the panel into scratch memory, of two bytes for each weight.
  void (*gemm)(const BlockLayout& layout, const BlockTile& tile, void* scratch);
};

}  // namespace npu::cpu
