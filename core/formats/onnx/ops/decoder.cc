// What onnxruntime-genai's builder and ONNX Runtime's 4-bit quantizer write.

#include <cmath>

#include "base/arithmetic.h"
#include "formats/onnx/layers.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/quantization.h"
#include "ir/ops/attention.h"
#include "ir/ops/compressed.h"
#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"

namespace npu::onnx {
namespace {

// Splits each byte of the rows into elements of `bits`, the lowest first.
Id unpack_rows(Emitter& emit, Id packed, int64_t rows, int64_t bits) {
  require_support(emit.type(packed) == Type::kU8, "its packed values are ", emit.type(packed));
  const Id bytes = emit.reshape(packed, {rows, -1, 1});
  Ids parts;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    const Id shifted = emit.binary(BinaryFunction::kShiftRight, bytes,
                                   emit.scalar(static_cast<double>(shift), Type::kU8));
    parts.push_back(
        emit.binary(BinaryFunction::kAnd, shifted, emit.scalar((1 << bits) - 1, Type::kU8)));
  }
  return emit.reshape(emit.concatenate(std::move(parts), 2), {rows, -1});
}

Type unsigned_type(int64_t bits) {
  require_support(bits == 2 || bits == 4 || bits == 8, "its weights have ", bits, " bits");
  return bits == 2 ? Type::kU2 : bits == 4 ? Type::kU4 : Type::kU8;
}

// Returns u8 [rows, blocks], or the one in the middle of the range if the input is missing.
Id packed_zero_points(NodeReader& reader, size_t input, int64_t rows, int64_t blocks,
                      int64_t bits) {
  if (!reader.has_input(input)) return reader.scalar(1 << (bits - 1), Type::kU8);
  return reader.slice(unpack_rows(reader, reader.input(input), rows, bits), 1, 0, blocks);
}

void import_matmul_n_bits(NodeReader& reader) {
  const int64_t columns = reader.get_integer("N");
  const int64_t bits = reader.get_integer("bits", 4);
  const ir::Compressed compressed{unsigned_type(bits), reader.get_integer("K"),
                                  reader.get_integer("block_size"),
                                  reader.get_integer("accuracy_level", 0) == 4};
  for (const int64_t size : {compressed.depth, columns, compressed.block}) {
    require(size > 0 && size <= limits::kElements, "one of K, N and its block size is ", size);
  }
  require_support(!reader.has_input(4), "it has group indices");
  require_support(reader.get_integer("weight_prepacked", 0) == 0,
                  "its weights are packed for a GPU");
  require_support(reader.type(reader.input(1)) == Type::kU8, "its packed values are ",
                  reader.type(reader.input(1)));
  const int64_t blocks = ceil_div(compressed.depth, compressed.block);
  const Id x = reader.input(0);
  const Id scales = reader.reshape(reader.input(2), {columns, blocks});
  const bool has_real_zeros = reader.has_input(3) && ir::is_float(reader.type(reader.input(3)));
  Id product =
      reader.compute(ir::kCompressedProduct,
                     {x, reader.reshape(reader.input(1), {columns, -1}), scales,
                      has_real_zeros ? reader.scalar(1 << (bits - 1), Type::kU8)
                                     : packed_zero_points(reader, 3, columns, blocks, bits)},
                     compressed);
  if (has_real_zeros) {
    // What a block's zero point lacks of the middle is added once, times the sum of its inputs.
    const Id lacks = reader.minus(reader.scalar(1 << (bits - 1)),
                                  reader.reshape(reader.input(3), {columns, blocks}));
    const Id rows = reader.pad(reader.reshape(x, {-1, compressed.depth}),
                               {{}, {0, blocks * compressed.block - compressed.depth}});
    const Id sums = reader.reduce(ReduceFunction::kSum,
                                  reader.reshape(rows, {0, blocks, compressed.block}), {2}, false);
    product = reader.plus(
        product, reader.reshape_to(reader.matmul(sums, reader.times(lacks, scales), false, true),
                                   reader.shape_of(product)));
  }
  reader.give(reader.has_input(5) ? reader.plus(product, reader.input(5)) : product);
}

// A pass turns the gather of a dequantized matrix into one that widens only the rows it picks.
void import_gather_block_quantized(NodeReader& reader) {
  Id table = reader.input(0);
  Id zero_points = reader.optional_input(3);
  const Granularity granularity{reader.axis(table, reader.get_integer("quantize_axis", 1)),
                                reader.get_integer("block_size", 128)};
  require(granularity.block_size > 0, "its block size is ", granularity.block_size);
  if (reader.type(table) == Type::kU8) {
    const int64_t bits = reader.get_integer("bits", 4);
    ir::Value unpacked = reader.value(table);
    unpacked.type = unsigned_type(bits);
    require_support(unpacked.data && unpacked.shape.rank() == 2 && granularity.axis == 1,
                    "its packed table is not a constant matrix with blocks along its rows");
    unpacked.shape[1] *= 8 / bits;
    table = reader.constant(unpacked);
    zero_points =
        reader.cast(packed_zero_points(reader, 3, unpacked.shape[0],
                                       ceil_div(unpacked.shape[1], granularity.block_size), bits),
                    unpacked.type);
  }
  const Id real = dequantize(reader, table, reader.input(2), zero_points, granularity);
  reader.give(reader.compute(ir::kGather, {real, reader.input(1)},
                             ir::Gather{reader.get_integer("gather_axis", 0), 0, true}));
}

// Returns s64 [batch, sequence]: each sample's start, and then the positions after it.
Id positions_from(Emitter& emit, Id starts, Id length) {
  return emit.plus(emit.reshape(emit.cast(starts, Type::kS64), {-1, 1}), emit.count_up(length));
}

void import_microsoft_rotary_embedding(NodeReader& reader) {
  require_support(!reader.get_flag("is_packed_batching"), "its batch is packed");
  require_support(reader.get_real("scale", 1.0F) == 1, "it has a scale");
  const Id x = reader.input(0);
  Id positions = reader.input(1);
  if (reader.rank(positions) < 2)
    positions = positions_from(reader, positions, reader.dimension(x, -2));
  reader.give(rotate_pairs(reader, x, reader.gather(reader.input(2), positions),
                           reader.gather(reader.input(3), positions),
                           reader.get_integer("num_heads", 0)));
}

void import_group_query_attention(NodeReader& reader) {
  enum {
    kPastKeys = 3,
    kPastValues,
    kLastPlaces,
    kLength,
    kCosines,
    kSines,
    kPositions,
    kScoreBias,
    kSinks
  };
  for (size_t input = kSinks; input < reader.input_count(); ++input) {
    require_support(!reader.has_input(input),
                    "it has head sinks, a quantized cache or norms of its own");
  }
  // The builder writes -1 for none.
  require_support(reader.get_integer("smooth_softmax", 0) <= 0, "it has a smooth softmax");
  require_support(!reader.wants_output(3), "it gives its scores");
  const int64_t heads = reader.get_integer("num_heads");
  const int64_t key_heads = reader.get_integer("kv_num_heads");
  require(
      key_heads >= 1 && heads >= key_heads && heads <= limits::kElements && heads % key_heads == 0,
      "its ", heads, " heads of queries do not share out ", key_heads, " heads of keys or values");
  require(reader.rank(reader.input(0)) == 3, "its queries must have 3 dimensions, got ",
          reader.shape(reader.input(0)));

  // These three are [batch, sequence, heads, size].
  const bool is_packed = !reader.has_input(1);
  const Id all =
      is_packed ? reader.reshape(reader.input(0), {0, 0, heads + 2 * key_heads, -1}) : ir::kAbsent;
  const auto in_heads = [&](size_t input, int64_t first, int64_t count) {
    return is_packed ? reader.slice(all, 2, first, first + count)
                     : reader.reshape(reader.input(input), {0, 0, count, -1});
  };
  Id queries = in_heads(0, 0, heads);
  Id keys = in_heads(1, heads, key_heads);
  const Id values = in_heads(2, heads + key_heads, key_heads);

  // A prompt that is padded at its end has fewer tokens than places.
  const Id tokens = reader.dimension(reader.input(0), 1);
  const Id before = reader.minus(reader.reshape(reader.input(kLastPlaces), {-1}),
                                 reader.cast(reader.minus(tokens, reader.integer(1)), Type::kS32));
  const Id starts = reader.binary(BinaryFunction::kMaximum, before, reader.scalar(0, Type::kS32));
  if (reader.get_flag("do_rotary")) {
    const Id positions = reader.has_input(kPositions) ? reader.input(kPositions)
                                                      : positions_from(reader, starts, tokens);
    const auto table = [&](size_t input) {
      return reader.expand_dimensions(reader.gather(reader.input(input), positions), {2});
    };
    const Id cosines = table(kCosines);
    const Id sines = table(kSines);
    require_support(reader.known_size(cosines, -1) > 0,
                    "the width of its tables is not known until it runs");
    const ir::Rotate rotate{2 * reader.known_size(cosines, -1),
                            reader.get_flag("rotary_interleaved")};
    for (Id* x : {&queries, &keys}) *x = reader.compute(ir::kRotate, {*x, cosines, sines}, rotate);
  }
  const Integers by_heads{0, 2, 1, 3};
  const auto cached = [&](size_t past, Id added) {
    added = reader.transpose(added, by_heads);
    if (!reader.has_input(past)) return added;
    return reader.compute(ir::kAppend, {reader.input(past), added, starts, reader.input(kLength)},
                          ir::Concatenate{2});
  };
  const Id all_keys = cached(kPastKeys, keys);
  const Id all_values = cached(kPastValues, values);

  float scale = reader.get_real("scale", 0.0F);
  if (scale == 0) {
    require_support(reader.known_size(queries, 3) > 0,
                    "the size of its heads is not known until it runs");
    scale = 1 / std::sqrt(static_cast<float>(reader.known_size(queries, 3)));
  }
  const Integers in_order{0, 1, 2, 3};
  const ir::Attention attention{
      .scale = scale,
      .query_axes = by_heads,
      .key_axes = in_order,
      .value_axes = in_order,
      .output_axes = by_heads,
      .groups = heads / key_heads,
      .cap = reader.get_real("softcap", 0.0F),
      .window = std::max<int64_t>(reader.get_integer("local_window_size", -1), 0)};
  Id bias = reader.optional_input(kScoreBias);
  if (bias != ir::kAbsent) {
    // It leaves out the cache's spare places.
    const Id spare = reader.minus(reader.dimension(all_keys, 2), reader.dimension(bias, 3));
    const Id margins = reader.concatenate({reader.integers(Integers(7)), spare});
    bias = reader.compute(ir::kPad, {bias, reader.reshape(margins, {4, 2})}, ir::Pad{});
  }
  const Id result =
      reader.compute(ir::kAttention, {queries, all_keys, all_values, bias, starts}, attention);
  reader.give(reader.reshape(result, {0, 0, -1}));
  reader.give(all_keys, 1);
  reader.give(all_values, 2);
}

}  // namespace

OperatorRows decoder_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", "bits block_size gather_axis quantize_axis", "",
       import_gather_block_quantized},
      {"com.microsoft.GroupQueryAttention",
       "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
       "sliding_window_cache smooth_softmax softcap",
       "No head sinks, smooth softmax or quantized cache. A sliding window's cache keeps every "
       "token.",
       import_group_query_attention},
      {"com.microsoft.MatMulNBits", "K N accuracy_level bits block_size weight_prepacked",
       "No `g_idx`", import_matmul_n_bits},
      {"com.microsoft.RotaryEmbedding",
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale", "No packed batch",
       import_microsoft_rotary_embedding},
  };
}

}  // namespace npu::onnx
