#include "ir/ops/slice.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "ir/check.h"
#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"

namespace npu::ir {
namespace {

void take(Selection& selected, const Cells& cells) {
  selected.cells.push_back(cells);
  selected.shape.push_back(cells.count);
}

Selection select_slice(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  for (const size_t index : {1, 2}) {
    require(compatible(operands.in[index].shape, {input.rank()}),
            "its begin and size must have an entry for each axis of ", input, ", got the shape ",
            operands.in[index].shape);
  }
  const auto begin = operands.in[1].integers();
  const auto size = operands.in[2].integers();
  Selection selected;
  for (int axis = 0; axis < input.rank(); ++axis) {
    Cells cells;
    if (size && (*size)[axis] != -1) cells.count = checked_size((*size)[axis], "a size");
    if (begin) cells.first = checked_size((*begin)[axis], "a begin");
    if (begin && size && input[axis] != kDynamic) {
      const int64_t rest = input[axis] - cells.first;
      require(rest >= std::max<int64_t>(cells.count, 0), "a slice of size ", *size, " at ", *begin,
              " leaves the shape ", input);
      cells.count = merge(cells.count, rest);
    }
    take(selected, cells);
  }
  return selected;
}

Selection select_crop(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Value& amounts = operands.in[1];
  require(compatible(amounts.shape, {input.rank(), 2}), "its crops must have the shape ",
          Shape{input.rank(), 2}, ", got ", amounts.shape);
  if (!amounts.data) return {{}, Shape::dynamic(input.rank())};
  const std::vector<Margin> cropped = margins(amounts);
  Selection selected;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t lost = cropped[axis].before + cropped[axis].after;
    require(input[axis] == kDynamic || lost <= input[axis], "it crops ", lost, " cells from axis ",
            axis, " of ", input);
    take(selected, {cropped[axis].before, input[axis] == kDynamic ? kDynamic : input[axis] - lost});
  }
  return selected;
}

// One entry of a subscript.
struct Range {
  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  int64_t step;
};

// Far enough out to mean the same on any axis, and near enough not to overflow.
int64_t held_index(int64_t index) {
  return std::clamp(index, -4 * limits::kElements, 4 * limits::kElements);
}

Cells range_cells(const Range& range, int64_t size, const Slice& rules) {
  const bool forward = range.step > 0;
  const int64_t low = forward ? 0 : -1;
  const int64_t high = low + size;
  const auto place = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  int64_t first = range.begin ? place(*range.begin) : (forward ? low : high);
  if (rules.begins_inside && size > 0) first = std::max<int64_t>(first, 0);
  const int64_t end =
      range.end ? place(*range.end + (rules.end_is_offset ? first : 0)) : (forward ? high : low);
  const int64_t span = std::max<int64_t>(forward ? end - first : first - end, 0);
  const int64_t count = ceil_div(span, std::abs(range.step));
  return {count > 0 ? first : 0, count, count > 1 ? range.step : 1};
}

Cells single_cell(int64_t index, int64_t size) {
  require(index >= -size && index < size, "index ", index, " is outside an axis of size ", size);
  return {index < 0 ? index + size : index, 1};
}

Selection select_strided(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const auto& masks = operands.attributes<Slice>();
  const Shape& subscript = operands.in[1].shape;
  for (const size_t index : {1, 2, 3}) {
    require(subscript.rank() == 1 && compatible(operands.in[index].shape, subscript),
            "its begin, end and step must be vectors of one length, got ", subscript, ", ",
            operands.in[2].shape, " and ", operands.in[3].shape);
  }
  if (!subscript.is_fixed()) return {{}, Shape::unranked()};
  require(subscript[0] < 32, "its subscript has ", subscript[0], " entries");
  const auto entries = static_cast<int>(subscript[0]);
  const uint32_t used = (uint32_t{1} << entries) - 1;
  const uint32_t ellipsis = masks.ellipsis & used;
  require(std::popcount(ellipsis) <= 1, "its subscript has more than one ellipsis");
  const int named = std::popcount(used & ~ellipsis & ~masks.new_axis);
  require(named <= input.rank(), "its subscript has ", named, " indices for the shape ", input);

  const auto begin = operands.in[1].integers();
  const auto end = operands.in[2].integers();
  const auto step = operands.in[3].integers();
  Selection selected;
  const auto next_size = [&] { return input[static_cast<int>(selected.cells.size())]; };
  const auto take_whole = [&](int64_t axes) {
    while (axes-- > 0) take(selected, {0, next_size()});
  };
  for (int entry = 0; entry < entries; ++entry) {
    const auto has = [&](uint32_t mask) { return (mask >> entry & 1) != 0; };
    const auto at = [&](const std::vector<int64_t>& numbers) { return held_index(numbers[entry]); };
    if (has(ellipsis)) {
      take_whole(input.rank() - named);
    } else if (has(masks.new_axis)) {
      selected.shape.push_back(1);
    } else if (has(masks.single)) {
      const bool is_known = begin && next_size() != kDynamic;
      selected.cells.push_back(
          is_known ? single_cell(has(masks.no_begin) ? 0 : at(*begin), next_size()) : Cells{});
    } else if (step && next_size() != kDynamic && (begin || has(masks.no_begin)) &&
               (end || has(masks.no_end))) {
      Range range{.step = at(*step)};
      require(range.step != 0, "its steps ", *step, " include 0");
      if (!has(masks.no_begin)) range.begin = at(*begin);
      if (!has(masks.no_end)) range.end = at(*end);
      take(selected, range_cells(range, next_size(), masks));
    } else {
      take(selected, {});
    }
  }
  take_whole(input.rank() - std::ssize(selected.cells));
  return selected;
}

Selection select_axes(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape& entries = operands.in[1].shape;
  for (const size_t index : {1, 2, 3, 4}) {
    const Value& given = operands.in[index];
    require(!given.is_present() || (entries.rank() == 1 && compatible(given.shape, entries)),
            "its starts, ends, axes and steps must be vectors of one length, got ", entries,
            " and ", given.shape);
  }
  require(entries[0] <= input.rank(), "it slices ", entries[0], " axes of ", input);
  auto axes = operands.in[3].integers();
  if (!operands.in[3].is_present() && entries.is_fixed()) {
    axes.emplace(entries[0]);
    std::iota(axes->begin(), axes->end(), 0);
  }
  if (!axes) return {{}, Shape::dynamic(input.rank())};
  axis_mask(input, *axes);

  const auto begin = operands.in[1].integers();
  const auto end = operands.in[2].integers();
  const auto step = operands.in[4].is_present() ? operands.in[4].integers()
                                                : std::vector<int64_t>(axes->size(), 1);
  Selection selected;
  for (const int64_t size : input) take(selected, {0, size});
  for (size_t entry = 0; entry < axes->size(); ++entry) {
    const int axis = input.checked_axis((*axes)[entry]);
    Cells cells;
    if (begin && end && step && input[axis] != kDynamic) {
      require((*step)[entry] != 0, "its steps ", *step, " include 0");
      cells = range_cells(
          {held_index((*begin)[entry]), held_index((*end)[entry]), held_index((*step)[entry])},
          input[axis], {.begins_inside = true});
    }
    selected.cells[axis] = cells;
    selected.shape[axis] = cells.count;
  }
  return selected;
}

struct Spelling {
  size_t min_inputs;
  size_t max_inputs;
  Selection (*select)(const Operands&);
};

// These are in the order of Slice::Bounds.
constexpr Spelling kSpellings[] = {
    {4, 4, select_strided}, {3, 3, select_slice}, {2, 2, select_crop}, {3, 5, select_axes}};

const Spelling& spelling_of(const Operands& operands) {
  return kSpellings[static_cast<size_t>(operands.attributes<Slice>().bounds)];
}

void slice_type(Operands& operands) {
  const Spelling& spelling = spelling_of(operands);
  require_inputs(*operands.node, spelling.min_inputs, spelling.max_inputs);
  moves_by_indices(operands);
}

void slice_traits(const Node& node, Traits& traits) {
  const Slice::Bounds bounds = std::any_cast<const Slice&>(node.attributes).bounds;
  traits.has_axis_table = bounds == Slice::Bounds::kMargins;
  if (bounds == Slice::Bounds::kAxes) traits.axis_input = 3;
}

}  // namespace

Selection selection(const Operands& operands) { return spelling_of(operands).select(operands); }

const Op kSlice{
    .name = "slice",
    .max_inputs = 5,
    .planned_inputs = input_mask({1, 2, 3, 4}),
    .type_rule = slice_type,
    .shape_rule = [](Operands& operands) { operands.out[0].shape = selection(operands).shape; },
    .traits = {.moved_inputs = kFirstInput},
    .trait_rule = slice_traits,
};

}  // namespace npu::ir
