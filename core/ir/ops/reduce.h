#pragma once

// Operators that combine or compare the elements along axes. A negative axis counts from the end.

#include <cstdint>

#include "ir/op.h"

namespace npu::ir {

// For the five operators that take (input, axes). Axes may repeat; with none, nothing is combined.
struct Reduce {
  // Reduced axes stay, with a size of 1.
  bool keep_dimensions = false;
};
extern const Op kMean;
extern const Op kReduceSum;
extern const Op kReduceProduct;
// A NaN among the elements gives NaN. On predicates they are "any" and "all".
extern const Op kReduceMax;
extern const Op kReduceMin;

// A bit for each axis that one of those reduces. The axes must be known.
uint32_t reduced_axes(const Operands& operands);

// (input, axis), with no attributes. The axis is dropped, and the lowest index wins a tie.
// They give s32, or s64 if so declared.
extern const Op kArgMax;
extern const Op kArgMin;

// (input, axis).
struct CumulativeSum {
  // An element is left out of its own sum.
  bool exclusive = false;
  bool reverse = false;
  // A running product instead.
  bool multiplies = false;
};
extern const Op kCumulativeSum;

// For shape rules: a scalar, or a tensor of one element.
void requires_one_number(const Value& value, std::string_view role);

// The axis of an operator that takes (input, axis), counted from the front. It must be known.
int single_axis(const Operands& operands);

// (input, k) gives the k largest along the last axis, in falling order, and their indices: s32, or
// s16 or s64 if so declared. The lowest index wins a tie, and NaN ranks above every number.
struct TopK {
  // The k least instead, in rising order.
  bool smallest = false;
};
// Its attributes may be left out.
extern const Op kTopK;

}  // namespace npu::ir
