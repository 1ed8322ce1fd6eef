#pragma once

#include <optional>

#include "backends/cpu/ops/elementwise/elementwise_kernel.h"

namespace npu::cpu {

// A unary function between quantized values. It has the roundings of TFLite's reference kernel
// where there is one, and otherwise is the real function, rounded to the output's steps.
IntegerFunction quantized_unary(const ir::Unary& unary, const ir::Value& input,
                                const ir::Value& output);

// log2(scale), if it is as near a whole number as TFLite asks.
std::optional<int> power_of_two(float scale);

}  // namespace npu::cpu
