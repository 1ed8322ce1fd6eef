#pragma once

#include <unordered_map>

#include "backends/cpu/engine/plan.h"

namespace npu::cpu {

// Gives each value of a planned segment a block of the arena, an offset and strides, and each step
// its scratch memory. Where a value can lie within another, the step that would copy it is planned
// again or left out.
void place_values(const ir::Graph& graph, const Segment& segment,
                  const std::unordered_map<ir::ValueId, ir::Value>& values, int threads,
                  Plan& plan);

}  // namespace npu::cpu
