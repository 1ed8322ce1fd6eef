#pragma once

#include "ir/op.h"

namespace npu::ir {

// Groups the equal slices along an axis. It gives three s64 vectors: where each group first
// appears, the group of each slice, and each group's size. NaNs equal each other, and sort last.
struct DistinctSlices {
  int64_t axis = 0;
  // Groups are in lexicographic order, rather than in order of first appearance.
  bool sorted = true;
};
extern const Op kDistinctSlices;

}  // namespace npu::ir
