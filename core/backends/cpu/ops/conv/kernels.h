#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "backends/cpu/engine/kernel.h"

namespace npu::cpu {

// For any of the five operators.
Step plan_linear_reference(const ir::Operands& operands, const Target& target);

// For constant weights, packed at load. Null for the cases that are left to the others.
std::unique_ptr<Kernel> make_packed_convolution(const ir::Operands& operands, const Target& target);

// For f32 and 3 by 3 taps. Null where it would not be faster, or not as accurate.
std::unique_ptr<Kernel> make_winograd_convolution(const ir::Operands& operands,
                                                  const Target& target);

// For bytes, 3 by 3 taps and a stride of 1 or 2. Null for other layers, and on CPUs without
// exact products of bytes.
std::unique_ptr<Kernel> make_int8_depthwise(const ir::Operands& operands, const Target& target);

Step plan_float_depthwise(const ir::Operands& operands, const Target& target);
// Its faster way, for the windows and sizes that have one.
std::optional<Step> plan_depthwise_blocks(const ir::Operands& operands, const Target& target);

// Applies a depth multiplier to an input. It goes backward, so that `to` may be `from`.
template <class T>
void repeat_each(const T* from, int64_t count, int64_t times, T* to) {
  for (int64_t index = count - 1; index >= 0; --index) {
    std::fill_n(to + index * times, times, T{from[index]});
  }
}

// For products whose second operand arrives with the run, or differs across the batch.
Step plan_products(const ir::Operands& operands, const Target& target);

}  // namespace npu::cpu
