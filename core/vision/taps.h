#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/microkernels/pixels.h"

namespace npu::vision {

// A stretch of one axis of a picture, in pixels, which need not be whole.
struct Extent {
  double start;
  double length;
};

// A bilinear resize along one axis, laid out as cpu::PixelFilter reads it. When it shrinks and
// antialiases, the triangle widens to cover every source sample.
struct Taps {
  // Makes `count` samples from `extent` of an axis that has `size`.
  Taps(int64_t size, Extent extent, int64_t count, bool is_antialiased);

  const int16_t* weights_of(int64_t index) const { return &weights[index * (taps + taps % 2)]; }

  int64_t taps = 1;
  std::vector<int32_t> starts;
  std::vector<int16_t> weights;
};

// The same with no antialiasing, and with the weights of OpenCV's INTER_LINEAR.
std::vector<cpu::TwoTaps> list_two_taps(int64_t size, Extent extent, int64_t count);

}  // namespace npu::vision
