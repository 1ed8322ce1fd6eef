// Operators that combine or rank the elements along axes, and the losses.

#include "ir/ops/reduce.h"

#include <limits>
#include <numeric>

#include "formats/onnx/layers.h"
#include "formats/onnx/operators.h"
#include "ir/ops/indexing.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

struct Reduction {
  Id axes;
  bool keep_dimensions;

  Id apply(Emitter& emitter, ReduceFunction function, Id x) const {
    return emitter.compute(ir::kReduce, {x, axes}, ir::Reduce{function, keep_dimensions});
  }
};

Id every_axis_of(NodeReader& reader, Id x) {
  if (!reader.shape(x).has_rank()) {
    const Id rank = reader.shape_of(reader.shape_of(x));
    return reader.compute(ir::kRange, {reader.integer(0), rank, reader.integer(1)});
  }
  Integers axes(reader.rank(x));
  std::iota(axes.begin(), axes.end(), 0);
  return reader.integers(axes);
}

Reduction read_reduction(NodeReader& reader) {
  Id axes = reader.integers_or_input("axes", 1);
  const int64_t count = axes == ir::kAbsent ? 0 : reader.shape(axes).elements();
  if (!reader.get_flag("noop_with_empty_axes")) {
    require_support(count != ir::kDynamic, "only a run can tell whether it has any axes");
    if (count == 0) axes = every_axis_of(reader, reader.input(0));
  } else if (count == 0) {
    axes = reader.integers({});
  }
  return {axes, reader.get_flag("keepdims", true)};
}

// The IR ranks these two as the signed integers that hold them.
Id rankable(NodeReader& reader, Id x) {
  return ir::is_one_of(reader.type(x), {Type::kU16, Type::kU32}) ? reader.cast(x, Type::kS64) : x;
}

template <ReduceFunction kFunction>
void import_reduce(NodeReader& reader) {
  reader.give(read_reduction(reader).apply(reader, kFunction, reader.input(0)));
}

template <ReduceFunction kFunction>
void import_reduce_extreme(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id extreme = read_reduction(reader).apply(reader, kFunction, rankable(reader, x));
  reader.give(reader.cast(extreme, reader.type(x)));
}

template <UnaryFunction kFunction>
void import_sum_of(NodeReader& reader) {
  const Id terms = reader.unary(kFunction, reader.input(0));
  reader.give(read_reduction(reader).apply(reader, ReduceFunction::kSum, terms));
}

// Integers take roots and logarithms as doubles.
template <Id (*kFormula)(NodeReader&, Id, const Reduction&)>
void import_real_reduction(NodeReader& reader) {
  const Type type = reader.type(reader.input(0));
  const Id x = reader.cast(reader.input(0), ir::is_integer(type) ? Type::kF64 : type);
  reader.give(reader.cast(kFormula(reader, x, read_reduction(reader)), type));
}

Id euclidean_norm(NodeReader& reader, Id x, const Reduction& reduction) {
  const Id squares = reader.unary(UnaryFunction::kSquare, x);
  return reader.unary(UnaryFunction::kSqrt, reduction.apply(reader, ReduceFunction::kSum, squares));
}

Id log_of_sum(NodeReader& reader, Id x, const Reduction& reduction) {
  return reader.unary(UnaryFunction::kLog, reduction.apply(reader, ReduceFunction::kSum, x));
}

// Taking the largest element out keeps the exponentials in range, unless it is infinite.
Id log_sum_exp(NodeReader& reader, Id x, const Reduction& reduction) {
  const Type type = reader.type(x);
  const Id largest = Reduction{reduction.axes, true}.apply(reader, ReduceFunction::kMax, x);
  const Id is_finite =
      reader.binary(BinaryFunction::kLess, reader.unary(UnaryFunction::kAbs, largest),
                    reader.scalar(std::numeric_limits<double>::infinity(), type));
  const Id shift = reader.select(is_finite, largest, reader.scalar(0, type));
  const Id powers = reader.unary(UnaryFunction::kExp, reader.minus(x, shift));
  return reader.plus(log_of_sum(reader, powers, reduction),
                     reduction.apply(reader, ReduceFunction::kMax, shift));
}

template <bool kSmallest>
void import_arg_extreme(NodeReader& reader) {
  Id x = rankable(reader, reader.input(0));
  const int64_t axis = reader.get_integer("axis", 0);
  const bool takes_last = reader.get_flag("select_last_index");
  if (takes_last) x = reader.compute(ir::kReverse, {x, reader.integers({axis})});
  Id index = reader.compute(ir::kArgReduce, {x, reader.integer(axis)}, ir::ArgReduce{kSmallest},
                            typed(Type::kS64));
  if (takes_last) {
    const Id size = reader.reshape(reader.dimension(x, axis), {});
    index = reader.minus(reader.minus(size, reader.integer(1)), index);
  }
  reader.give(reader.get_flag("keepdims", true) ? reader.expand_dimensions(index, {axis}) : index);
}

void import_top_k(NodeReader& reader) {
  const Id x = reader.input(0);
  // The last axis need not move, whatever the rank.
  const int64_t given = reader.get_integer("axis", -1);
  const int rank = given == -1 ? 1 : reader.rank(x);
  const int axis = given == -1 ? 0 : reader.axis(x, given);
  const Id k = reader.opset() < 10 ? reader.integer(reader.get_integer("k")) : reader.input(1);
  const Ids top = reader.compute_all(
      ir::kTopK, {reader.move_axis(rankable(reader, x), axis, rank - 1, rank), k},
      ir::TopK{.smallest = !reader.get_flag("largest", true)}, {{}, typed(Type::kS64)});
  reader.give(reader.move_axis(reader.cast(top[0], reader.type(x)), rank - 1, axis, rank));
  reader.give(reader.move_axis(top[1], rank - 1, axis, rank), 1);
}

template <bool kMultiplies>
void import_cumulative(NodeReader& reader) {
  reader.give(reader.compute(
      ir::kCumulativeSum, {reader.input(0), reader.input(1)},
      ir::CumulativeSum{reader.get_flag("exclusive"), reader.get_flag("reverse"), kMultiplies}));
}

// The argument is [batch, classes, ...]. Inputs 1 and 2 hold the labels and the classes' weights.
Id likelihood_loss(NodeReader& reader, Id log_probabilities) {
  const std::string_view reduction = reader.get_text("reduction", "mean");
  require(reduction == "none" || reduction == "sum" || reduction == "mean", "its reduction is ",
          quote(reduction), ", not none, sum or mean");
  const Type type = reader.type(log_probabilities);
  const Id given = reader.cast(reader.input(1), Type::kS64);
  const auto unless_ignored = [&](Id x) {
    if (!reader.has("ignore_index")) return x;
    const Id ignored = reader.integer(reader.get_integer("ignore_index"));
    return reader.select(reader.binary(BinaryFunction::kEqual, given, ignored),
                         reader.scalar(0, reader.type(x)), x);
  };
  const Id labels = unless_ignored(given);
  const Id picked =
      reader.compute(ir::kGatherElements,
                     {log_probabilities, reader.expand_dimensions(labels, {1})}, ir::AlongAxis{1});
  const Id weights = reader.has_input(2)
                         ? reader.gather(reader.input(2), labels)
                         : reader.broadcast(reader.scalar(1, type), reader.shape_of(labels));
  const Id losses = unless_ignored(
      reader.times(reader.unary(UnaryFunction::kNegate, reader.squeeze(picked, {1})), weights));
  if (reduction == "none") return losses;
  const Reduction all{every_axis_of(reader, losses), false};
  const Id total = all.apply(reader, ReduceFunction::kSum, losses);
  if (reduction == "sum") return total;
  return reader.over(total, all.apply(reader, ReduceFunction::kSum, unless_ignored(weights)));
}

void import_likelihood_loss(NodeReader& reader) {
  reader.give(likelihood_loss(reader, reader.input(0)));
}

void import_cross_entropy_loss(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id rows = log_softmax(reader, reader.transpose(reader.reshape(x, {0, 0, -1}), {0, 2, 1}));
  const Id log_probabilities =
      reader.reshape_to(reader.transpose(rows, {0, 2, 1}), reader.shape_of(x));
  reader.give(likelihood_loss(reader, log_probabilities));
  reader.give(log_probabilities, 1);
}

}  // namespace

OperatorRows reduce_operators() {
  const char* reducing = "axes keepdims noop_with_empty_axes";
  return {
      {"ArgMax", "axis keepdims select_last_index", "", import_arg_extreme<false>},
      {"ArgMin", "axis keepdims select_last_index", "", import_arg_extreme<true>},
      {"CumProd", "exclusive reverse", "", import_cumulative<true>},
      {"CumSum", "exclusive reverse", "", import_cumulative<false>},
      {"NegativeLogLikelihoodLoss", "ignore_index reduction", "", import_likelihood_loss},
      {"ReduceL1", reducing, "", import_sum_of<UnaryFunction::kAbs>},
      {"ReduceL2", reducing, "", import_real_reduction<euclidean_norm>},
      {"ReduceLogSum", reducing, "", import_real_reduction<log_of_sum>},
      {"ReduceLogSumExp", reducing, "", import_real_reduction<log_sum_exp>},
      {"ReduceMax", reducing, "", import_reduce_extreme<ReduceFunction::kMax>},
      {"ReduceMean", reducing, "", import_reduce<ReduceFunction::kMean>},
      {"ReduceMin", reducing, "", import_reduce_extreme<ReduceFunction::kMin>},
      {"ReduceProd", reducing, "", import_reduce<ReduceFunction::kProduct>},
      {"ReduceSum", reducing, "", import_reduce<ReduceFunction::kSum>},
      {"ReduceSumSquare", reducing, "", import_sum_of<UnaryFunction::kSquare>},
      {"SoftmaxCrossEntropyLoss", "ignore_index reduction", "", import_cross_entropy_loss},
      {"TopK", "axis k largest sorted", "", import_top_k},
  };
}

}  // namespace npu::onnx
