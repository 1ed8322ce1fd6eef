// Operators that copy elements to places which shapes and attributes decide.

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "formats/onnx/choice.h"
#include "formats/onnx/operators.h"
#include "ir/ops/indexing.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::onnx {
namespace {

void import_transpose(NodeReader& reader) {
  const Id x = reader.input(0);
  Integers permutation = reader.get_integers("perm");
  if (permutation.empty() && !reader.shape(x).has_rank()) {
    const Id back = reader.integer(-1);
    const Id last = reader.plus(reader.shape_of(reader.shape_of(x)), back);
    return reader.give(
        reader.compute(ir::kTranspose, {x, reader.compute(ir::kRange, {last, back, back})}));
  }
  if (permutation.empty()) {
    permutation.resize(reader.rank(x));
    std::iota(permutation.rbegin(), permutation.rend(), 0);
  }
  reader.give(reader.transpose(x, permutation));
}

void import_concatenate(NodeReader& reader) {
  reader.give(reader.concatenate(reader.inputs(), reader.get_integer("axis")));
}

// Parts as large as it takes to cover the axis, and what is left over as the last.
Id rounded_up_parts(NodeReader& reader, Id x, int64_t axis, int64_t parts) {
  const ir::Shape& shape = reader.shape(x);
  if (shape.has_rank()) {
    const int64_t size = shape[shape.checked_axis(axis)];
    if (size != ir::kDynamic && size % parts == 0) return ir::kAbsent;
  }
  const Id size = reader.over(reader.plus(reader.dimension(x, axis), reader.integer(parts - 1)),
                              reader.integer(parts));
  return reader.concatenate(
      {reader.broadcast(size, reader.integers({parts - 1})), reader.integers({-1})});
}

void import_split(NodeReader& reader) {
  const Id x = reader.input(0);
  const int64_t axis = reader.get_integer("axis", 0);
  const auto parts = static_cast<int64_t>(reader.output_count());
  require(parts > 0 && reader.get_integer("num_outputs", parts) == parts, "it has ",
          counted(parts, "output"), ", and num_outputs is ", reader.get_integer("num_outputs", 0));
  Id sizes = reader.integers_or_input("split", 1);
  if (sizes == ir::kAbsent && reader.has("num_outputs")) {
    sizes = rounded_up_parts(reader, x, axis, parts);
  }
  const Ids results = reader.compute_all(ir::kSplit, {x, reader.integer(axis), sizes}, {},
                                         std::vector<ir::Value>(parts));
  for (size_t part = 0; part < results.size(); ++part) reader.give(results[part], part);
}

// A slice of constants, as the one subscript that the passes know. `operands` follow kAxes.
std::optional<Id> constant_slice(NodeReader& reader, const Ids& operands) {
  const ir::Shape& shape = reader.shape(operands[0]);
  const int64_t count = reader.shape(operands[1]).elements();
  if (count < 0 || count > limits::kRank) return {};
  // Starts, ends, axes and steps.
  Integers lists[] = {{}, {}, Integers(count), Integers(count, 1)};
  Integers& axes = lists[2];
  std::iota(axes.begin(), axes.end(), 0);
  for (size_t index = 1; index < operands.size(); ++index) {
    if (operands[index] == ir::kAbsent) continue;
    const ir::Value& given = reader.value(operands[index]);
    if (!given.data || given.shape != ir::Shape{count}) return {};
    lists[index - 1] = reader.known_integers(operands[index], "its bounds");
  }
  int rank = shape.rank();
  for (const int64_t axis : shape.has_rank() ? Integers{} : axes) {
    if (axis < 0 || axis >= limits::kRank) return {};
    rank = std::max(rank, static_cast<int>(axis) + 1);
  }
  if (rank < 0) return {};

  const ir::Shape frame = ir::Shape::dynamic(rank);
  const uint32_t whole = ~ir::axis_mask(frame, axes) & ((uint32_t{1} << rank) - 1);
  const auto spread = [&](const Integers& numbers, int64_t elsewhere) {
    Integers entries(rank, elsewhere);
    for (int64_t i = 0; i < count; ++i) entries[frame.checked_axis(axes[i])] = numbers[i];
    return reader.integers(entries);
  };
  return reader.compute(
      ir::kSlice,
      {operands[0], spread(lists[0], 0), spread(lists[1], INT64_MAX), spread(lists[3], 1)},
      ir::Slice{.no_begin = whole, .no_end = whole, .begins_inside = true});
}

void import_slice(NodeReader& reader) {
  const Ids operands{reader.input(0), reader.integers_or_input("starts", 1),
                     reader.integers_or_input("ends", 2), reader.integers_or_input("axes", 3),
                     reader.optional_input(4)};
  require(operands[1] != ir::kAbsent && operands[2] != ir::kAbsent, "it lacks starts or ends");
  const std::optional<Id> plain = constant_slice(reader, operands);
  reader.give(plain ? *plain
                    : reader.compute(ir::kSlice, operands, ir::Slice{ir::Slice::Bounds::kAxes}));
}

ir::PadMode read_pad_mode(const NodeReader& reader) {
  return read_choice<ir::PadMode>(reader, "mode",
                                  {{"constant", ir::PadMode::kFill},
                                   {"reflect", ir::PadMode::kMirror},
                                   {"edge", ir::PadMode::kRepeatEdge},
                                   {"wrap", ir::PadMode::kWrap}});
}

// The result has the shape [rank, 2].
Id read_pad_amounts(NodeReader& reader) {
  const Id pads = reader.integers_or_input("pads", 1);
  require(pads != ir::kAbsent, "it has no pads");
  const Id pairs = reader.transpose(reader.reshape(pads, {2, -1}), {1, 0});
  if (!reader.has_input(3)) return pairs;
  const Id none =
      reader.broadcast(reader.integer(0), reader.integers({reader.rank(reader.input(0)), 2}));
  return reader.compute(ir::kScatter, {none, reader.expand_dimensions(reader.input(3), {1}), pairs},
                        ir::Scatter{.wraps_negative = true});
}

// Reflects or wraps an axis of this size any number of times, which kPad does only once.
Id pad_by_gathering(NodeReader& reader, Id x, int axis, int64_t size, ir::Margin margin,
                    ir::PadMode mode) {
  const Id positions = reader.compute(
      ir::kRange,
      {reader.integer(-margin.before), reader.integer(size + margin.after), reader.integer(1)});
  const Id period =
      reader.integer(mode == ir::PadMode::kWrap ? size : std::max<int64_t>(2 * size - 2, 1));
  Id cells = reader.binary(BinaryFunction::kFloorModulo, positions, period);
  if (mode == ir::PadMode::kMirror) {
    cells = reader.binary(BinaryFunction::kMinimum, cells, reader.minus(period, cells));
  }
  return reader.gather(x, cells, axis);
}

// Pads the axes whose margins are known to be too wide for kPad, and takes those out of `amounts`.
Id pad_short_axes(NodeReader& reader, Id x, Id& amounts, ir::PadMode mode) {
  const ir::Shape& shape = reader.shape(x);
  const ir::Value& given = reader.value(amounts);
  if (!given.data || given.type != Type::kS64 || given.shape[0] != shape.rank()) return x;
  Integers rest;
  int axis = 0;
  for (ir::Margin margin : ir::margins(given)) {
    const int64_t size = shape[axis];
    if (size > 0 && std::max(margin.before, margin.after) >= size) {
      x = pad_by_gathering(reader, x, axis, size, std::exchange(margin, {}), mode);
    }
    rest.insert(rest.end(), {margin.before, margin.after});
    ++axis;
  }
  amounts = reader.constant(ir::make_constant(Type::kS64, given.shape, rest.data()));
  return x;
}

void import_pad(NodeReader& reader) {
  Id x = reader.input(0);
  const ir::PadMode mode = read_pad_mode(reader);
  Id amounts = read_pad_amounts(reader);
  const std::optional<Integers> known =
      reader.type(amounts) == Type::kS64 ? reader.value(amounts).integers() : std::nullopt;
  Id crops = ir::kAbsent;
  if (!known || std::ranges::any_of(*known, [](int64_t amount) { return amount < 0; })) {
    const Id added = reader.binary(BinaryFunction::kMaximum, amounts, reader.integer(0));
    crops = reader.minus(added, amounts);
    amounts = added;
  }
  const auto cropped = [&](Id id) {
    return crops == ir::kAbsent
               ? id
               : reader.compute(ir::kSlice, {id, crops}, ir::Slice{ir::Slice::Bounds::kMargins});
  };
  // Only what is left is repeated, whereas a crop may reach into the fill of the other side.
  if (mode != ir::PadMode::kFill) x = cropped(x);
  if (mode == ir::PadMode::kMirror || mode == ir::PadMode::kWrap) {
    x = pad_short_axes(reader, x, amounts, mode);
  }
  Id fill = reader.optional_input(2);
  if (reader.has("value")) fill = reader.scalar(reader.get_real("value"), reader.type(x));
  if (fill != ir::kAbsent && (mode != ir::PadMode::kFill || reader.shape(fill).elements() == 0)) {
    fill = ir::kAbsent;
  }
  x = reader.compute(ir::kPad, {x, amounts, fill}, ir::Pad{mode});
  reader.give(mode == ir::PadMode::kFill ? cropped(x) : x);
}

void import_expand(NodeReader& reader) {
  reader.give(reader.compute(ir::kBroadcast, {reader.input(0), reader.input(1)},
                             ir::Broadcast{.is_mutual = true}));
}

void import_tile(NodeReader& reader) {
  reader.give(reader.compute(ir::kTile, {reader.input(0), reader.input(1)}));
}

void import_reverse_sequence(NodeReader& reader) {
  reader.give(reader.compute(ir::kReverseSequence, {reader.input(0), reader.input(1)},
                             ir::ReverseSequence{reader.get_integer("time_axis", 0),
                                                 reader.get_integer("batch_axis", 1)}));
}

}  // namespace

OperatorRows movement_operators() {
  return {
      {"Concat", "axis", "", import_concatenate},
      {"Expand", "", "", import_expand},
      {"Pad", "mode pads value",
       "Reflects or wraps more than once only if pads and sizes are fixed", import_pad},
      {"ReverseSequence", "batch_axis time_axis", "", import_reverse_sequence},
      {"Slice", "starts ends axes", "", import_slice},
      {"Split", "axis split num_outputs", "", import_split},
      {"Tile", "", "", import_tile},
      {"Transpose", "perm", "", import_transpose},
  };
}

}  // namespace npu::onnx
