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

// Packed panels of `runs` blocks each. For an int8 kernel a record of each panel follows them all:
// the sums of its columns, and where its spilled steps start and end. Those steps come last.
struct PackedPanels {
  int64_t count;
  int64_t bytes_each;
  int64_t runs;
  int64_t columns;
  int64_t step_depth;

  int64_t unspilled_bytes() const { return record_offset(count); }
  // Writes the record of a panel that is packed, as one with no spills.
  void sum_columns(std::byte* packed, int64_t panel) const;
  // Returns a copy that a saturating kernel can take.
  Buffer spill(const Buffer& packed) const;

  const int32_t* sums_of(const std::byte* packed, int64_t panel) const {
    return reinterpret_cast<const int32_t*>(packed + record_offset(panel));
  }
  Spills spills_of(const std::byte* packed, int64_t panel) const {
    const int32_t* sums = sums_of(packed, panel);
    const auto* bounds = reinterpret_cast<const int64_t*>(sums + columns);
    return {sums, reinterpret_cast<const int32_t*>(packed + bounds[0]),
            reinterpret_cast<const int32_t*>(packed + bounds[1])};
  }

 private:
  int64_t record_offset(int64_t panel) const {
    return count * bytes_each + panel * (columns * 4 + 16);
  }
};

}  // namespace npu::cpu
