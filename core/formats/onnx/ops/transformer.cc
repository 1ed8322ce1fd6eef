// What ONNX Runtime's optimizer for transformers leaves in the models that people publish.

#include <algorithm>

#include "formats/onnx/layers.h"
#include "formats/onnx/operators.h"
#include "ir/ops/reduce.h"

namespace npu::onnx {
namespace {

Id plus_input(NodeReader& reader, Id x, size_t input) {
  return reader.has_input(input) ? reader.plus(x, reader.input(input)) : x;
}

template <UnaryFunction kFunction>
void import_biased_gelu(NodeReader& reader) {
  reader.give(reader.unary(kFunction, plus_input(reader, reader.input(0), 1)));
}

void import_fused_matmul(NodeReader& reader) {
  // With such a flag, the first axis belongs just before the last.
  const auto operand = [&](size_t input, const char* flag) {
    const Id x = reader.input(input);
    return reader.get_flag(flag) ? reader.move_axis(x, 0, -2, reader.rank(x)) : x;
  };
  const Id a = operand(0, "transBatchA");
  const Id b = operand(1, "transBatchB");
  const bool has_vector = reader.shape(a).rank() == 1 || reader.shape(b).rank() == 1;
  const auto turned = [&](Id x, const char* flag) {
    return reader.get_flag(flag) && reader.rank(x) > 1 ? reader.move_axis(x, -1, -2, reader.rank(x))
                                                       : x;
  };
  const Id product =
      has_vector ? reader.lower_as("MatMul", {turned(a, "transA"), turned(b, "transB")})
                 : reader.matmul(a, b, reader.get_flag("transA"), reader.get_flag("transB"));
  const float alpha = reader.get_real("alpha", 1.0F);
  reader.give(alpha == 1 ? product : reader.times(product, reader.scalar(alpha, reader.type(a))));
}

template <bool kCentres>
void import_skip_normalization(NodeReader& reader) {
  require_support(!reader.wants_output(1) && !reader.wants_output(2),
                  "it gives the statistics that training needs");
  const Id sum =
      reader.plus(plus_input(reader, reader.input(0), kCentres ? 4 : 3), reader.input(1));
  reader.give(normalize_layer(reader, sum, -1, reader.input(2),
                              kCentres ? reader.optional_input(3) : ir::kAbsent,
                              {reader.get_real("epsilon", 1e-12F), kCentres}));
  reader.give(sum, 3);
}

void import_embed_normalization(NodeReader& reader) {
  enum { kWords, kSegments, kWordTable, kPlaceTable, kSegmentTable, kScale, kBias, kMask, kPlaces };
  const Id words = reader.input(kWords);
  const Id places = reader.has_input(kPlaces) ? reader.input(kPlaces)
                                              : reader.count_up(reader.dimension(words, 1));
  Id sum = reader.plus(reader.gather(reader.input(kWordTable), words),
                       reader.gather(reader.input(kPlaceTable), places));
  if (reader.has_input(kSegments)) {
    sum = reader.plus(sum, reader.gather(reader.input(kSegmentTable), reader.input(kSegments)));
  }
  reader.give(normalize_layer(reader, sum, -1, reader.input(kScale), reader.input(kBias),
                              {reader.get_real("epsilon", 1e-12F)}));
  const Id none = reader.scalar(0, Type::kS32);
  reader.give(reader.has_input(kMask)
                  ? reader.reduce(ReduceFunction::kSum, reader.input(kMask), {1}, false)
                  : reader.broadcast(none, reader.dimension(words, 0)),
              1);
  reader.give(sum, 2);
}

// The mask is a count of keys for each sample, or flags [batch, keys] or [batch, queries, keys].
Id allowed_keys(Emitter& emit, Id mask, Id keys) {
  const int rank = emit.rank(mask);
  require_support(rank >= 1 && rank <= 3, "its mask has ", rank, " dimensions");
  if (rank > 1) {
    const Id flags = emit.expand_dimensions(mask, rank == 2 ? Integers{1, 2} : Integers{1});
    return emit.binary(BinaryFunction::kGreater, flags, emit.scalar(0, emit.type(mask)));
  }
  require_support(ir::compatible(emit.known_size(mask, 0), emit.known_size(keys, 0)),
                  "its mask gives starts as well as ends");
  const Id counts =
      emit.reshape_to(emit.cast(mask, Type::kS64),
                      emit.concatenate({emit.dimension(keys, 0), emit.integers({1, 1, 1})}));
  return emit.binary(BinaryFunction::kLess, emit.count_up(emit.dimension(keys, 2)), counts);
}

// `past` is how many of the keys come before the first query.
Id attend_with_masks(NodeReader& reader, Attention attention, Id key_mask, Id past) {
  if (const float scale = reader.get_real("scale", 0.0F); scale != 0) attention.scale = scale;
  if (key_mask != ir::kAbsent) {
    attention.add_mask(reader, additive_mask(reader, allowed_keys(reader, key_mask, attention.keys),
                                             reader.get_real("mask_filter_value", -10000.0F)));
  }
  if (reader.get_flag("unidirectional")) {
    const Id leads = key_leads(reader, attention.queries, attention.keys, past);
    const Id allowed = reader.binary(BinaryFunction::kLessEqual, leads, reader.scalar(0));
    attention.add_mask(reader, additive_mask(reader, allowed, -ir::Activation::kInfinity));
  }
  return join_heads(reader, attend(reader, attention).result);
}

// What is read of QAttention, in the order that MatMulIntegerToFloat takes it.
Id project_in_integers(NodeReader& reader) {
  Ids operands;
  for (const size_t input : {0, 1, 3, 4, 6, 7, 2}) operands.push_back(reader.optional_input(input));
  return reader.lower_as("com.microsoft.MatMulIntegerToFloat", operands);
}

template <bool kIsQuantized>
void import_packed_attention(NodeReader& reader) {
  enum {
    kWeights = 1,
    kBias,
    kKeyMask = kIsQuantized ? 5 : 3,
    kPast = kIsQuantized ? 8 : 4,
    kScoreBias,
    kPastLength
  };
  require_support(!reader.get_flag("do_rotary"), "it has a rotary embedding");
  require_support(!reader.get_flag("past_present_share_buffer") && !reader.has_input(kPastLength),
                  "its past and its present share a buffer");
  const Id weights = reader.input(kWeights);
  require(reader.rank(weights) == 2, "its weights must have 2 dimensions, got ",
          reader.shape(weights));
  const int64_t columns = reader.known_size(weights, 1);
  require_support(columns != ir::kDynamic, "the shape of its weights is not known until it runs");
  Integers sizes = reader.get_integers("qkv_hidden_sizes");
  if (sizes.empty()) sizes.assign(3, columns / 3);
  const auto fits = [=](int64_t size) { return size >= 1 && size <= columns; };
  require(sizes.size() == 3 && std::ranges::all_of(sizes, fits) &&
              sizes[0] + sizes[1] + sizes[2] == columns,
          "its hidden sizes are ", sizes, ", and its weights have ", columns, " columns");

  const Id all = kIsQuantized ? project_in_integers(reader) : ir::kAbsent;
  const auto project = [&](int64_t first, int64_t size) {
    Id x = kIsQuantized
               ? reader.slice(all, -1, first, first + size)
               : reader.matmul(reader.input(0), reader.slice(weights, 1, first, first + size));
    if (!kIsQuantized && reader.has_input(kBias)) {
      x = reader.plus(x, reader.slice(reader.input(kBias), 0, first, first + size));
    }
    return split_heads(reader, x, reader.get_integer("num_heads"));
  };
  Attention attention{.queries = project(0, sizes[0]),
                      .keys = project(sizes[0], sizes[1]),
                      .values = project(sizes[0] + sizes[1], sizes[2]),
                      .mask = reader.optional_input(kScoreBias)};
  Id past = reader.integer(0);
  if (reader.has_input(kPast)) {
    const auto after_past = [&](int64_t part, Id x) {
      return reader.concatenate({reader.gather(reader.input(kPast), reader.integer(part)), x}, 2);
    };
    attention.keys = after_past(0, attention.keys);
    attention.values = after_past(1, attention.values);
    past = reader.dimension(reader.input(kPast), 3);
  }
  reader.give(attend_with_masks(reader, attention, reader.optional_input(kKeyMask), past));
  if (!reader.wants_output(1)) return;
  reader.give(reader.concatenate({reader.expand_dimensions(attention.keys, {0}),
                                  reader.expand_dimensions(attention.values, {0})}),
              1);
}

void import_multi_head_attention(NodeReader& reader) {
  enum { kBias = 3, kKeyMask, kScoreBias, kOldKeys, kOldValues, kPastLength, kBeams };
  require_support(reader.has_input(1) && reader.has_input(2), "its keys and values are packed");
  require_support(!reader.has_input(kPastLength) && !reader.has_input(kBeams),
                  "its past and its present share a buffer");
  require_support(!reader.wants_output(3), "it gives its scores");
  const int64_t width =
      reader.rank(reader.input(0)) == 3 ? reader.known_size(reader.input(0), 2) : 0;
  const auto in_heads = [&](int64_t input) {
    Id x = reader.input(input);
    // Keys and values that an earlier run gave have had their bias.
    if (input > 0 && reader.rank(x) == 4) return x;
    if (reader.has_input(kBias)) {
      require_support(width != ir::kDynamic, "the width of its queries is not known until it runs");
      x = reader.plus(x, reader.slice(reader.input(kBias), 0, input * width,
                                      input == 2 ? INT64_MAX : (input + 1) * width));
    }
    return split_heads(reader, x, reader.get_integer("num_heads"));
  };
  Attention attention{.queries = in_heads(0),
                      .keys = in_heads(1),
                      .values = in_heads(2),
                      .mask = reader.optional_input(kScoreBias)};
  Id past = reader.integer(0);
  if (reader.has_input(kOldKeys)) {
    attention.keys = reader.concatenate({reader.input(kOldKeys), attention.keys}, 2);
    attention.values = reader.concatenate({reader.input(kOldValues), attention.values}, 2);
    past = reader.dimension(reader.input(kOldKeys), 2);
  }
  reader.give(attend_with_masks(reader, attention, reader.optional_input(kKeyMask), past));
  reader.give(attention.keys, 1);
  reader.give(attention.values, 2);
}

}  // namespace

OperatorRows transformer_operators() {
  return {
      {"com.microsoft.Attention",
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
       "rotary_embedding_dim scale unidirectional",
       "No rotary embedding or shared buffer", import_packed_attention<false>},
      {"com.microsoft.QAttention",
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
       "No rotary embedding or shared buffer", import_packed_attention<true>},
      {"com.microsoft.BiasGelu", "", "", import_biased_gelu<UnaryFunction::kGelu>},
      {"com.microsoft.EmbedLayerNormalization", "epsilon mask_index_type", "",
       import_embed_normalization},
      {"com.microsoft.FastGelu", "", "", import_biased_gelu<UnaryFunction::kGeluTanh>},
      {"com.microsoft.FusedMatMul", "alpha transA transB transBatchA transBatchB", "",
       import_fused_matmul},
      {"com.microsoft.Gelu", "", "", import_biased_gelu<UnaryFunction::kGelu>},
      {"com.microsoft.MultiHeadAttention", "mask_filter_value num_heads scale unidirectional",
       "No packed inputs or shared buffer", import_multi_head_attention},
      {"com.microsoft.SkipLayerNormalization", "epsilon", "", import_skip_normalization<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", "epsilon", "",
       import_skip_normalization<false>},
  };
}

}  // namespace npu::onnx
