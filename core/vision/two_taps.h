#pragma once

// A bilinear resize from the four nearest pixels, with the rounding of OpenCV's INTER_LINEAR. Most
// detectors are trained and judged on its bytes, and one level's difference can move the keypoints
// of an 8-bit model by several percent.

#include <cstdint>
#include <span>
#include <vector>

#include "vision/taps.h"

namespace npu::vision {

// The two samples around a place on one axis. They are the same sample at the picture's edge.
struct TwoTaps {
  static constexpr int kWhole = 2048;

  int32_t nearer;
  int32_t farther;
  // The weight of the farther, out of kWhole.
  int16_t share;
};

// For `count` samples from `extent` of an axis that has `size`.
std::vector<TwoTaps> list_two_taps(int64_t size, Extent extent, int64_t count);

// Makes columns of cpu::kPixelRun bytes, each from two columns in each of two transposed bands.
struct CornerBlend {
  // The bands of the nearer rows and of the farther ones.
  const uint8_t* nearer;
  const uint8_t* farther;
  // Where column 0 starts in a band. It may lie before it, if that column is not read.
  int64_t origin;
  int64_t source_stride;
  uint8_t* target;
  int64_t target_stride;
  std::span<const TwoTaps> across;
  // One for each row of the band that is to be kept.
  std::span<const TwoTaps> down;
};

void blend_corners(const CornerBlend& blend);

}  // namespace npu::vision
