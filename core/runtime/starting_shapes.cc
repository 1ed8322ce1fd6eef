#include "runtime/starting_shapes.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.h"

namespace npu::runtime {
namespace {

using Step = FunctionRef<Shapes(const Shapes&)>;

// `shapes`, with each doubtful axis set to size(state, axis).
Shapes with_doubtful_axes(std::span<const State> states, Shapes shapes,
                          FunctionRef<int64_t(size_t, int)> size) {
  for (size_t state = 0; state < states.size(); ++state) {
    for (int axis = 0; axis < shapes[state].rank(); ++axis) {
      if ((states[state].doubtful_axes >> axis & 1) != 0) shapes[state][axis] = size(state, axis);
    }
  }
  return shapes;
}

// Empty if the graph does not take these shapes.
std::optional<Shapes> try_step(Step step, const Shapes& shapes) {
  try {
    return step(shapes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidInput) throw;
    return std::nullopt;
  }
}

// Changes `start` to the first guess that the graph takes, and returns the next shapes.
Shapes step_from_any(std::span<const State> states, std::span<const ir::Shape> inputs, Step step,
                     Shapes& start) {
  if (const auto next = try_step(step, start)) return *next;
  std::set<int64_t> sizes{0, 1};
  for (const ir::Shape& input : inputs) sizes.insert(input.begin(), input.end());
  for (const int64_t size : sizes) {
    const Shapes guess = with_doubtful_axes(states, start, [&](size_t, int) { return size; });
    if (const auto next = guess == start ? std::nullopt : try_step(step, guess)) {
      start = guess;
      return *next;
    }
  }
  // The inputs are at fault, and this says how.
  return step(start);
}

}  // namespace

Shapes find_starting_shapes(std::span<const State> states, std::span<const ir::Shape> inputs,
                            Step step) {
  Shapes start;
  for (const State& state : states) start.push_back(state.starting_shape(inputs));
  if (std::ranges::all_of(states, [](const State& state) { return state.doubtful_axes == 0; })) {
    step(start);
    return start;
  }
  const auto as_in = [&](const Shapes& next) {
    return with_doubtful_axes(states, start, [&](size_t state, int axis) {
      return next[state].rank() == start[state].rank() ? next[state][axis] : start[state][axis];
    });
  };
  Shapes second = as_in(step_from_any(states, inputs, step, start));
  if (second == start) return start;

  // An axis that changed once has found the inputs' size. One that changes again is growing.
  const std::optional<Shapes> next = try_step(step, second);
  const Shapes third = next ? as_in(*next) : start;
  if (third == second) return second;
  Shapes empty = with_doubtful_axes(states, start, [&](size_t state, int axis) {
    return third[state][axis] == second[state][axis] ? second[state][axis] : 0;
  });
  step(empty);
  return empty;
}

}  // namespace npu::runtime
