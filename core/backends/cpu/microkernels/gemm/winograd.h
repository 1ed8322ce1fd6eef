#pragma once

// The three transforms of Winograd's F(m x m, 3 x 3). A patch of m + 2 by m + 2 input pixels and a
// 3 by 3 filter each become (m + 2)^2 *terms*. Their products, term by term and summed over the
// input channels, become m by m output pixels.

#include <cstdint>

namespace npu::cpu {

struct WinogradInput {
  const float* image;
  // Of the patch's top left pixel, which may lie outside the image. So may any other, and is zero.
  int64_t row;
  int64_t column;
  int64_t image_rows;
  int64_t image_columns;
  int64_t channels;
  // Each term's channels are written in whole vectors, and the last is filled with zeros.
  float* terms;
  int64_t term_stride;
};

struct WinogradOutput {
  // Read in whole vectors, as the bias is.
  const float* terms;
  int64_t term_stride;
  const float* bias;
  // If not null, it is laid out as the output is, and added before the clamp.
  const float* addend;
  float* output;
  int64_t row_stride;
  int64_t pixel_stride;
  // Only so much of the result is written.
  int64_t rows;
  int64_t columns;
  int64_t channels;
  float min;
  float max;
};

struct WinogradMicrokernel {
  const char* name;
  // The m above.
  int side;
  // Turns 9 blocks of `count` weights, one for each tap, into such a block for each term. The count
  // is a multiple of the lanes.
  void (*transform_weights)(const float* taps, int64_t count, float* terms);
  void (*transform_input)(const WinogradInput& patch);
  void (*transform_output)(const WinogradOutput& patch);
};

struct WinogradMicrokernels {
  int lanes;
  const WinogradMicrokernel* begin;
  const WinogradMicrokernel* end;
  // For each pixel, the largest |input * importance| among its channels, or NaN if one is.
  void (*measure_pixels)(const float* input, int64_t pixels, int64_t channels,
                         const float* importance, float* magnitudes);
};

}  // namespace npu::cpu
