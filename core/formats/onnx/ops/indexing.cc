// Operators that go where their data says.

#include "ir/ops/indexing.h"

#include "formats/onnx/operators.h"
#include "ir/ops/distinct.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

void import_gather(NodeReader& reader) {
  reader.give(
      reader.compute(ir::kGather, {reader.input(0), reader.input(1)},
                     ir::Gather{.axis = reader.get_integer("axis", 0), .wraps_negative = true}));
}

void import_gather_elements(NodeReader& reader) {
  reader.give(reader.compute(ir::kGatherElements, {reader.input(0), reader.input(1)},
                             ir::AlongAxis{reader.get_integer("axis", 0)}));
}

void import_gather_places(NodeReader& reader) {
  reader.give(reader.compute(
      ir::kGatherPlaces, {reader.input(0), reader.input(1)},
      ir::GatherPlaces{.batch_axes = reader.get_integer("batch_dims", 0), .wraps_negative = true}));
}

ir::Combine read_combine(const NodeReader& reader) {
  const std::string_view reduction = reader.get_text("reduction", "none");
  if (reduction == "none") return ir::Combine::kReplace;
  if (reduction == "add") return ir::Combine::kAdd;
  if (reduction == "mul") return ir::Combine::kMultiply;
  if (reduction == "max") return ir::Combine::kMaximum;
  require_support(reduction == "min", "its reduction is ", quote(reduction),
                  ", not none, add, mul, max or min");
  return ir::Combine::kMinimum;
}

void import_scatter_elements(NodeReader& reader) {
  reader.give(reader.compute(ir::kScatterElements,
                             {reader.input(0), reader.input(1), reader.input(2)},
                             ir::AlongAxis{reader.get_integer("axis", 0), read_combine(reader)}));
}

void import_scatter_places(NodeReader& reader) {
  reader.give(reader.compute(ir::kScatter, {reader.input(0), reader.input(1), reader.input(2)},
                             ir::Scatter{.combine = read_combine(reader), .wraps_negative = true}));
}

void import_tensor_scatter(NodeReader& reader) {
  const Id cache = reader.input(0);
  const Id update = reader.input(1);
  const int rank = reader.rank(cache);
  const int axis = reader.shape(cache).checked_axis(reader.get_integer("axis", -2));
  require(axis > 0, "its axis is the batch");
  const std::string_view mode = reader.get_text("mode", "linear");
  require(mode == "linear" || mode == "circular", "its mode is ", quote(mode),
          ", not linear or circular");
  const auto laid_along = [&](Id vector, int along) {
    Integers sizes(rank, 1);
    sizes[along] = -1;
    return reader.reshape(vector, sizes);
  };
  Id places = laid_along(
      reader.compute(ir::kRange,
                     {reader.integer(0), reader.dimension(update, axis), reader.integer(1)}),
      axis);
  if (reader.has_input(2)) places = reader.plus(places, laid_along(reader.input(2), 0));
  if (mode == "circular") {
    places = reader.binary(BinaryFunction::kFloorModulo, places, reader.dimension(cache, axis));
  }
  reader.give(reader.compute(ir::kScatterElements,
                             {cache, reader.broadcast(places, reader.shape_of(update)), update},
                             ir::AlongAxis{axis}));
}

void import_one_hot(NodeReader& reader) {
  Id indices = reader.cast(reader.input(0), Type::kS64);
  const Id depth = reader.reshape(reader.cast(reader.input(1), Type::kS64), {});
  if (reader.opset() >= 11) {
    indices = reader.select(reader.binary(BinaryFunction::kLess, indices, reader.integer(0)),
                            reader.plus(indices, depth), indices);
  }
  const Id values = reader.reshape(reader.input(2), {2});
  const Id result = reader.compute(
      ir::kOneHot, {indices, depth, reader.slice(values, 0, 1, 2), reader.slice(values, 0, 0, 1)},
      ir::OneHot{reader.get_integer("axis", -1)});
  reader.give(result, 0, reader.source_type(2));
}

void import_non_zero(NodeReader& reader) {
  Id x = reader.input(0);
  if (reader.type(x) == Type::kF64) x = reader.cast(x, Type::kPred);
  reader.give(reader.transpose(reader.compute(ir::kNonZero, {x}), {1, 0}));
}

// Without an axis, these operators work on all the elements in a row.
Id input_with_an_axis(NodeReader& reader) {
  return reader.has("axis") ? reader.input(0) : reader.reshape(reader.input(0), {-1});
}

void import_compress(NodeReader& reader) {
  const Id kept = reader.squeeze(reader.compute(ir::kNonZero, {reader.input(1)}), {1});
  reader.give(reader.gather(input_with_an_axis(reader), kept, reader.get_integer("axis", 0)));
}

void import_unique(NodeReader& reader) {
  const Id x = input_with_an_axis(reader);
  const int axis = reader.axis(x, reader.get_integer("axis", 0));
  const Ids found =
      reader.compute_all(ir::kUnique, {x}, ir::Unique{axis, reader.get_flag("sorted", true)},
                         std::vector<ir::Value>(3));
  reader.give(reader.gather(x, found[0], axis));
  for (size_t index = 0; index < found.size(); ++index) reader.give(found[index], index + 1);
}

}  // namespace

OperatorRows indexing_operators() {
  return {
      {"Compress", "axis", "", import_compress},
      {"Gather", "axis", "", import_gather},
      {"GatherElements", "axis", "", import_gather_elements},
      {"GatherND", "batch_dims", "", import_gather_places},
      {"NonZero", "", "", import_non_zero},
      {"OneHot", "axis", "", import_one_hot},
      {"Scatter", "axis", "", import_scatter_elements},
      {"ScatterElements", "axis reduction", "No reduction by mean", import_scatter_elements},
      {"ScatterND", "reduction", "No reduction by mean", import_scatter_places},
      {"TensorScatter", "axis mode", "", import_tensor_scatter},
      {"Unique", "axis sorted", "", import_unique},
  };
}

}  // namespace npu::onnx
