#pragma once

// Microkernels that combine the cells of a window, channel by channel. Pools use them, and so do
// reductions over any axes but the last.

#include <cstdint>

namespace npu::cpu {

// Windows of one size, side by side. None is empty.
struct Windows {
  int64_t count = 1;
  // It leads from one window's first cell to the next window's.
  int64_t step = 0;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_stride = 0;
  // Neighbouring cells are so far apart, and so are the results of neighbouring windows.
  int64_t cell_stride = 0;
  int64_t channels = 0;
};

// 8-bit microkernels work on unsigned bytes, and flip the top bit of signed ones to get them.
inline constexpr uint8_t kSignFlip = 0x80;

struct PoolBounds {
  // Multiplies a sum before it is clamped. For average_8 it is one over the count of cells.
  double scale = 1;
  // These two clamp an f32 result.
  float min = 0;
  float max = 0;
  // These three are for 8-bit results. The bounds apply to the flipped bytes.
  uint8_t flip = 0;
  uint8_t min_byte = 0;
  uint8_t max_byte = 0;
};

// Up to this many cells, float arithmetic divides an 8-bit sum exactly.
inline constexpr int64_t kMostAveragedCells = 8192;

struct PoolMicrokernels {
  using Pool = void (*)(const Windows&, const PoolBounds&, const void* input, void* output);

  // A NaN in the window gives NaN.
  Pool max_f32;
  Pool min_f32;
  // Adds the cells in order and in doubles, so that the mean of equal values is that value.
  Pool sum_f32;
  Pool max_8;
  Pool average_8;
  // Gives the s32 sums of the flipped bytes.
  Pool sum_8;
};

}  // namespace npu::cpu
