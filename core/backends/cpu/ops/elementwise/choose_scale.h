#pragma once

#include <cstdint>

#include "backends/cpu/engine/kernel.h"
#include "ir/ops/quantized.h"

namespace npu::cpu {

struct RealRange {
  float least = 0;
  float greatest = 0;
};

// The range includes 0, and a NaN counts as infinity.
RealRange find_range(const StepContext& context, const float* values, int64_t count,
                     const Microkernels* fast);

// Chooses for the `count` floats of the first input. A NaN counts as infinity.
ir::Scaling choose_scale(const StepContext& context, int64_t count, const Microkernels* fast);

}  // namespace npu::cpu
