#pragma once

// Finds the shapes that states start with, where a graph hides them behind computed sizes. A step
// changes no state until it has succeeded, so the first one can be tried with several shapes.

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "runtime/load/state.h"

namespace npu::runtime {

using Shapes = std::vector<ir::Shape>;

// `step` runs the graph from zeros of the given shapes, and returns the shapes of the next states.
// It is last called with the shapes that this returns.
Shapes find_starting_shapes(std::span<const State> states, std::span<const ir::Shape> inputs,
                            FunctionRef<Shapes(const Shapes&)> step);

}  // namespace npu::runtime
