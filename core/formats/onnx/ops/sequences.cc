#include <optional>

#include "formats/onnx/operators.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/sequence.h"
#include "ir/ops/control.h"
#include "ir/ops/indexing.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::onnx {
namespace {

// A longer split is packed, so that one node cannot make a huge graph.
constexpr int64_t kLongestSplitList = 4096;

Operand list_of(Type source_type, Ids items = {}) {
  return {.source_type = source_type, .form = Form::kList, .parts = std::move(items)};
}

const Operand& sequence_input(const NodeReader& reader) {
  require(reader.operand(0).is_sequence(), "its first input is not a sequence");
  return reader.operand(0);
}

Id tensor_input(const NodeReader& reader, size_t input) {
  require_support(reader.operand(input).form != Form::kClassNames, "it reads strings");
  return reader.input(input);
}

// Returns a place in a list, counted from its front, if that is known at load. `last` is the
// default.
std::optional<int64_t> known_place(const NodeReader& reader, size_t input, int64_t last) {
  const Operand& sequence = sequence_input(reader);
  if (sequence.form != Form::kList ||
      (reader.has_input(input) && !reader.value(reader.input(input)).data))
    return {};
  const Integers given = reader.has_input(input)
                             ? reader.known_integers(reader.input(input), "its position")
                             : Integers{last};
  require(given.size() == 1, "its position is ", given);
  const int64_t place = given[0] < 0 ? given[0] + std::ssize(sequence.parts) : given[0];
  require(place >= 0 && place <= last, "its position is ", given[0], ", in a sequence of ",
          sequence.parts.size());
  return place;
}

Id starts_of(Emitter& emit, Id counts) {
  return emit.compute(ir::kCumulativeSum, {counts, emit.integer(0)},
                      ir::CumulativeSum{.exclusive = true});
}

Id stretch(Emitter& emit, Id vector, Id start, Id count) {
  return emit.compute(ir::kSlice, {vector, start, count}, ir::Slice{ir::Slice::Bounds::kSizes});
}

Id total_of(Emitter& emit, ReduceFunction function, Id vector) {
  return emit.reduce(function, vector, {0}, true);
}

int item_rank(const Operand& sequence) {
  require_support(sequence.item.has_rank(),
                  "the rank of its sequence's items is neither known at load nor declared");
  return sequence.item.rank();
}

// Items that are joined along an axis have rows, each with all that lies after that axis. This
// gives the place of each such row among the rows of the items laid end to end.
Id joined_rows(Emitter& emit, Id sizes, Id outer) {
  const Id starts = starts_of(emit, sizes);
  const Id along = emit.count_up(total_of(emit, ReduceFunction::kSum, sizes));
  // Each position's item is the count of those that have ended by then.
  const Id nothing =
      emit.broadcast(emit.integer(0), emit.plus(emit.shape_of(along), emit.integer(1)));
  const Id ends = emit.compute(
      ir::kScatter,
      {nothing, emit.expand_dimensions(emit.plus(starts, sizes), {1}), emit.integer(1)},
      ir::Scatter{ir::Combine::kAdd});
  const Id items = emit.slice(
      emit.compute(ir::kCumulativeSum, {ends, emit.integer(0)}, ir::CumulativeSum{}), 0, 0, -1);
  const Id first =
      emit.plus(along, emit.times(emit.gather(starts, items), emit.minus(outer, emit.integer(1))));
  return emit.reshape(emit.plus(first, emit.times(emit.expand_dimensions(emit.count_up(outer), {1}),
                                                  emit.gather(sizes, items))),
                      {-1});
}

// `whole` has the sizes of the joined items. It either gathers them from `elements`, or parts them.
Id rearranged(Emitter& emit, Id elements, Id whole, int axis, Id sizes, bool joins) {
  if (axis == 0) return elements;
  const auto product = [&](int64_t first, int64_t last) {
    return total_of(emit, ReduceFunction::kProduct, emit.slice(whole, 0, first, last));
  };
  const Id rows = emit.reshape_to(
      elements, emit.concatenate({product(0, axis + 1), product(axis + 1, INT64_MAX)}));
  const Id places = joined_rows(emit, sizes, product(0, axis));
  return joins ? emit.gather(rows, places)
               : emit.compute(ir::kScatter, {rows, emit.expand_dimensions(places, {1}), rows},
                              ir::Scatter{});
}

void import_sequence_empty(NodeReader& reader) {
  reader.give(list_of(element_type(reader.get_integer("dtype", 1))));
}

void import_sequence_construct(NodeReader& reader) {
  reader.give(list_of(reader.source_type(0), reader.inputs()));
}

void import_sequence_length(NodeReader& reader) {
  const Operand& sequence = sequence_input(reader);
  reader.give(sequence.form == Form::kList
                  ? reader.integer(std::ssize(sequence.parts))
                  : reader.reshape(reader.shape_of(sequence.parts[kItemCounts]), {}));
}

void import_sequence_at(NodeReader& reader) {
  const Operand& given = sequence_input(reader);
  const Id position = reader.reshape(tensor_input(reader, 1), {1});
  if (const auto place = known_place(reader, 1, std::ssize(given.parts) - 1))
    return reader.give(given.parts[*place], 0, given.source_type);
  const Operand sequence = packed(reader, given);
  const auto pick = [&](Id table) {
    return reader.compute(ir::kGather, {table, position}, ir::Gather{.wraps_negative = true});
  };
  const Id counts = sequence.parts[kItemCounts];
  const Id table = reader.reshape_to(
      sequence.parts[kItemSizes],
      reader.concatenate({reader.shape_of(counts), reader.integers({item_rank(sequence)})}));
  const Id elements =
      stretch(reader, sequence.parts[kItemElements], pick(starts_of(reader, counts)), pick(counts));
  reader.give(reader.compute(ir::kReshape, {elements, reader.squeeze(pick(table), {0})},
                             ir::Reshape{.known = sequence.item}),
              0, sequence.source_type);
}

void import_sequence_insert(NodeReader& reader) {
  Operand sequence = sequence_input(reader);
  const Id item = tensor_input(reader, 1);
  if (const auto place = known_place(reader, 2, std::ssize(sequence.parts))) {
    sequence.parts.insert(sequence.parts.begin() + *place, item);
    sequence.source_type = reader.source_type(1);
    return reader.give(sequence);
  }
  require_support(!reader.has_input(2),
                  "its position, or its sequence's length, is not known at load");
  const Operand last = packed(reader, list_of(reader.source_type(1), {item}));
  for (size_t part = 0; part < kSequenceParts; ++part)
    sequence.parts[part] = reader.concatenate({sequence.parts[part], last.parts[part]});
  sequence.item = either_form(reader, sequence, reader, last).item;
  reader.give(sequence);
}

void import_sequence_erase(NodeReader& reader) {
  Operand sequence = sequence_input(reader);
  const auto place = known_place(reader, 1, std::ssize(sequence.parts) - 1);
  require_support(place.has_value(),
                  "its position, or its sequence's length, is not known at load");
  sequence.parts.erase(sequence.parts.begin() + *place);
  reader.give(sequence);
}

// The size of each part along the axis, as an s64 vector.
Id split_sizes(NodeReader& reader, int axis) {
  const Id given =
      reader.has_input(1) ? reader.cast(reader.input(1), Type::kS64) : reader.integer(1);
  if (reader.rank(given) == 1) return given;
  const Id length = reader.reshape(reader.dimension(reader.input(0), axis), {});
  const Id starts = reader.compute(ir::kRange, {reader.integer(0), length, given});
  return reader.binary(BinaryFunction::kMinimum, given, reader.minus(length, starts));
}

void import_split_to_sequence(NodeReader& reader) {
  const Id x = reader.input(0);
  const int rank = reader.rank(x);
  const int axis = reader.axis(x, reader.get_integer("axis", 0));
  const bool drops_axis = !reader.has_input(1) && !reader.get_flag("keepdims", true);
  const Id sizes = split_sizes(reader, axis);
  if (const int64_t count = reader.known_size(sizes, 0); count > 0 && count <= kLongestSplitList) {
    Ids items = reader.compute_all(ir::kSplit, {x, reader.integer(axis), sizes}, {},
                                   std::vector<ir::Value>(count));
    for (Id& item : items) item = reader.squeeze(item, drops_axis ? Integers{axis} : Integers{});
    return reader.give(list_of(reader.source_type(0), items));
  }
  Integers along(rank);
  along[axis] = 1;
  const Id whole = reader.shape_of(x);
  const auto sizes_with = [&](Id own) {
    return reader.select(reader.cast(reader.integers(along), Type::kPred),
                         reader.expand_dimensions(own, {1}), whole);
  };
  ir::Shape item;
  Integers kept;
  for (int each = 0; each < rank; ++each) {
    if (each == axis && drops_axis) continue;
    item.push_back(each != axis          ? reader.known_size(x, each)
                   : reader.has_input(1) ? ir::kDynamic
                                         : 1);
    kept.push_back(each);
  }
  const Id table = reader.gather(sizes_with(sizes), reader.integers(kept), 1);
  const Id adds_up =
      reader.equal(total_of(reader, ReduceFunction::kSum, reader.unary(UnaryFunction::kAbs, sizes)),
                   reader.dimension(x, axis));
  const Id are_plain =
      reader.equal(total_of(reader, ReduceFunction::kSum, sizes), reader.dimension(x, axis));
  const Id checked =
      reader.compute(ir::kGuard, {reader.binary(BinaryFunction::kAnd, adds_up, are_plain), sizes},
                     ir::Guard{true, "its sizes do not add up to the length of its axis"});
  const Id counts = reader.reduce(ReduceFunction::kProduct, sizes_with(checked), {1}, false);
  const Id elements = reader.reshape(rearranged(reader, x, whole, axis, checked, false), {-1});
  reader.give({.source_type = reader.source_type(0),
               .form = Form::kPacked,
               .parts = {elements, counts, reader.reshape(table, {-1})},
               .item = item});
}

void import_concat_from_sequence(NodeReader& reader) {
  const Operand& sequence = sequence_input(reader);
  const bool stacks = reader.get_flag("new_axis");
  const int64_t given_axis = reader.get_integer("axis");
  if (sequence.form == Form::kList) {
    Ids items = sequence.parts;
    for (Id& item : items)
      item = reader.expand_dimensions(item, stacks ? Integers{given_axis} : Integers{});
    return reader.give(reader.concatenate(items, given_axis), 0, sequence.source_type);
  }
  const int rank = item_rank(sequence);
  const int axis = ir::Shape::dynamic(rank + (stacks ? 1 : 0)).checked_axis(given_axis);
  const Id count = reader.shape_of(sequence.parts[kItemCounts]);
  const Id table = reader.reshape_to(sequence.parts[kItemSizes],
                                     reader.concatenate({count, reader.integers({rank})}));
  const Id first = reader.gather(table, reader.integer(0));
  Integers others(rank, 1);
  if (!stacks) others[axis] = 0;
  const Id unevenness = reader.unary(
      UnaryFunction::kAbs, reader.times(reader.minus(table, first), reader.integers(others)));
  const Id are_alike = reader.equal(reader.reduce(ReduceFunction::kSum, unevenness, {0, 1}, false),
                                    reader.integer(0));
  const Id elements = reader.compute(ir::kGuard, {are_alike, sequence.parts[kItemElements]},
                                     ir::Guard{true, "the shapes of its sequence's items differ"});
  ir::Shape known = stacks ? ir::Shape{ir::kDynamic} : ir::Shape();
  for (const int64_t size : sequence.item) known.push_back(size);
  if (stacks) {
    const Id stack = reader.compute(ir::kReshape, {elements, reader.concatenate({count, first})},
                                    ir::Reshape{.known = known});
    return reader.give(reader.move_axis(stack, 0, axis, rank + 1), 0, sequence.source_type);
  }
  known[axis] = ir::kDynamic;
  const Id sizes = reader.gather(table, reader.integer(axis), 1);
  const Id whole = reader.select(reader.cast(reader.integers(others), Type::kPred), first,
                                 total_of(reader, ReduceFunction::kSum, sizes));
  reader.give(
      reader.compute(ir::kReshape, {rearranged(reader, elements, whole, axis, sizes, true), whole},
                     ir::Reshape{.known = known}),
      0, sequence.source_type);
}

void import_sequence_map(NodeReader& reader) {
  const size_t length = sequence_input(reader).parts.size();
  std::vector<Operand> results(reader.output_count(), list_of(sequence_input(reader).source_type));
  for (size_t place = 0; place < length; ++place) {
    std::vector<Operand> inputs;
    for (size_t input = 0; input < reader.input_count(); ++input) {
      const Operand& given = reader.operand(input);
      require_support(given.form != Form::kPacked, "its sequence's length is not known at load");
      require(given.form != Form::kList || given.parts.size() == length,
              "its sequences differ in length");
      inputs.push_back(given.form == Form::kList ? Operand{given.parts[place], given.source_type}
                                                 : given);
    }
    const std::vector<Operand> items =
        Scope(reader.scope(), reader.draft()).read(reader.get_graph("body"), inputs);
    require(items.size() == results.size(), "its body gives ", counted(items.size(), "result"),
            ", not ", results.size());
    for (size_t output = 0; output < items.size(); ++output) {
      require_support(
          items[output].form == Form::kTensor && reader.value(items[output].id).is_present(),
          "its body cannot run");
      results[output].parts.push_back(items[output].id);
      results[output].source_type = items[output].source_type;
    }
  }
  for (size_t output = 0; output < results.size(); ++output) reader.give(results[output], output);
}

}  // namespace

OperatorRows sequence_operators() {
  const auto row = [](const char* name, const char* attributes, const char* support,
                      void (*import)(NodeReader&)) {
    return OperatorRow{name, attributes, support, import, kNewestOpset, Takes::kAnything};
  };
  return {
      row("ConcatFromSequence", "axis new_axis", "", import_concat_from_sequence),
      row("SequenceAt", "",
          "Unless the position and the length are known at load, the items must have one rank",
          import_sequence_at),
      {"SequenceConstruct", "", "", import_sequence_construct},
      {"SequenceEmpty", "dtype", "", import_sequence_empty},
      row("SequenceErase", "", "The position and the length must be known at load",
          import_sequence_erase),
      row("SequenceInsert", "", "At the end, unless the position and the length are known at load",
          import_sequence_insert),
      row("SequenceLength", "", "", import_sequence_length),
      row("SequenceMap", "body", "The length must be known at load", import_sequence_map),
      {"SplitToSequence", "axis keepdims", "", import_split_to_sequence},
  };
}

}  // namespace npu::onnx
