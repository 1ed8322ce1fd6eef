#include <limits>

#include "formats/onnx/layers.h"
#include "formats/onnx/operators.h"
#include "ir/ops/reduce.h"

namespace npu::onnx {
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();

enum AttentionInput { kGivenMask = 3, kPastKeys, kPastValues, kKeyCounts };

Id read_given_mask(NodeReader& reader, Id keys) {
  Id mask = reader.input(kGivenMask);
  require(reader.rank(mask) >= 1 && reader.rank(mask) <= 4,
          "its mask must have 1 to 4 dimensions, got ", reader.shape(mask));
  mask = reader.type(mask) == Type::kPred ? additive_mask(reader, mask, kMasked)
                                          : reader.cast(mask, Type::kF32);
  const int64_t length = reader.known_size(mask, -1);
  require(reader.rank(keys) == 4, "its keys must have 4 dimensions, got ", reader.shape(keys));
  if (reader.opset() < 24 || (length != ir::kDynamic && length == reader.known_size(keys, 2)))
    return mask;
  // Keys past the end of the mask are hidden.
  const Id rest =
      reader.concatenate({reader.dimensions(mask, 0, -1),
                          reader.minus(reader.dimension(keys, 2), reader.dimension(mask, -1))});
  return reader.concatenate({mask, reader.broadcast(reader.scalar(kMasked), rest)}, -1);
}

int64_t read_window_size(const NodeReader& reader, std::string_view name) {
  const int64_t size = reader.get_integer(name, -1);
  require(size >= -1, "its ", name, " is ", size);
  return size;
}

// Returns whether they may leave a query with no key at all.
bool add_masks(NodeReader& reader, Attention& attention) {
  const auto allow = [&](BinaryFunction comparison, Id a, Id b) {
    attention.add_mask(reader, additive_mask(reader, reader.binary(comparison, a, b), kMasked));
  };
  if (reader.has_input(kGivenMask)) attention.mask = read_given_mask(reader, attention.keys);
  Id offset = reader.has_input(kPastKeys) ? reader.dimension(reader.input(kPastKeys), 2)
                                          : reader.integer(0);
  if (reader.has_input(kKeyCounts)) {
    require(!reader.has_input(kPastKeys), "it has both past keys and nonpad_kv_seqlen");
    const Id counts = reader.reshape(reader.input(kKeyCounts), {-1, 1, 1, 1});
    allow(BinaryFunction::kLess, reader.count_up(reader.dimension(attention.keys, 2)), counts);
    offset = reader.minus(counts, reader.dimension(attention.queries, 2));
  }
  const int64_t behind = read_window_size(reader, "left_window_size");
  const int64_t ahead =
      reader.get_flag("is_causal") ? 0 : read_window_size(reader, "right_window_size");
  if (behind >= 0 || ahead >= 0) {
    const Id leads = key_leads(reader, attention.queries, attention.keys, offset);
    const auto bound = [&](int64_t lead) { return reader.scalar(static_cast<double>(lead)); };
    if (ahead >= 0) allow(BinaryFunction::kLessEqual, leads, bound(ahead));
    if (behind >= 0) allow(BinaryFunction::kGreaterEqual, leads, bound(-behind));
  }
  return reader.has_input(kGivenMask) || reader.has_input(kKeyCounts) || behind >= 0;
}

void import_attention(NodeReader& reader) {
  const bool has_heads = reader.rank(reader.input(0)) == 4;
  const auto in_heads = [&](size_t input, std::string_view heads) {
    require_support(reader.type(reader.input(input)) == Type::kF32, "the type of input ", input,
                    " is ", reader.type(reader.input(input)), ", not f32");
    return has_heads ? reader.input(input)
                     : split_heads(reader, reader.input(input), reader.get_integer(heads));
  };
  Attention attention{.queries = in_heads(0, "q_num_heads"),
                      .keys = in_heads(1, "kv_num_heads"),
                      .values = in_heads(2, "kv_num_heads"),
                      .cap = reader.get_real("softcap", 0.0F)};
  if (reader.has("scale")) attention.scale = reader.get_real("scale");
  if (reader.has_input(kPastKeys) || reader.has_input(kPastValues)) {
    attention.keys = reader.concatenate({reader.input(kPastKeys), attention.keys}, 2);
    attention.values = reader.concatenate({reader.input(kPastValues), attention.values}, 2);
  }
  const bool may_hide_all = add_masks(reader, attention);
  const Attended attended = attend(reader, attention);

  // A query that sees nothing gives zeros. That is put right last, to leave the rest fit to fuse.
  const auto unless_blind = [&](Id x) {
    if (!may_hide_all) return x;
    const Id best = reader.reduce(ReduceFunction::kMax, attention.mask, {-1}, true);
    return reader.select(reader.binary(BinaryFunction::kEqual, best, reader.scalar(kMasked)),
                         reader.scalar(0), x);
  };
  const Id result = unless_blind(attended.result);
  reader.give(has_heads ? result : join_heads(reader, result));
  reader.give(attention.keys, 1);
  reader.give(attention.values, 2, reader.source_type(2));
  if (!reader.wants_output(3)) return;
  const int64_t mode = reader.get_integer("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode <= 3, "its qk_matmul_output_mode is ", mode);
  require_support(mode == 0 || mode == 3, "its qk_matmul_output_mode is ", mode,
                  ", to which releases of ONNX give different meanings");
  reader.give(mode == 0 ? attended.scores : unless_blind(attended.weights), 3);
}

void import_rotary_embedding(NodeReader& reader) {
  const auto table = [&](size_t input) {
    return reader.has_input(3) ? reader.gather(reader.input(input), reader.input(3))
                               : reader.input(input);
  };
  const int64_t heads = reader.get_integer("num_heads", 0);
  require(heads > 0 || reader.rank(reader.input(0)) != 3,
          "its input has 3 dimensions, and its num_heads is ", heads);
  reader.give(rotate_pairs(reader, reader.input(0), table(1), table(2), heads));
}

}  // namespace

OperatorRows attention_operators() {
  return {
      {"Attention",
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
       "right_window_size scale softcap softmax_precision",
       "`qk_matmul_output_mode` 0 or 3", import_attention},
      {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", "",
       import_rotary_embedding},
  };
}

}  // namespace npu::onnx
