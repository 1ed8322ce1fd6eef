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
};

// A block whose magnitudes are all below this, which has no finite inverse, becomes zeros.
inline constexpr float kLeastBlockMagnitude = 0x1p-120F;

struct InputBlock {
  float scale;
  // It makes up for the weights' zero point. If each block has its own, it is multiplied by that.
  int32_t correction;
};

struct BlockTile {
  const void* panel;
  // Quantized rows lie one after another in both of these.
  const int8_t* input;
  const InputBlock* input_blocks;
  int64_t rows;
  float* output;
  int64_t output_stride;
  int64_t columns;
};

// These give the same bytes on every instruction set, and the same for one row as for many.
struct BlockLinearMicrokernels {
  int columns;
  // It orders each group of the row as the weights come out of their words.
  void (*quantize)(const BlockLayout& layout, const float* row, int8_t* to, InputBlock* blocks);
  // For many rows, it first unpacks the panel into scratch memory, with a byte for each weight.
  void (*gemm)(const BlockLayout& layout, const BlockTile& tile, void* scratch);
};

}  // namespace npu::cpu
