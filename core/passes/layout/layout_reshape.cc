// A reshape splits and joins runs of neighbouring axes. Each run can be reshaped where it is
// stored, which is how a channel shuffle stays channel-last.

#include <algorithm>
#include <utility>

#include "ir/ops/shapes.h"
#include "passes/layout/layouts.h"

namespace npu::passes {
namespace {

// Axes of the input, and the axes of the output that they become.
struct AxisRun {
  std::vector<int64_t> from;
  std::vector<int64_t> to;
};
using AxisRuns = std::vector<AxisRun>;

// Axes of size 1 come and go freely, so each is a run with one empty side.
std::optional<AxisRuns> match_runs(const ir::Shape& input, const ir::Shape& output) {
  AxisRuns runs;
  int from = 0;
  int to = 0;
  while (from < input.rank() || to < output.rank()) {
    const bool has_both = from < input.rank() && to < output.rank();
    if (has_both && input[from] == output[to]) {
      runs.push_back({{from++}, {to++}});
    } else if (from < input.rank() && input[from] == 1) {
      runs.push_back({{from++}, {}});
    } else if (to < output.rank() && output[to] == 1) {
      runs.push_back({{}, {to++}});
    } else {
      AxisRun& run = runs.emplace_back();
      int64_t taken = 1;
      int64_t given = 1;
      do {
        const bool takes = taken <= given;
        const ir::Shape& side = takes ? input : output;
        int& axis = takes ? from : to;
        if (axis == side.rank() || side[axis] <= 0) return std::nullopt;
        (takes ? taken : given) *= side[axis];
        (takes ? run.from : run.to).push_back(axis++);
      } while (taken != given);
    }
  }
  return runs;
}

AxisRuns runs_around(int rank, uint32_t unit_axes, bool adds) {
  AxisRuns runs;
  for (int64_t axis = 0, kept = 0; axis < rank; ++axis) {
    AxisRun& run = runs.emplace_back();
    (adds ? run.to : run.from).push_back(axis);
    if ((unit_axes >> axis & 1) == 0) (adds ? run.from : run.to).push_back(kept++);
  }
  return runs;
}

std::optional<AxisRuns> find_runs(const ir::Node& node, const Editor& editor) {
  const ir::Shape input = editor.shape(node.inputs[0]);
  const ir::Shape output = editor.shape(node.outputs[0]);
  if (!output.has_rank()) return std::nullopt;
  if (node.op != &ir::kReshape && node.input(1) != ir::kAbsent) {
    const auto axes = editor.value(node.inputs[1]).integers();
    const bool adds = node.op == &ir::kExpandDimensions;
    const ir::Shape& longer = adds ? output : input;
    if (!axes) return std::nullopt;
    return runs_around(longer.rank(), ir::axis_mask(longer, *axes), adds);
  }
  // Two dynamic dimensions are known to be equal only if each is the only one.
  if (std::ranges::count(input, ir::kDynamic) > 1 || std::ranges::count(input, 0) > 0) {
    return std::nullopt;
  }
  return match_runs(input, output);
}

// In the order in which they are stored. A new axis of size 1 stays beside the run before it.
AxisRuns in_stored_order(const AxisRuns& runs, const Permutation& axes) {
  std::multimap<int64_t, AxisRun> ordered;
  int64_t place = -1;
  for (const AxisRun& run : runs) {
    if (!run.from.empty()) place = std::ranges::min(compose(axes, run.from));
    ordered.emplace(place, run);
  }
  AxisRuns sorted;
  for (const auto& [first, run] : ordered) sorted.push_back(run);
  return sorted;
}

// Whether storing in this order takes more than renaming axes of size 1.
bool moves_data(const Permutation& order, const Permutation& axes, const ir::Shape& shape) {
  Permutation places;
  for (const int64_t axis : order) {
    if (shape[static_cast<int>(axis)] != 1) places.push_back(axes[axis]);
  }
  return !is_identity(places);
}

}  // namespace

bool reshape_stored(const ir::Node& node, Editor& editor, Layouts& layouts) {
  Deferred result = *layouts.find(node.inputs[0]);
  const std::optional<AxisRuns> runs = find_runs(node, editor);
  if (!runs) return false;
  Permutation from;
  Permutation to;
  std::vector<int64_t> unit_axes;
  for (const AxisRun& run : in_stored_order(*runs, result.axes)) {
    if (run.from.empty() || run.to.empty()) {
      unit_axes.push_back(std::ssize(run.to.empty() ? from : to));
    }
    from.insert(from.end(), run.from.begin(), run.from.end());
    to.insert(to.end(), run.to.begin(), run.to.end());
  }
  if (!result.is_image && moves_data(from, result.axes, editor.shape(node.inputs[0]))) {
    return false;
  }

  const ValueId input = layouts.stored_for(node.inputs[0], inverse(from), node.source);
  const ir::Value output = editor.value(node.outputs[0]);
  std::vector<int64_t> sizes;
  for (const int64_t axis : to) sizes.push_back(output.shape[static_cast<int>(axis)]);
  const ValueId argument = editor.integers(node.op == &ir::kReshape ? sizes : unit_axes);
  result.stored = editor.compute(*node.op, {input, argument}, {}, node.source, output);
  result.axes = inverse(to);
  layouts.defer(node.outputs[0], std::move(result));
  return true;
}

}  // namespace npu::passes
