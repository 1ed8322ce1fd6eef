#include "formats/onnx/layers.h"

#include "ir/ops/attention.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

Id repeat_heads(Emitter& emit, Id x, Id queries) {
  const int64_t heads = emit.known_size(x, 1);
  const int64_t wanted = emit.known_size(queries, 1);
  if (heads != ir::kDynamic && wanted != ir::kDynamic) {
    require(heads > 0 && wanted % heads == 0, "its ", wanted, " heads of queries do not share out ",
            heads, " heads of keys or values");
    if (heads == wanted) return x;
  }
  const Id count = emit.dimension(queries, 1);
  const Id copies =
      emit.concatenate({emit.over(count, emit.dimension(x, 1)), emit.integers({1, 1})});
  return emit.reshape_to(emit.compute(ir::kBroadcast, {emit.expand_dimensions(x, {2}), copies},
                                      ir::Broadcast{.is_mutual = true}),
                         emit.concatenate({emit.dimension(x, 0), count, emit.dimensions(x, 2)}));
}

}  // namespace

Id log_softmax(Emitter& emit, Id x) {
  if (emit.type(x) == Type::kF32) return emit.compute(ir::kLogSoftmax, {x});
  const auto sum = [&](Id terms) { return emit.reduce(ReduceFunction::kSum, terms, {-1}, true); };
  const Id shifted = emit.minus(x, emit.reduce(ReduceFunction::kMax, x, {-1}, true));
  // The largest's own 1 would swallow the small terms.
  const Id ones = emit.cast(emit.equal(shifted, emit.scalar(0, emit.type(x))), emit.type(x));
  const Id rest = emit.plus(sum(emit.minus(emit.unary(UnaryFunction::kExp, shifted), ones)),
                            emit.minus(sum(ones), emit.scalar(1, emit.type(x))));
  return emit.minus(shifted, emit.unary(UnaryFunction::kLog1p, rest));
}

Id softmax(Emitter& emit, Id x) {
  return emit.type(x) == Type::kF64 ? emit.unary(UnaryFunction::kExp, log_softmax(emit, x))
                                    : emit.compute(ir::kSoftmax, {x}, ir::Softmax{});
}

Id split_heads(Emitter& emit, Id x, int64_t heads) {
  require(heads >= 1, "it has ", heads, " heads");
  require(emit.rank(x) == 3, "an input must have 3 dimensions, got ", emit.shape(x));
  return emit.transpose(emit.reshape(x, {0, 0, heads, -1}), {0, 2, 1, 3});
}

Id join_heads(Emitter& emit, Id x) {
  return emit.reshape(emit.transpose(x, {0, 2, 1, 3}), {0, 0, -1});
}

Id additive_mask(Emitter& emit, Id allowed, float penalty) {
  return emit.select(allowed, emit.scalar(0), emit.scalar(penalty));
}

Id key_leads(Emitter& emit, Id queries, Id keys, Id offset) {
  const auto places = [&](Id x) { return emit.count_up(emit.dimension(x, 2)); };
  const Id rows = emit.plus(emit.expand_dimensions(places(queries), {1}), offset);
  return emit.minus(emit.cast(places(keys), Type::kF32), emit.cast(rows, Type::kF32));
}

Attended attend(Emitter& emit, Attention attention) {
  for (const Id id : {attention.queries, attention.keys, attention.values}) {
    require(emit.rank(id) == 4,
            "its queries, keys and values must have 4 dimensions once they are in heads, got ",
            emit.shape(id));
  }
  const Id size = emit.cast(emit.reshape(emit.dimension(attention.queries, 3), {}), Type::kF32);
  const Id scale =
      attention.scale ? emit.scalar(*attention.scale) : emit.unary(UnaryFunction::kRsqrt, size);
  const Id keys = repeat_heads(emit, attention.keys, attention.queries);
  const Id scores = emit.times(emit.matmul(attention.queries, keys, false, true), scale);
  Id logits = scores;
  if (attention.cap > 0) {
    const Id cap = emit.scalar(attention.cap);
    logits = emit.times(emit.unary(UnaryFunction::kTanh, emit.over(logits, cap)), cap);
  }
  if (attention.mask != ir::kAbsent) logits = emit.plus(logits, attention.mask);
  const Id weights = emit.compute(ir::kSoftmax, {logits}, ir::Softmax{});
  return {scores, weights,
          emit.matmul(weights, repeat_heads(emit, attention.values, attention.queries))};
}

Id rotate_pairs(NodeReader& reader, Id x, Id cosines, Id sines, int64_t heads) {
  const bool has_heads = reader.rank(x) == 4;
  require(has_heads || reader.rank(x) == 3, "its input must have 3 or 4 dimensions, got ",
          reader.shape(x));
  const int64_t turned = reader.get_integer("rotary_embedding_dim", 0);
  require(turned >= 0 && turned % 2 == 0, "its rotary_embedding_dim is ", turned);
  for (Id* table : {&cosines, &sines}) {
    require(reader.rank(*table) == 3, "its tables must give [batch, sequence, pairs], got ",
            reader.shape(*table));
    if (turned > 0 && reader.shape(*table)[2] != turned / 2)
      *table = reader.slice(*table, 2, 0, turned / 2);
    *table = reader.expand_dimensions(*table, {has_heads ? 1 : 2});
  }
  if (!has_heads) {
    const int64_t pairs = reader.known_size(cosines, 3);
    require(heads > 0 || (heads == 0 && turned == 0 && pairs > 0),
            "its input has 3 dimensions, and its num_heads is ", heads);
    x = reader.reshape(x, heads > 0 ? Integers{0, 0, heads, -1} : Integers{0, 0, -1, 2 * pairs});
  }
  const Id y = reader.compute(ir::kRotate, {x, cosines, sines},
                              ir::Rotate{turned, reader.get_flag("interleaved")});
  return has_heads ? y : reader.reshape(y, {0, 0, -1});
}

}  // namespace npu::onnx
