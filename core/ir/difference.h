#pragma once

// Judges a device's results by the CPU engine's. Rounding grows through the layers of a network,
// until a right device is tens of steps off here and there. So errors are weighed against how far a
// tensor's own values spread, and against how far the CPU's own result moves when its input moves
// by one step.

#include <span>
#include <string>

#include "ir/value.h"

namespace npu::ir {

// Moves each real value of an input by a step at most. Plain integers, which may be indices, stay.
void nudge(const Value& input, std::span<float> reals);

// Says how `got` is too far from `expected`, or returns an empty string. `nudged` is the CPU's
// result for nudged inputs, and may be empty.
std::string find_difference(const Value& output, std::span<const float> got,
                            std::span<const float> expected, std::span<const float> nudged = {});

}  // namespace npu::ir
