#pragma once

// Whether a convolution gains by Winograd's method, and at which size.

#include <cstdint>
#include <optional>

#include "backends/cpu/microkernels/microkernels.h"
#include "base/arithmetic.h"
#include "ir/op.h"

namespace npu::cpu {

struct WinogradForm {
  const WinogradMicrokernel* transforms;
  const TileMicrokernel* gemm;
  int64_t lanes;
  // These count the channels of the input and of the output.
  int64_t depth;
  int64_t channels;

  int64_t terms() const { return (transforms->side + 2) * (transforms->side + 2); }
  int64_t panels() const { return ceil_div(channels, gemm->columns); }
  int64_t weight_bytes() const { return terms() * depth * panels() * gemm->columns * 4; }
  // Returns how many patches to take at a time.
  int64_t block_size(int64_t patches, int threads) const;
};

// The weights are transformed at load, so this goes by the shapes that are known then. It does not
// go by the threads, since the sizes round differently.
std::optional<WinogradForm> choose_winograd(const ir::Operands& operands, const Microkernels& fast);

// The same for 8-bit operands, where it is used only if the weights prove it exact. Returns null
// for the direct GEMM.
const ExactWinogradMicrokernel* choose_exact_winograd(const ir::Operands& operands,
                                                      const Int16LinearMicrokernels& int16);

// Returns how many patches to take at a time, at most.
int64_t most_patches(int64_t terms, int64_t term_bytes, int64_t weight_bytes);

// Returns the distance between terms of so many elements. A transform touches every term, and at an
// odd number of lines they fall in different sets of a cache.
inline int64_t term_stride(int64_t elements, int64_t element_bytes) {
  return (ceil_div(elements * element_bytes, kAlignment) | 1) * kAlignment / element_bytes;
}

}  // namespace npu::cpu
