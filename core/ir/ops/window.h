#pragma once

#include <cstdint>

#include "ir/fields.h"

namespace npu::ir {

// How a window slides along one axis of an image.
struct Slide {
  int64_t stride = 1;
  int64_t dilation = 1;
  // Pad so that the output has ceil(input / stride) cells, an odd padding cell going at the end.
  bool same_padding = false;
  // These apply without same_padding.
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  // With same_padding, the odd cell goes at the start instead.
  bool odd_cell_first = false;
  // A transposed convolution's output is longer by this many cells at its end.
  int64_t extra_output = 0;
};
NPU_FIELDS(Slide, stride, dilation, same_padding, pad_before, pad_after, odd_cell_first,
           extra_output)

struct Window {
  Slide rows;
  Slide columns;
};
NPU_FIELDS(Window, rows, columns)

// A slide over an input of known size.
struct Sweep {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;

  // The input cell under `tap` when the window is at `position`. It may lie in the padding.
  int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad_before;
  }
  bool is_inside(int64_t cell) const { return cell >= 0 && cell < input; }
  // Returns how many input cells `positions` neighbouring windows reach across.
  int64_t span(int64_t positions) const {
    return (positions - 1) * stride + (kernel - 1) * dilation + 1;
  }
};

// Checks the slide. The output is dynamic if the input or the kernel is.
Sweep sweep(const Slide& slide, int64_t input, int64_t kernel);

}  // namespace npu::ir
