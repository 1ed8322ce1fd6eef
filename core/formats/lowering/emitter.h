#pragma once

#include <any>
#include <utility>
#include <vector>

#include "formats/lowering/draft.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/reduce.h"

namespace npu::lowering {

using Integers = std::vector<int64_t>;
using ir::BinaryFunction;
using ir::ReduceFunction;
using ir::Type;
using ir::UnaryFunction;

// The words in which lowerings are written. Each adds nodes for one source operator to a draft, and
// works with dynamic dimensions. A negative axis counts from the end.
//
// The order in which C++ evaluates arguments only changes the order of nodes, so calls may nest.
class Emitter {
 public:
  Emitter(Draft& draft, ir::Source source) : draft_(draft), source_(std::move(source)) {}

  Draft& draft() const { return draft_; }
  const ir::Source& source() const { return source_; }

  const ir::Value& value(Id id) const { return draft_.value(id); }
  Type type(Id id) const { return value(id).type; }
  // It may be dynamic, or unranked.
  const ir::Shape& shape(Id id) const { return value(id).shape; }
  // `unsupported` if only a run can tell, so ask only when there is no other way.
  int rank(Id id) const;
  // Counted from the front. It needs the rank only if it is negative.
  int axis(Id id, int64_t axis) const;
  // The size of an axis, which is dynamic if the rank is unknown. The axis must exist.
  int64_t known_size(Id id, int64_t axis) const;
  // The contents of an integer tensor. `unsupported` unless it is a constant.
  Integers known_integers(Id id, std::string_view role) const;

  Id constant(ir::Value value) { return draft_.add_constant(std::move(value)); }
  // An s64 vector, and an s64 scalar.
  Id integers(const Integers& numbers) { return constant(ir::make_integers(numbers)); }
  Id integer(int64_t number) { return constant(ir::make_constant(Type::kS64, {}, &number)); }
  Id reals(const std::vector<float>& numbers);
  // The count of numbers must fit the sizes.
  Id reals(const std::vector<float>& numbers, const ir::Shape& sizes);
  Id scalar(double number, Type type = Type::kF32);

  // `declared` is for a rule that reads its output's type or quantization.
  Id compute(const ir::Op& op, Ids inputs, std::any attributes = {}, ir::Value declared = {});
  Ids compute_all(const ir::Op& op, Ids inputs, std::any attributes,
                  std::vector<ir::Value> declared);

  Id unary(UnaryFunction function, Id x, float alpha = 1);
  Id clamp(Id x, ir::Activation bounds);
  Id binary(BinaryFunction function, Id a, Id b);
  Id plus(Id a, Id b) { return binary(BinaryFunction::kAdd, a, b); }
  Id minus(Id a, Id b) { return binary(BinaryFunction::kSubtract, a, b); }
  Id times(Id a, Id b) { return binary(BinaryFunction::kMultiply, a, b); }
  Id over(Id a, Id b) { return binary(BinaryFunction::kDivide, a, b); }
  Id equal(Id a, Id b) { return binary(BinaryFunction::kEqual, a, b); }
  Id greater(Id a, Id b) { return binary(BinaryFunction::kGreater, a, b); }
  Id select(Id condition, Id if_true, Id if_false);
  Id cast(Id x, Type to);
  Id reduce(ReduceFunction function, Id x, const Integers& axes, bool keep_dimensions);
  Id matmul(Id a, Id b, bool transpose_a = false, bool transpose_b = false);

  Id arg_max(Id x, int64_t axis);
  // 0, 1, ... up to a count that is an integer tensor of one element, as s64.
  Id count_up(Id count);

  // These give a shape as an s64 vector: all of it, or axes [first, last).
  Id shape_of(Id x);
  Id dimensions(Id x, int64_t first, int64_t last = INT64_MAX);
  // This gives one size as an s64 vector.
  Id dimension(Id x, int64_t axis);
  // A size of 0 copies the input's on that axis, and one may be -1.
  Id reshape(Id x, const Integers& sizes);
  // Here a size of 0 is an empty axis.
  Id reshape_to(Id x, Id sizes);
  Id expand_dimensions(Id x, const Integers& axes);
  Id squeeze(Id x, const Integers& axes);
  Id broadcast(Id x, Id sizes);
  Id transpose(Id x, const Integers& permutation);
  Id move_axis(Id x, int from, int to, int rank);
  // Kernels are channel-last. A pass cancels the transposes that these add.
  Id channels_last(Id x, int rank) { return move_axis(x, 1, rank - 1, rank); }
  Id channels_first(Id x, int rank) { return move_axis(x, rank - 1, 1, rank); }
  Id concatenate(Ids parts, int64_t axis = 0);
  Id gather(Id x, Id indices, int64_t axis = 0);
  // This is a NumPy subscript on one axis.
  Id slice(Id x, int64_t axis, int64_t begin, int64_t end = INT64_MAX, int64_t step = 1);
  // Pads with real zeros. There is a margin for each axis.
  Id pad(Id x, const std::vector<ir::Margin>& margins);
  // Takes s64 vectors with an entry for each axis. A negative one crops. The fill is as kPad's.
  Id pad_or_crop(Id x, Id before, Id after, Id fill = ir::kAbsent);

 private:
  Draft& draft_;
  ir::Source source_;
};

// Returns what to pass as `declared` to ask for a type.
inline ir::Value typed(Type type) { return ir::make_value(type, ir::Shape::unranked()); }

}  // namespace npu::lowering
