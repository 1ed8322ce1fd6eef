#pragma once

// Lowerings that several families of operators share.

#include <optional>

#include "formats/onnx/node_reader.h"
#include "ir/ops/normalize.h"

namespace npu::onnx {

// Normalizes over `axis` and all after it. The scale and the bias broadcast, and may be absent.
Id normalize_layer(Emitter& emit, Id x, int64_t axis, Id scale, Id bias, ir::LayerNormalize how);

// Along the last axis, in f32 or f64.
Id softmax(Emitter& emit, Id x);
Id log_softmax(Emitter& emit, Id x);

// [batch, sequence, heads * size] to [batch, heads, sequence, size], and back.
Id split_heads(Emitter& emit, Id x, int64_t heads);
Id join_heads(Emitter& emit, Id x);

// A mask to add to scores: 0 where `allowed`, and otherwise `penalty`.
Id additive_mask(Emitter& emit, Id allowed, float penalty);
// Returns how far each key is ahead of each query, as f32 [queries, keys]. `offset` is the first
// query's place among the keys, and broadcasts.
Id key_leads(Emitter& emit, Id queries, Id keys, Id offset);

struct Attention {
  // [batch, heads, sequence, size]. Neighbouring heads of queries may share their keys and values.
  Id queries;
  Id keys;
  Id values;
  // The default is one over the root of a head's size.
  std::optional<float> scale;
  // Scores are squeezed to within this by tanh. 0 for none.
  float cap = 0;
  // The mask is added to the scores.
  Id mask = ir::kAbsent;

  void add_mask(Emitter& emit, Id more) {
    mask = mask == ir::kAbsent ? more : emit.plus(mask, more);
  }
};
struct Attended {
  // These are the scores before the cap and the mask.
  Id scores;
  Id weights;
  Id result;
};
Attended attend(Emitter& emit, Attention attention);

// Turns pairs of channels of x, by tables [batch, sequence, pairs]. The x is in heads, or is
// [batch, sequence, heads * size]; then `heads` counts them or, if it is 0, the tables give their
// size. It reads the other attributes.
Id rotate_pairs(NodeReader& reader, Id x, Id cosines, Id sines, int64_t heads);

}  // namespace npu::onnx
