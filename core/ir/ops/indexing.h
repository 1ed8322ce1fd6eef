#pragma once

// Operators that go where their data says. An index outside its axis is an invalid input.
// Where an operator `wraps_negative`, such an index counts from the end.

#include "ir/op.h"

namespace npu::ir {

// (x, indices). The indices take the place of `axis`; their first axes pair up with those of x.
struct Gather {
  int64_t axis = 0;
  int64_t batch_axes = 0;
  bool wraps_negative = false;

  // Checked, and counted from the front.
  Gather resolved(const Shape& input, const Shape& indices) const;
};
NPU_FIELDS(Gather, axis, batch_axes, wraps_negative)
extern const Op kGather;

// (x, places [..., n]). Each place has an index for the first n axes of x, after any
// batch axes, which the two share.
struct GatherPlaces {
  int64_t batch_axes = 0;
  bool wraps_negative = false;
};
NPU_FIELDS(GatherPlaces, batch_axes, wraps_negative)
// Its attributes may be left out.
extern const Op kGatherPlaces;

// (x, places [..., n], updates): x with the updates combined into it, in order. They have the shape
// that kGatherPlaces would give, or are one scalar.
enum class Combine { kReplace, kAdd, kMultiply, kMaximum, kMinimum };
struct Scatter {
  Combine combine = Combine::kReplace;
  // An update with a negative index is dropped.
  bool skips_negative = false;
  bool wraps_negative = false;
};
NPU_LAST_ENUMERATOR(Combine::kMinimum)
NPU_FIELDS(Scatter, combine, skips_negative, wraps_negative)
extern const Op kScatter;

// Indices of the rank of x. Each names the element at its own place, but for where that is along
// `axis`. They wrap if negative.
struct AlongAxis {
  int64_t axis = 0;
  Combine combine = Combine::kReplace;
};
NPU_FIELDS(AlongAxis, axis, combine)
// (x, indices).
extern const Op kGatherElements;
// (x, indices, updates of the indices' shape).
extern const Op kScatterElements;

// (x, update, start). The start is moved as far as it takes for the update to fit.
extern const Op kUpdateSlice;

// (x, a length for each sample): reverses that many cells at the start of each sample's sequence.
struct ReverseSequence {
  int64_t sequence_axis = 1;
  int64_t batch_axis = 0;
};
NPU_FIELDS(ReverseSequence, sequence_axis, batch_axis)
extern const Op kReverseSequence;

// (indices, depth, on, off). An index outside the depth turns nothing on.
struct OneHot {
  int64_t axis = -1;
};
NPU_FIELDS(OneHot, axis)
extern const Op kOneHot;

// The places of the elements that are not zero, as s64 [count, rank].
extern const Op kNonZero;

}  // namespace npu::ir
