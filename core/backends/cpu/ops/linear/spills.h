#pragma once

// Weights for the microkernels that multiply bytes.
//
// Without VNNI, x86 adds the products of two neighbouring bytes in 16 bits, with saturation. That
// is exact for any input unless the two weights add up to more than 128 either way, which few pairs
// of trained weights do. One weight of each such pair is spilled: it is zeroed, and applied by an
// extra step.

#include <cstdint>

#include "backends/cpu/kernels/linear.h"
#include "base/buffer.h"
#include "ir/op.h"

namespace npu::cpu {

// The share of steps that would need an extra one, by a sample of the weights.
double spilled_share(const ir::Operands& operands, const TileMicrokernel& kernel);

// Packed panels of `runs` blocks each.
struct PackedPanels {
  int64_t count;
  int64_t bytes_each;
  int64_t runs;
  int64_t columns;
  int64_t step_depth;

  // The panels, made safe if the kernel saturates, followed by what spills_of reads.
  Buffer spill(Buffer panels, bool saturates) const;
  Spills spills_of(const Buffer& spilled, int64_t panel) const;
};

}  // namespace npu::cpu
