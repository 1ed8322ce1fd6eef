#pragma once

#include "ir/op.h"

namespace npu::ir {

// Groups the equal slices along an axis. It gives three s64 vectors: where each group first
// appears, the group of each slice, and each group's size. NaNs equal each other, and sort last.
// The second vector is s32 if so declared.
struct Unique {
  int64_t axis = 0;
  // Groups are in lexicographic order, rather than in order of first appearance.
  bool sorted = true;
  // The input must be a vector, as in TFLite.
  bool takes_vector = false;
};
NPU_FIELDS(Unique, axis, sorted, takes_vector)
extern const Op kUnique;

}  // namespace npu::ir
