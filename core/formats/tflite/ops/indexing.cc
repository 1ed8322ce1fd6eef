#include "ir/ops/indexing.h"

#include <limits>

#include "formats/tflite/blockwise.h"
#include "formats/tflite/tensor.h"
#include "ir/ops/convert.h"
#include "ir/ops/distinct.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::tflite {
namespace {

using ir::Combine;
using ir::Type;
using ir::ValueId;

void import_gather(OperatorReader& reader) {
  const auto& options = reader.options<schema::GatherOptions>();
  reader.emit(ir::kGather, ir::Gather{options.axis(), options.batch_dimensions()});
}

// Only the rows that are looked up are dequantized.
void import_embedding_lookup(OperatorReader& reader) {
  const ValueId ids = reader.input(0);
  if (has_blockwise_weights(reader)) {
    const auto [integers, scales, compressed] = read_blockwise_weights(reader);
    reader.emit(ir::kCompressedGather, {ids, integers, scales}, reader.outputs(), compressed);
    return;
  }
  const ir::Value& stored = reader.value(reader.input(1));
  if (!stored.is_quantized() || reader.value(reader.output()).type != Type::kF32) {
    reader.emit(ir::kGather, {reader.input(1), ids}, reader.outputs(), ir::Gather{});
    return;
  }
  require_support(stored.data && stored.quantization.axis == 0,
                  "its quantized table is not a constant with one scale, or one for each row");
  ir::check_value(stored);
  ir::Value table = as_symmetric_weights(stored);
  const ir::Quantization rows = std::exchange(table.quantization, {});
  ir::Shape scales_shape = table.shape;
  for (int axis = rows.is_per_axis() ? 1 : 0; axis < scales_shape.rank(); ++axis) {
    scales_shape[axis] = 1;
  }
  const auto look_up = [&](ValueId from) {
    return reader.compute(ir::kGather, {from, ids}, ir::Gather{});
  };
  const ValueId scales =
      reader.add(ir::make_constant(Type::kF32, scales_shape, rows.scales.data()));
  const ValueId steps = reader.add(ir::make_value(Type::kF32, {}));
  reader.emit(ir::kCast, {look_up(reader.add(table))}, {steps});
  reader.emit(ir::kBinary, {steps, rows.is_per_axis() ? look_up(scales) : scales}, reader.outputs(),
              ir::Binary{ir::Binary::Function::kMultiply});
}

// Returns the element that leaves an update unchanged when it is combined with it.
ValueId neutral_element(OperatorReader& reader, Combine combine) {
  const Type type = reader.value(reader.output()).type;
  if (combine == Combine::kAdd) return reader.add(ir::zeros_like(ir::make_value(type, {})));
  require_support(type == Type::kF32 || type == Type::kS32, "its type is ", type,
                  ", not f32 or s32");
  return ir::dispatch<float, int32_t>(type, [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    const T extreme = combine == Combine::kMaximum ? Limits::lowest() : Limits::max();
    const T element = combine == Combine::kMultiply ? T{1} : extreme;
    return reader.add(ir::make_constant(type, {}, &element));
  });
}

void emit_scatter(OperatorReader& reader, ValueId background, ValueId shape, ValueId places,
                  ValueId updates, const ir::Scatter& scatter) {
  reader.emit(ir::kScatter, {reader.compute(ir::kBroadcast, {background, shape}), places, updates},
              reader.outputs(), scatter);
}

void import_scatter(OperatorReader& reader) {
  emit_scatter(reader, neutral_element(reader, Combine::kAdd), reader.input(2), reader.input(0),
               reader.input(1), {Combine::kAdd});
}

void import_sparse_to_dense(OperatorReader& reader) {
  // Indices into a vector may come as a vector, or as a scalar.
  const ValueId rank = reader.compute(ir::kShapeOf, {reader.input(1)});
  const ValueId matrix =
      reader.compute(ir::kConcatenate, {reader.integer(ir::kDynamic), rank}, ir::Concatenate{});
  const ValueId background = reader.compute(ir::kSqueeze, {reader.input(3)});
  emit_scatter(reader, background, reader.input(1),
               reader.compute(ir::kReshape, {reader.input(0), matrix}), reader.input(2), {});
}

// `count` is a vector of one element.
void emit_segments(OperatorReader& reader, ValueId count, const ir::Scatter& scatter) {
  const auto shape_of = [&](ValueId id) { return reader.compute(ir::kShapeOf, {id}); };
  const ValueId data = reader.input(0);
  const ValueId ids = reader.input(1);
  const ValueId last = reader.integer(-1);
  const ValueId row = reader.compute(ir::kSlice, {shape_of(data), shape_of(shape_of(ids)), last},
                                     ir::Slice{ir::Slice::Bounds::kSizes});
  const ValueId rows = reader.add(ir::make_value(Type::kS64, {}));
  reader.emit(ir::kCast, {count}, {rows});
  const ValueId shape = reader.compute(ir::kConcatenate, {rows, row}, ir::Concatenate{});
  emit_scatter(reader, neutral_element(reader, scatter.combine), shape,
               reader.compute(ir::kExpandDimensions, {ids, last}), data, scatter);
}

template <Combine kCombine>
void import_unsorted_segments(OperatorReader& reader) {
  emit_segments(reader, reader.compute(ir::kReshape, {reader.input(2), reader.integer(1)}),
                {kCombine, true});
}

// The ids are sorted, so the last is the greatest.
void import_segment_sum(OperatorReader& reader) {
  const int32_t numbers[] = {-1, 1};
  const ValueId none = reader.add(ir::make_constant(Type::kS32, {1}, &numbers[0]));
  const ValueId one = reader.add(ir::make_constant(Type::kS32, {1}, &numbers[1]));
  const ValueId ids = reader.compute(ir::kConcatenate, {none, reader.input(1)}, ir::Concatenate{});
  const ValueId last = reader.compute(ir::kSlice, {ids, none, none, one}, ir::Slice{.no_end = 1});
  emit_segments(reader,
                reader.compute(ir::kBinary, {last, one}, ir::Binary{ir::Binary::Function::kAdd}),
                {Combine::kAdd});
}

void import_reverse_sequence(OperatorReader& reader) {
  const auto& options = reader.options<schema::ReverseSequenceOptions>();
  reader.emit(ir::kReverseSequence,
              ir::ReverseSequence{options.sequence_axis(), options.batch_axis()});
}

void import_one_hot(OperatorReader& reader) {
  reader.emit(ir::kOneHot, ir::OneHot{reader.options<schema::OneHotOptions>().axis()});
}

void import_unique(OperatorReader& reader) {
  const ValueId firsts = reader.add({});
  reader.emit(ir::kUnique, reader.inputs(), {firsts, reader.output(1), reader.add({})},
              ir::Unique{.sorted = false, .takes_vector = true});
  reader.emit(ir::kGather, {reader.input(0), firsts}, {reader.output(0)}, ir::Gather{});
}

}  // namespace

OperatorRows indexing_operators() {
  const char* const sums = "f32, s8, u8, s32, s64, pred";
  return {
      {"GATHER", "any", import_gather},
      {"GATHER_ND", "any", import_as<ir::kGatherPlaces>},
      {.name = "EMBEDDING_LOOKUP",
       .support = "any; f32 from an s8 or s4 table, also in blocks",
       .import = import_embedding_lookup,
       .takes_blocks = true},
      {"SCATTER_ND", sums, import_scatter},
      {"SPARSE_TO_DENSE", "any", import_sparse_to_dense},
      {"SEGMENT_SUM", sums, import_segment_sum},
      {"UNSORTED_SEGMENT_SUM", sums, import_unsorted_segments<Combine::kAdd>},
      {"UNSORTED_SEGMENT_PROD", "f32, s32", import_unsorted_segments<Combine::kMultiply>},
      {"UNSORTED_SEGMENT_MAX", "f32, s32", import_unsorted_segments<Combine::kMaximum>},
      {"UNSORTED_SEGMENT_MIN", "f32, s32", import_unsorted_segments<Combine::kMinimum>},
      {"DYNAMIC_UPDATE_SLICE", "any", import_as<ir::kUpdateSlice>},
      {"REVERSE_SEQUENCE", "any", import_reverse_sequence},
      {"ONE_HOT", "any", import_one_hot},
      {"WHERE", "f32, pred, integers", import_as<ir::kNonZero>},
      {"UNIQUE", "f32, s8, u8, s16, s32, s64", import_unique},
  };
}

}  // namespace npu::tflite
