#pragma once

#include <cstdint>

#include "backends/cpu/engine/kernel.h"

namespace npu::cpu {

// Integer averages round as TFLite's do.
inline int64_t divide_ties_away(int64_t sum, int64_t count) {
  return (sum + (sum < 0 ? -count : count) / 2) / count;
}

// Plans any kPool. The caller names the step.
Step plan_reference_pool(const ir::Operands& operands);

}  // namespace npu::cpu
