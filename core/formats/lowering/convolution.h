#pragma once

// Convolutions in 1 to 3 dimensions, onto the IR's of two. Inputs and results are channel-last.

#include <vector>

#include "formats/lowering/emitter.h"
#include "ir/ops/linear.h"

namespace npu::lowering {

struct Convolution {
  Id input;
  Id weights;
  Id bias = ir::kAbsent;
  // Its window is filled in from the slides.
  ir::Linear linear;
  // The type and quantization of the result.
  ir::Value declared;
};

// `unsupported` unless the size is fixed.
int64_t kernel_size(const Emitter& emit, Id weights, int axis);

// The weights are [out, space..., in / groups].
Id slide_over(Emitter& emit, const ir::Op& op, Convolution convolution,
              const std::vector<ir::Slide>& slides);

// For these two the weights are [in, out / groups, space...].
Id slide_transposed(Emitter& emit, Convolution convolution, const std::vector<ir::Slide>& slides);
// The slides have no padding. The result is cropped about its middle, or lengthened, to the sizes
// of space in an s64 vector.
Id slide_transposed_to(Emitter& emit, Convolution convolution, const std::vector<ir::Slide>& slides,
                       Id sizes, bool odd_cell_last);

}  // namespace npu::lowering
