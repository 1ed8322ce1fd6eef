#pragma once

#include "backends/cpu/ops/elementwise/elementwise_kernel.h"
#include "ir/ops/quantized.h"

namespace npu::cpu {

// Whether a binary function of these quantized operands depends on their scales. As in TFLite,
// the maximum, the minimum and comparisons of s16 take the stored values as they are.
bool depends_on_scales(const ir::Operands& operands);

// These two have the roundings of TFLite's reference kernels.
Elementwise quantized_binary(const ir::Operands& operands, const Target& target);
Elementwise fixed_point_sum(const ir::QuantizedBinary& sum, ir::Type type, const Target& target);

template <class T>
bool compare(ir::Binary::Function function, T a, T b) {
  using enum ir::BinaryFunction;
  if (function == kEqual || function == kNotEqual) return (a == b) == (function == kEqual);
  if (function == kLess || function == kLessEqual) return function == kLess ? a < b : a <= b;
  return function == kGreater ? a > b : a >= b;
}

}  // namespace npu::cpu
