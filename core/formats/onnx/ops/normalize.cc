#include "ir/ops/normalize.h"

#include <algorithm>
#include <numeric>

#include "formats/onnx/layers.h"
#include "formats/onnx/operators.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"

namespace npu::onnx {
namespace {

bool is_last_axis(const Emitter& emit, Id x, int64_t axis) {
  return axis == -1 || emit.axis(x, axis) == emit.shape(x).rank() - 1;
}

// Runs `on_rows` with `axis` and all after it made one.
template <class OnRows>
Id over_trailing_axes(Emitter& emit, Id x, int64_t axis, const OnRows& on_rows) {
  if (is_last_axis(emit, x, axis)) return on_rows(x);
  Integers sizes(emit.axis(x, axis), 0);
  sizes.push_back(-1);
  return emit.reshape_to(on_rows(emit.reshape(x, sizes)), emit.shape_of(x));
}

// If the rank is unknown, all axes after the first `kept` are made one while `lower` works.
template <class Lower>
Id with_a_rank(Emitter& emit, Id x, int kept, const Lower& lower) {
  if (emit.shape(x).has_rank()) return lower(x, emit.rank(x));
  Integers sizes(kept, 0);
  sizes.push_back(-1);
  return emit.reshape_to(lower(emit.reshape(x, sizes), kept + 1), emit.shape_of(x));
}

template <Id (*kOnRows)(Emitter&, Id)>
void import_along_axis(NodeReader& reader) {
  const Id x = reader.input(0);
  const int64_t axis = reader.get_integer("axis", reader.opset() < 13 ? 1 : -1);
  if (reader.opset() < 13 || is_last_axis(reader, x, axis)) {
    return reader.give(
        over_trailing_axes(reader, x, axis, [&](Id rows) { return kOnRows(reader, rows); }));
  }
  const int from = reader.axis(x, axis);
  reader.give(with_a_rank(reader, x, from + 1, [&](Id ranked, int rank) {
    return reader.move_axis(kOnRows(reader, reader.move_axis(ranked, from, -1, rank)), -1, from,
                            rank);
  }));
}

Id hardmax_rows(Emitter& emit, Id x) {
  return emit.compute(
      ir::kOneHot,
      {emit.compute(ir::kArgReduce, {x, emit.integer(-1)}, ir::ArgReduce{}), emit.dimension(x, -1),
       emit.scalar(1, emit.type(x)), emit.scalar(0, emit.type(x))},
      ir::OneHot{});
}

float read_epsilon(const NodeReader& reader) { return reader.get_real("epsilon", 1e-5F); }

void import_batch_normalization(NodeReader& reader) {
  require_support(!reader.get_flag("training_mode") && !reader.wants_output(1),
                  "it is in training mode");
  const Id x = reader.input(0);
  const auto parameter = [&](size_t input) {
    return reader.cast(reader.input(input), reader.type(x));
  };
  const Id variance =
      reader.plus(parameter(4), reader.scalar(read_epsilon(reader), reader.type(x)));
  const Id factor = reader.over(parameter(1), reader.unary(UnaryFunction::kSqrt, variance));
  const Id shift = reader.minus(parameter(2), reader.times(parameter(3), factor));
  // Without `spatial`, parameters may be for each element of a sample. MXNet and opsets before 7
  // still give a vector for the channels.
  if (!reader.get_flag("spatial", true) && reader.rank(x) > 2 &&
      (reader.rank(factor) == 1
           ? !ir::compatible(reader.known_size(factor, 0), reader.known_size(x, 1))
           : reader.shape(factor).elements() != reader.known_size(x, 1))) {
    const Id sample = reader.dimensions(x, 1);
    return reader.give(reader.plus(reader.times(x, reader.reshape_to(factor, sample)),
                                   reader.reshape_to(shift, sample)));
  }
  reader.give(with_a_rank(reader, x, 2, [&](Id ranked, int rank) {
    Integers sizes(std::max(rank - 1, 1), 1);
    sizes[0] = -1;
    return reader.plus(reader.times(ranked, reader.reshape(factor, sizes)),
                       reader.reshape(shift, sizes));
  }));
}

void normalize_channels(NodeReader& reader, const ir::Op& op, Ids parameters, std::any attributes) {
  const int rank = reader.rank(reader.input(0));
  require(rank >= 2, "its input must have at least 2 dimensions, got ",
          reader.shape(reader.input(0)));
  parameters.insert(parameters.begin(), reader.channels_last(reader.input(0), rank));
  reader.give(reader.channels_first(
      reader.compute(op, std::move(parameters), std::move(attributes)), rank));
}

void import_instance_normalization(NodeReader& reader) {
  normalize_channels(reader, ir::kGroupNormalize, {reader.input(1), reader.input(2)},
                     ir::GroupNormalize{read_epsilon(reader)});
}

void import_group_normalization(NodeReader& reader) {
  const int64_t groups = reader.get_integer("num_groups");
  require(groups >= 1, "its num_groups is ", groups);
  const auto for_each_channel = [&](Id parameter) {
    // Before version 21 there was one for each group.
    if (reader.opset() >= 21 || reader.shape(parameter).elements() != groups) return parameter;
    const Id count = reader.integers({groups});
    const Id sizes =
        reader.concatenate({count, reader.over(reader.dimension(reader.input(0), 1), count)});
    return reader.reshape(reader.broadcast(reader.reshape(parameter, {-1, 1}), sizes), {-1});
  };
  normalize_channels(reader, ir::kGroupNormalize,
                     {for_each_channel(reader.input(1)), for_each_channel(reader.input(2))},
                     ir::GroupNormalize{read_epsilon(reader), groups});
}

void import_local_response(NodeReader& reader) {
  const int64_t size = reader.get_integer("size");
  require(size >= 1, "its size is ", size);
  require_support(size % 2 == 1, "its size is ", size, ", which is even");
  normalize_channels(reader, ir::kLocalResponseNormalize, {},
                     ir::LocalResponse{size / 2, reader.get_real("bias", 1.0F),
                                       reader.get_real("alpha", 1e-4F) / static_cast<float>(size),
                                       reader.get_real("beta", 0.75F)});
}

Id mean_square(Emitter& emit, Id x, const Integers& axes) {
  return emit.reduce(ReduceFunction::kMean, emit.unary(UnaryFunction::kSquare, x), axes, true);
}

template <bool kCentres>
void import_layer_normalization(NodeReader& reader) {
  const Id x = reader.input(0);
  const int64_t axis = reader.get_integer("axis", -1);
  const float epsilon = read_epsilon(reader);
  reader.give(normalize_layer(reader, x, axis, reader.input(1), reader.optional_input(2),
                              {epsilon, kCentres}),
              0, reader.source_type(kCentres ? 0 : 1));
  if (!reader.wants_output(1) && !reader.wants_output(2)) return;
  Integers axes(reader.rank(x) - reader.axis(x, axis));
  std::iota(axes.begin(), axes.end(), reader.axis(x, axis));
  Id centred = x;
  if (kCentres) {
    const Id mean = reader.reduce(ReduceFunction::kMean, x, axes, true);
    reader.give(mean, 1, Type::kF32);
    centred = reader.minus(x, mean);
  }
  const Id variance = reader.plus(mean_square(reader, centred, axes), reader.scalar(epsilon));
  reader.give(reader.unary(UnaryFunction::kRsqrt, variance), kCentres ? 2 : 1, Type::kF32);
}

void import_lp_normalization(NodeReader& reader) {
  const int64_t power = reader.get_integer("p", 2);
  require(power == 1 || power == 2, "its p is ", power, ", not 1 or 2");
  const Id x = reader.input(0);
  Id norm =
      reader.reduce(ReduceFunction::kSum,
                    reader.unary(power == 1 ? UnaryFunction::kAbs : UnaryFunction::kSquare, x),
                    {reader.get_integer("axis", -1)}, true);
  if (power == 2) norm = reader.unary(UnaryFunction::kSqrt, norm);
  const Id is_zero = reader.binary(BinaryFunction::kEqual, norm, reader.scalar(0, reader.type(x)));
  reader.give(reader.over(x, reader.select(is_zero, reader.scalar(1, reader.type(x)), norm)));
}

void import_mean_variance_normalization(NodeReader& reader) {
  const Integers axes = reader.has("axes") ? reader.get_integers("axes") : Integers{0, 2, 3};
  const Id x = reader.input(0);
  const Id centred = reader.minus(x, reader.reduce(ReduceFunction::kMean, x, axes, true));
  const Id deviation = reader.unary(UnaryFunction::kSqrt, mean_square(reader, centred, axes));
  const Id epsilon = reader.scalar(reader.get_real("epsilon", 1e-9F), reader.type(x));
  reader.give(reader.over(centred, reader.plus(deviation, epsilon)));
}

}  // namespace

Id normalize_layer(Emitter& emit, Id x, int64_t axis, Id scale, Id bias, ir::LayerNormalize how) {
  const auto is_one_row = [&](Id id) {
    if (id == ir::kAbsent) return true;
    const ir::Shape& shape = emit.shape(id);
    return shape.rank() >= 1 && shape[-1] > 1 && shape.elements() == shape[-1];
  };
  if (is_last_axis(emit, x, axis) && is_one_row(scale) && is_one_row(bias)) {
    return emit.compute(ir::kLayerNormalize, {x, scale, bias}, how);
  }
  x = over_trailing_axes(emit, x, axis,
                         [&](Id rows) { return emit.compute(ir::kLayerNormalize, {rows}, how); });
  if (scale != ir::kAbsent) x = emit.times(x, scale);
  return bias != ir::kAbsent ? emit.plus(x, bias) : x;
}

OperatorRows normalize_operators() {
  return {
      {"BatchNormalization", "epsilon momentum spatial training_mode", "Not in training mode",
       import_batch_normalization},
      {"GroupNormalization", "epsilon num_groups stash_type", "", import_group_normalization},
      {"Hardmax", "axis", "", import_along_axis<hardmax_rows>},
      {"InstanceNormalization", "epsilon", "", import_instance_normalization},
      {"LayerNormalization", "axis epsilon stash_type", "", import_layer_normalization<true>},
      {"LogSoftmax", "axis", "", import_along_axis<log_softmax>},
      {"LpNormalization", "axis p", "", import_lp_normalization},
      {"LRN", "alpha beta bias size", "Odd sizes", import_local_response},
      {"MeanVarianceNormalization", "axes epsilon", "", import_mean_variance_normalization},
      {"RMSNormalization", "axis epsilon stash_type", "", import_layer_normalization<false>},
      // ONNX Runtime's optimizer writes this into ONNX's own domain.
      {"SimplifiedLayerNormalization", "axis epsilon stash_type", "",
       import_layer_normalization<false>},
      {"Softmax", "axis", "", import_along_axis<softmax>},
  };
}

}  // namespace npu::onnx
