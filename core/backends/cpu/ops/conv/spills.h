#pragma once

// Weights for the int8 microkernels.
//
// Without VNNI, x86 adds the products of two neighbouring weights in 16 bits, with saturation. That
// is exact for any input unless the two weights add up to more than 128 either way, which few pairs
// of trained weights do. One weight of each such pair is spilled: it is zeroed, and applied by an
// extra step.

#include <cstdint>

#include "backends/cpu/microkernels/gemm/linear.h"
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

  // What spills_of reads after the panels, if no weight is spilled.
  int64_t least_record_bytes() const {
    return (count + 1) * int64_t{sizeof(int64_t)} + count * columns * int64_t{sizeof(int32_t)};
  }
  // Makes the panels safe if the kernel saturates, and writes those records. They come with room
  // for the least.
  Buffer spill(Buffer panels, bool saturates) const;
  Spills spills_of(const ir::Constant& spilled, int64_t panel) const {
    const auto* starts = reinterpret_cast<const int64_t*>(spilled.data() + count * bytes_each);
    const auto* records = reinterpret_cast<const int32_t*>(starts + count + 1);
    return {records + starts[panel], records + starts[panel] + columns,
            records + starts[panel + 1]};
  }
};

}  // namespace npu::cpu
