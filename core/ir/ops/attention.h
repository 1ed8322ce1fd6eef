#pragma once

#include <vector>

#include "ir/op.h"

namespace npu::ir {

// (queries [..., m, d], keys [..., n, d], values [..., n, e], optional mask [..., m, n]), in f32:
// softmax(queries * keys' * scale + mask) * values. The leading axes and the mask broadcast.
struct Attention {
  float scale;
  // The operands have those shapes once transposed by these, and so is the result [..., m, e]. Its
  // last axis stays last.
  std::vector<int64_t> query_axes;
  std::vector<int64_t> key_axes;
  std::vector<int64_t> value_axes;
  std::vector<int64_t> output_axes;
  // A row of weights that are NaN, as when all of it is masked, counts as zeros.
  bool clears_nans;
};
NPU_FIELDS(Attention, scale, query_axes, key_axes, value_axes, output_axes, clears_nans)
extern const Op kAttention;

// The shapes of a kAttention after its transposes.
struct AttentionShapes {
  explicit AttentionShapes(const Operands& operands);

  Shape queries;
  Shape keys;
  Shape values;
  Shape result;
};

// Axis i of the result is axis axes[i] of the shape.
Shape permuted(const Shape& shape, std::span<const int64_t> axes);

}  // namespace npu::ir
