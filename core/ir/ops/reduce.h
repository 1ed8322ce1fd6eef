#pragma once

// Operators that combine or compare the elements along axes. A negative axis counts from the end.

#include <cstdint>

#include "ir/op.h"

namespace npu::ir {

// A NaN among the elements makes the maximum and the minimum NaN. On predicates, those two are
// "any" and "all".
enum class ReduceFunction { kMean, kSum, kProduct, kMax, kMin };

// (input, axes). Axes may repeat; with none, nothing is combined.
struct Reduce {
  ReduceFunction function;
  // Reduced axes stay, with a size of 1.
  bool keep_dimensions = false;
};
NPU_LAST_ENUMERATOR(ReduceFunction::kMin)
NPU_FIELDS(Reduce, function, keep_dimensions)
extern const Op kReduce;

// A bit for each axis that a kReduce combines. The axes must be known.
uint32_t reduced_axes(const Operands& operands);

// (input, axis) gives the index of the largest element. The axis is dropped, and the lowest index
// wins a tie. It gives s32, or s64 if so declared.
struct ArgReduce {
  // It finds the least element instead.
  bool smallest = false;
};
NPU_FIELDS(ArgReduce, smallest)
extern const Op kArgReduce;

// (input, axis).
struct CumulativeSum {
  // An element is left out of its own sum.
  bool exclusive = false;
  bool reverse = false;
  // A running product instead.
  bool multiplies = false;
};
NPU_FIELDS(CumulativeSum, exclusive, reverse, multiplies)
extern const Op kCumulativeSum;

// (input, axis) combines the cells of each window that fits along the axis, in order. It is for
// floats and plain integers, which wrap round. kPool is the operator for images.
struct WindowReduce {
  // Any but the mean.
  ReduceFunction function;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
};
NPU_FIELDS(WindowReduce, function, size, stride, dilation)
extern const Op kWindowReduce;

// (windows, size) adds each cell of each window to the place that a Slide over an axis of that size
// would take it from. The windows are floats or u64, as [outer, taps, middle, windows, inner], and
// the result is [outer, middle, size, inner].
extern const Op kFoldWindows;

// A shape rule calls it to ask for a scalar, or a tensor of one element.
void requires_one_number(const Value& value, std::string_view role);

// The axis of an operator that takes (input, axis), counted from the front. It must be known.
int single_axis(const Operands& operands);

// (input, k) gives the k largest along the last axis, in falling order, and their indices: s32, or
// s16 or s64 if so declared. The lowest index wins a tie, and NaN ranks above every number.
struct TopK {
  // The k least instead, in rising order.
  bool smallest = false;
};
NPU_FIELDS(TopK, smallest)
// Its attributes may be left out.
extern const Op kTopK;

}  // namespace npu::ir
