#pragma once

#include <cstdint>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/gemm/compressed.h"
#include "ir/ops/compressed.h"

namespace npu::cpu {

// The weights of an ir::Compressed operator, as they lie and as they are packed into panels.
class CompressedWeights {
 public:
  // The shapes of the weights, scales and zero points are fixed.
  explicit CompressedWeights(const ir::Operands& operands);

  int64_t rows() const { return rows_; }
  int64_t depth() const { return depth_; }
  // It includes the rest of the last block.
  int64_t padded_depth() const { return plain_.blocks * plain_.block_depth; }

  // These take the data of inputs 1 to 3, of which the last two may be null.
  CompressedRows over(const void* weights, const void* scales, const void* zero_points) const;
  CompressedRows in(const StepContext& context) const {
    return over(context.in(1), context.in(2), context.in(3));
  }

  BlockLayout layout(const CompressedRows& weights) const;
  int64_t panel_bytes(int64_t columns) const { return plain_.blocks * block_bytes(columns); }
  void pack_panel(const CompressedRows& weights, int64_t panel, int64_t columns,
                  std::byte* to) const;
  // Gives the real values of one column of a packed panel.
  void unpack_column(const BlockLayout& layout, const std::byte* panel, int64_t columns,
                     int64_t column, float* to) const;

 private:
  int64_t block_bytes(int64_t columns) const {
    return columns * (4 + plain_.zero_point_step + plain_.block_depth * bits_ / 8);
  }

  int bits_;
  int64_t rows_;
  int64_t depth_;
  // It has all but the pointers.
  CompressedRows plain_;
};

// Returns a weight before it is scaled, and the scale of a block of a row.
float unscaled_weight(const CompressedRows& weights, int64_t row, int64_t k);
inline float block_scale(const CompressedRows& weights, int64_t row, int64_t block) {
  return weights.scales[(row * weights.blocks + block) * weights.scale_step];
}

}  // namespace npu::cpu
