#pragma once

#include <cstdint>

#include "backends/cpu/engine/kernel.h"
#include "ir/ops/quantized.h"

namespace npu::cpu {

// For the `count` floats of the first input. A NaN counts as infinity.
ir::Scaling choose_scale(const StepContext& context, int64_t count, const Microkernels* fast);

}  // namespace npu::cpu
