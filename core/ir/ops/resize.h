#pragma once

#include "ir/op.h"

namespace npu::ir {

// For the operators that take an image of [batch, rows, columns, channels] and its new (rows,
// columns). They work on stored values, so the output takes the input's quantization.
struct Resize {
  // The first and last cells of the input and the output coincide.
  bool align_corners = false;
  // A cell's value lies at its centre, instead of at its leading edge.
  bool half_pixel_centers = false;
};

extern const Op kResizeBilinear;
extern const Op kResizeNearest;

}  // namespace npu::ir
