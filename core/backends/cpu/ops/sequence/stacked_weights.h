#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/lstm.h"

namespace npu::cpu {

// Up to four matrices [count, depth] that multiply the same rows. An absent one is all zeros.
class StackedWeights {
 public:
  StackedWeights(std::span<const ir::Value> matrices, const Target& target);

  bool is_present() const { return count_ > 0; }
  bool is_quantized() const { return !scales_.empty(); }
  int64_t count() const { return count_; }
  int64_t depth() const { return depth_; }
  // In a row of sums, how far apart the matrices start; and the length of that row.
  int64_t stride() const { return stride_; }
  int64_t columns() const { return columns_; }
  const std::vector<float>& scales() const { return scales_; }
  int64_t bytes() const { return panels_.size(); }

  // With quantized weights the inputs are whole numbers up to 255 either way, and the sums are s32.
  void multiply(const StepContext& context, const float* inputs, int64_t rows, void* sums) const;

 private:
  int64_t lanes_;
  int64_t count_ = 0;
  int64_t depth_ = 0;
  int64_t stride_ = 0;
  int64_t columns_ = 0;
  std::vector<float> scales_;
  Buffer panels_;
  void (*multiply_)(const PanelProduct&) = nullptr;
};

}  // namespace npu::cpu
