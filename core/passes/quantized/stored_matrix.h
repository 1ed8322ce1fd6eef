#pragma once

#include <optional>

#include "ir/ops/compressed.h"
#include "passes/passes.h"

namespace npu::passes {

// The constant that an f32 matrix of weights is widened or transposed from.
struct StoredMatrix {
  ValueId elements;
  // Its first axis is the depth, where ir::Compressed wants the last.
  bool is_transposed;
  int64_t depth;
  int64_t block;
  ValueId scales = ir::kAbsent;
  ValueId zero_points = ir::kAbsent;
  // The scales and the zero points have their blocks on the first axis.
  bool are_blocks_transposed = false;
};

// `depth_axis` is the matrix's own axis along which blocks must lie.
std::optional<StoredMatrix> find_stored_matrix(const Editor& editor, ValueId matrix,
                                               int depth_axis);

// Returns the last three inputs of an ir::Compressed operator.
ValueIds compressed_operands(Editor& editor, const StoredMatrix& matrix, const ir::Source& source);

}  // namespace npu::passes
