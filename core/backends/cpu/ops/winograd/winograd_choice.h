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

}  // namespace npu::cpu
