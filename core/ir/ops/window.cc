#include "ir/ops/window.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "ir/shape.h"

namespace npu::ir {
namespace {

void require_in_range(const char* what, int64_t value, int64_t least) {
  require(value >= least && value <= limits::kWindow, "its ", what, " is ", value, ", not between ",
          least, " and ", limits::kWindow);
}

}  // namespace

Sweep sweep(const Slide& slide, int64_t input, int64_t kernel) {
  require_in_range("stride", slide.stride, 1);
  require_in_range("dilation", slide.dilation, 1);
  require_in_range("padding", slide.pad_before, 0);
  require_in_range("padding", slide.pad_after, 0);
  require_in_range("output padding", slide.extra_output, 0);
  if (kernel != kDynamic) require_in_range("window size", kernel, 1);

  Sweep result{input, kDynamic, kernel, slide.stride, slide.dilation, slide.pad_before};
  if (input == kDynamic || kernel == kDynamic) return result;
  if (slide.same_padding) {
    result.output = ceil_div(input, slide.stride);
    const int64_t padding = std::max<int64_t>(result.span(result.output) - input, 0);
    result.pad_before = (padding + (slide.odd_cell_first ? 1 : 0)) / 2;
  } else {
    const int64_t padded = input + slide.pad_before + slide.pad_after;
    require(padded >= result.span(1), "its window spans ", result.span(1),
            " cells, and the input has only ", padded);
    result.output = (padded - result.span(1)) / slide.stride + 1;
  }
  return result;
}

}  // namespace npu::ir
