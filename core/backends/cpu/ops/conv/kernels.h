#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "backends/cpu/engine/kernel.h"
#include "ir/ops/linear.h"

namespace npu::cpu {

// Plans any of the five linear operators.
Step plan_linear_reference(const ir::Operands& operands, const Target& target);

// Makes a GEMM with constant weights, which it packs. Returns null for the cases left to the
// others.
std::unique_ptr<Kernel> make_packed_convolution(const ir::Operands& operands, const Target& target);

// Plans the same GEMM for a convolution whose weights or bias arrive with the run.
Step plan_fed_convolution(const ir::Operands& operands, const Target& target);

// Takes f32 and 3 by 3 taps. Returns null where it would not be faster, or not as accurate.
std::unique_ptr<Kernel> make_winograd_convolution(const ir::Operands& operands,
                                                  const Target& target);

// Takes transposed f32 convolutions to a few channels, and else returns null.
std::unique_ptr<Kernel> make_overlap_add(const ir::Operands& operands, const Target& target);

// Takes f32 filters from one channel to one, with no stride or dilation, and else returns null.
std::unique_ptr<Kernel> make_plane_filter(const ir::Operands& operands, const Target& target);

// Adds the bias, which may be null, and applies the activation. `to` may be `sums`.
void finish_sums(const float* sums, int64_t pixels, int64_t channels, const float* bias,
                 ir::Activation activation, float* to);

// Takes 8-bit operands, 3 by 3 or 5 by 5 taps and a stride of 1 or 2. Returns null for other
// layers, and on CPUs whose int8 products saturate.
std::unique_ptr<Kernel> make_int8_depthwise(const ir::Operands& operands, const Target& target);

Step plan_float_depthwise(const ir::Operands& operands, const Target& target);
// Plans a faster f32 depthwise convolution, for the windows and sizes that have one.
std::optional<Step> plan_depthwise_blocks(const ir::Operands& operands, const Target& target);

// Applies a depth multiplier to an input. It goes backward, so that `to` may be `from`.
template <class T>
void repeat_each(const T* from, int64_t count, int64_t times, T* to) {
  for (int64_t index = count - 1; index >= 0; --index) {
    std::fill_n(to + index * times, times, T{from[index]});
  }
}

// Plans products whose second operand arrives with the run, or differs across the batch.
Step plan_products(const ir::Operands& operands, const Target& target);
Step plan_wide_products(const ir::Operands& operands, const Target& target);

}  // namespace npu::cpu
