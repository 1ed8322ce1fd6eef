#pragma once

#include <vector>

#include "ir/op.h"

namespace npu::ir {

// (x [..., d], cosines, sines), in f32: a rotary embedding, which turns pairs of the first `turned`
// elements of each row. The tables broadcast, but for their last axis.
struct Rotate {
  // It is 0 for the whole row.
  int64_t turned = 0;
  // A pair is two neighbours, and not one element from each half.
  bool is_interleaved = false;
  // The tables have an entry for each element and not for each pair, or one for all.
  bool has_full_tables = false;
};
NPU_FIELDS(Rotate, turned, is_interleaved, has_full_tables)
extern const Op kRotate;

// (queries [..., m, d], keys [..., n, d], values [..., n, e], optional mask [..., m, n], optional
// starts, optional cosines and sines), in f32: softmax(queries * keys' * scale + mask) * values.
// The leading axes and the mask broadcast.
//
// With starts it is causal. They have an s32 for each index of the first axis, which is the place
// of the first query among the keys. No query sees a key that lies after its own place.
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
  // So many neighbouring heads of queries share each head of keys and values, on axis -3.
  int64_t groups = 1;
  // Unless it is 0, scores are squeezed to within this by tanh, before the mask is added.
  float cap = 0;
  // Unless it is 0, a causal query sees only so many keys, its own included.
  int64_t window = 0;
  // With the tables, the queries are first turned as by kRotate, and their last axis stays last.
  // Keys are turned before they join a cache, which is where this operator reads them.
  Rotate rotate;
};
NPU_FIELDS(Attention, scale, query_axes, key_axes, value_axes, output_axes, clears_nans, groups,
           cap, window, rotate)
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
