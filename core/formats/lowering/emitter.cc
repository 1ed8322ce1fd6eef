#include "formats/lowering/emitter.h"

#include <algorithm>
#include <numeric>

#include "ir/ops/convert.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/reduce.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::lowering {

int Emitter::rank(Id id) const {
  require_support(shape(id).has_rank(), "the rank of an operand is not known until it runs");
  return shape(id).rank();
}

int Emitter::axis(Id id, int64_t axis) const {
  const bool needs_rank = axis < 0 || shape(id).has_rank();
  return ir::Shape::dynamic(needs_rank ? rank(id) : limits::kRank).checked_axis(axis);
}

int64_t Emitter::known_size(Id id, int64_t axis) const {
  return shape(id).has_rank() ? shape(id)[shape(id).checked_axis(axis)] : ir::kDynamic;
}

Integers Emitter::known_integers(Id id, std::string_view role) const {
  require(ir::is_integer(type(id)) && ir::bit_width(type(id)) >= 8, role, " is ", type(id),
          ", not an integer");
  require_support(value(id).data != nullptr, role, " is not a constant");
  return *value(id).integers();
}

Id Emitter::reals(const std::vector<float>& numbers) {
  return constant(ir::make_constant(Type::kF32, {std::ssize(numbers)}, numbers.data()));
}

Id Emitter::reals(const std::vector<float>& numbers, const ir::Shape& sizes) {
  ir::check_size(sizes);
  require(sizes.is_fixed() && sizes.elements() == std::ssize(numbers), "it has ",
          counted(numbers.size(), "number"), " for the shape ", sizes);
  return constant(ir::make_constant(Type::kF32, sizes, numbers.data()));
}

Id Emitter::scalar(double number, Type type) {
  return cast(constant(ir::make_constant(Type::kF64, {}, &number)), type);
}

Id Emitter::compute(const ir::Op& op, Ids inputs, std::any attributes, ir::Value declared) {
  return compute_all(op, std::move(inputs), std::move(attributes), {std::move(declared)})[0];
}

Ids Emitter::compute_all(const ir::Op& op, Ids inputs, std::any attributes,
                         std::vector<ir::Value> declared) {
  return draft_.add_node({&op, std::move(inputs), {}, std::move(attributes), {}, source_},
                         std::move(declared));
}

Id Emitter::unary(UnaryFunction function, Id x, float alpha) {
  return compute(ir::kUnary, {x}, ir::Unary{.function = function, .alpha = alpha});
}

Id Emitter::clamp(Id x, ir::Activation bounds) {
  return compute(ir::kUnary, {x}, ir::Unary{UnaryFunction::kClamp, bounds});
}

Id Emitter::binary(BinaryFunction function, Id a, Id b) {
  return compute(ir::kBinary, {a, b}, ir::Binary{function});
}

Id Emitter::select(Id condition, Id if_true, Id if_false) {
  return compute(ir::kSelect, {condition, if_true, if_false}, ir::Select{});
}

Id Emitter::cast(Id x, Type to) {
  return type(x) == to ? x : compute(ir::kCast, {x}, {}, typed(to));
}

Id Emitter::reduce(ReduceFunction function, Id x, const Integers& axes, bool keep_dimensions) {
  return compute(ir::kReduce, {x, integers(axes)}, ir::Reduce{function, keep_dimensions});
}

Id Emitter::matmul(Id a, Id b, bool transpose_a, bool transpose_b) {
  return compute(ir::kMatMul, {a, b}, ir::MatMul{transpose_a, transpose_b});
}

Id Emitter::arg_max(Id x, int64_t axis) {
  return compute(ir::kArgReduce, {x, integers({axis})}, ir::ArgReduce{}, typed(Type::kS64));
}

Id Emitter::count_up(Id count) {
  return compute(ir::kRange, {integer(0), reshape(cast(count, Type::kS64), {}), integer(1)});
}

Id Emitter::shape_of(Id x) { return compute(ir::kShapeOf, {x}); }

Id Emitter::dimensions(Id x, int64_t first, int64_t last) {
  return slice(shape_of(x), 0, first, last);
}

Id Emitter::dimension(Id x, int64_t axis) {
  if (shape(x).has_rank()) shape(x).checked_axis(axis);
  require(axis < limits::kRank, "axis ", axis, " is outside any shape");
  return dimensions(x, axis, axis == -1 ? INT64_MAX : axis + 1);
}

Id Emitter::reshape(Id x, const Integers& sizes) {
  return compute(ir::kReshape, {x, integers(sizes)}, ir::Reshape{.zero_copies = true});
}

Id Emitter::reshape_to(Id x, Id sizes) { return compute(ir::kReshape, {x, sizes}); }

Id Emitter::expand_dimensions(Id x, const Integers& axes) {
  return axes.empty() ? x : compute(ir::kExpandDimensions, {x, integers(axes)});
}

Id Emitter::squeeze(Id x, const Integers& axes) {
  return axes.empty() ? x : compute(ir::kSqueeze, {x, integers(axes)});
}

Id Emitter::broadcast(Id x, Id sizes) { return compute(ir::kBroadcast, {x, sizes}); }

Id Emitter::transpose(Id x, const Integers& permutation) {
  return compute(ir::kTranspose, {x, integers(permutation)});
}

Id Emitter::move_axis(Id x, int from, int to, int rank) {
  const ir::Shape axes = ir::Shape::dynamic(rank);
  from = axes.checked_axis(from);
  to = axes.checked_axis(to);
  if (from == to) return x;
  Integers permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return transpose(x, permutation);
}

Id Emitter::concatenate(Ids parts, int64_t axis) {
  return compute(ir::kConcatenate, std::move(parts), ir::Concatenate{axis});
}

Id Emitter::gather(Id x, Id indices, int64_t axis) {
  return compute(ir::kGather, {x, indices}, ir::Gather{axis});
}

Id Emitter::slice(Id x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  ir::Shape::dynamic(shape(x).has_rank() ? rank(x) : limits::kRank).checked_axis(axis);
  // Counted from the end, the subscript opens with an ellipsis.
  const int64_t entries = std::abs(axis) + 1;
  const int64_t place = axis < 0 ? 1 : axis;
  const auto subscript = [&](int64_t others, int64_t own) {
    Integers numbers(entries, others);
    numbers[place] = own;
    return integers(numbers);
  };
  const uint32_t whole = ~(uint32_t{1} << place);
  return compute(ir::kSlice, {x, subscript(0, begin), subscript(0, end), subscript(1, step)},
                 ir::Slice{.no_begin = whole, .no_end = whole, .ellipsis = axis < 0 ? 1U : 0});
}

Id Emitter::pad(Id x, const std::vector<ir::Margin>& margins) {
  Integers amounts;
  for (const ir::Margin& margin : margins) {
    amounts.insert(amounts.end(), {margin.before, margin.after});
  }
  if (std::ranges::count(amounts, 0) == std::ssize(amounts)) return x;
  const ir::Value table = ir::make_constant(Type::kS64, {std::ssize(margins), 2}, amounts.data());
  return compute(ir::kPad, {x, constant(table)}, ir::Pad{});
}

Id Emitter::pad_or_crop(Id x, Id before, Id after, Id fill) {
  const Id amounts =
      concatenate({expand_dimensions(before, {1}), expand_dimensions(after, {1})}, 1);
  const Id added = binary(BinaryFunction::kMaximum, amounts, integer(0));
  return compute(ir::kSlice,
                 {compute(ir::kPad, {x, added, fill}, ir::Pad{}), minus(added, amounts)},
                 ir::Slice{ir::Slice::Bounds::kMargins});
}

}  // namespace npu::lowering
