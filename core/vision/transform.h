#pragma once

#include <cstdint>

namespace npu::vision {

// On one axis, a place in the picture is at `place * scale + offset` in the tensor.
struct AxisTransform {
  int64_t picture;
  int64_t tensor;
  double scale;
  double offset;
};

struct Transform {
  AxisTransform x;
  AxisTransform y;
};

}  // namespace npu::vision
