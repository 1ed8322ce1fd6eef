// Operators that read or change a shape, and those that make a tensor from one.

#include "ir/ops/shapes.h"

#include "formats/onnx/layers.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/tensor.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"

namespace npu::onnx {
namespace {

void import_shape(NodeReader& reader) {
  const Id all = reader.shape_of(reader.input(0));
  if (!reader.has("start") && !reader.has("end")) return reader.give(all);
  reader.give(
      reader.slice(all, 0, reader.get_integer("start", 0), reader.get_integer("end", INT64_MAX)));
}

void import_size(NodeReader& reader) {
  reader.give(
      reader.reduce(ReduceFunction::kProduct, reader.shape_of(reader.input(0)), {0}, false));
}

void import_reshape(NodeReader& reader) {
  reader.give(reader.compute(ir::kReshape, {reader.input(0), reader.input(1)},
                             ir::Reshape{.zero_copies = !reader.get_flag("allowzero")}));
}

void import_flatten(NodeReader& reader) {
  const Id x = reader.input(0);
  const ir::Shape& shape = reader.shape(x);
  int64_t axis = reader.get_integer("axis", 1);
  if (shape.has_rank()) {
    if (axis != shape.rank()) axis = shape.checked_axis(axis);
    const int64_t rows = shape.elements(0, static_cast<int>(axis));
    const int64_t columns = shape.elements(static_cast<int>(axis), shape.rank());
    // A dynamic size is a -1, which can be worked out unless the other is empty.
    if (shape.is_fixed() || rows > 0 || columns > 0) {
      return reader.give(reader.reshape_to(x, reader.integers({rows, columns})));
    }
  }
  const auto product = [&](int64_t first, int64_t last) {
    return reader.reduce(ReduceFunction::kProduct, reader.slice(reader.shape_of(x), 0, first, last),
                         {0}, true);
  };
  reader.give(
      reader.reshape_to(x, reader.concatenate({product(0, axis), product(axis, INT64_MAX)})));
}

void import_squeeze(NodeReader& reader) {
  Id axes = reader.integers_or_input("axes", 1);
  if (axes != ir::kAbsent && reader.shape(axes).elements() == 0) axes = ir::kAbsent;
  reader.give(reader.compute(ir::kSqueeze, {reader.input(0), axes}));
}

void import_unsqueeze(NodeReader& reader) {
  const Id axes = reader.integers_or_input("axes", 1);
  require(axes != ir::kAbsent, "it has no axes");
  reader.give(reader.compute(ir::kExpandDimensions, {reader.input(0), axes}));
}

void import_constant_of_shape(NodeReader& reader) {
  const Operand fill =
      reader.has("value") ? reader.get_tensor("value") : Operand{reader.scalar(0), Type::kF32};
  reader.give(reader.broadcast(reader.reshape(fill.id, {}), reader.input(0)), 0, fill.source_type);
}

void import_range(NodeReader& reader) {
  const Type type = reader.type(reader.input(0));
  const auto bound = [&](size_t index) {
    return type == Type::kS16 ? reader.cast(reader.input(index), Type::kS32) : reader.input(index);
  };
  const Id start = bound(0);
  const Id limit = bound(1);
  const Id step = bound(2);
  // Steps that lead away from the limit give nothing.
  const Id rises =
      reader.binary(BinaryFunction::kGreater, step, reader.scalar(0, reader.type(step)));
  const Id reachable = reader.select(rises, reader.binary(BinaryFunction::kMaximum, start, limit),
                                     reader.binary(BinaryFunction::kMinimum, start, limit));
  reader.give(reader.cast(reader.compute(ir::kRange, {start, reachable, step}), type));
}

// Returns, for each cell of the last two axes of x, its column less its row.
Id diagonal_numbers(NodeReader& reader, Id x) {
  const auto positions = [&](int64_t axis) {
    return reader.compute(ir::kRange,
                          {reader.integer(0), reader.dimension(x, axis), reader.integer(1)});
  };
  return reader.minus(positions(-1), reader.expand_dimensions(positions(-2), {1}));
}

void import_eye_like(NodeReader& reader) {
  const Id x = reader.input(0);
  require(reader.rank(x) == 2, "its input must have 2 dimensions, got ", reader.shape(x));
  const Type type =
      reader.has("dtype") ? element_type(reader.get_integer("dtype")) : reader.source_type(0);
  const Id ones = reader.plus(reader.count_up(reader.dimension(x, 0)),
                              reader.integer(reader.get_integer("k", 0)));
  reader.give(reader.compute(ir::kOneHot,
                             {ones, reader.dimension(x, 1), reader.scalar(1, computed_type(type)),
                              reader.scalar(0, computed_type(type))},
                             ir::OneHot{}),
              0, type);
}

void import_triangle(NodeReader& reader) {
  const Id x = reader.input(0);
  require(reader.rank(x) >= 2, "its input must have 2 dimensions or more, got ", reader.shape(x));
  const Id edge = reader.has_input(1) ? reader.reshape(reader.input(1), {}) : reader.integer(0);
  const BinaryFunction side =
      reader.get_flag("upper", true) ? BinaryFunction::kGreaterEqual : BinaryFunction::kLessEqual;
  const Id is_kept = reader.binary(side, diagonal_numbers(reader, x), edge);
  reader.give(reader.select(is_kept, x, reader.scalar(0, reader.type(x))));
}

}  // namespace

OperatorRows shape_operators() {
  return {
      {"ConstantOfShape", "value", "", import_constant_of_shape},
      {"EyeLike", "dtype k", "", import_eye_like},
      {"Flatten", "axis", "", import_flatten},
      {"Range", "stash_type", "", import_range},
      {"Reshape", "allowzero", "", import_reshape},
      {"Shape", "start end", "", import_shape},
      {"Size", "", "", import_size},
      {"Squeeze", "axes", "", import_squeeze},
      {"Trilu", "upper", "", import_triangle},
      {"Unsqueeze", "axes", "", import_unsqueeze},
  };
}

}  // namespace npu::onnx
