#pragma once

// What classical models need beyond products and elementwise operators.

#include "ir/op.h"
#include "ir/ops/indexing.h"

namespace npu::ir {

// Decision trees. It takes x [rows, features], in f32 or f64, and these constants:
// - roots, s32 [trees];
// - branches, s32 [n, 4]: a feature, whether NaN passes, and the child for passing and for failing;
// - ranges, f64 [n, 2]: the least and the most value that pass;
// - starts, s32 [leaves + 1]: where each leaf's votes begin;
// - the targets, s32, and the weights, f64, of the votes.
//
// A child or a root is a later branch, or the complement of a leaf's number. The result is [rows,
// targets]: the weights of the leaves reached, combined in the trees' order, or 0 if there is none.
struct Forest {
  enum Input { kFeatures, kRoots, kBranches, kRanges, kStarts, kTargets, kWeights, kInputs };

  int64_t targets = 1;
  // It is kAdd, kMaximum or kMinimum.
  Combine combine = Combine::kAdd;
};
NPU_FIELDS(Forest, targets, combine)
extern const Op kForest;

// Takes f32 [rows, classes, classes], in which [i, j] is the chance of class i when it is i or j,
// and gives each class's chance [rows, classes]. This is the second method of Wu, Lin and Weng
// (2004), stopped where libsvm stops it, so that the result is the one that the model was tested
// with.
extern const Op kCouplePairs;

}  // namespace npu::ir
