#pragma once

// What the float and the integer LSTM share.

#include <span>
#include <vector>

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/lstm.h"
#include "ir/ops/lstm.h"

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
  void multiply(const Frame& frame, const float* inputs, int64_t rows, void* sums) const;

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

class LstmKernel : public Kernel {
 public:
  LstmKernel(const ir::Operands& operands, const Target& target);

  Step plan(const ir::Operands& operands) const final;
  bool has_packed(size_t input) const final;
  int64_t packed_bytes() const final;

 protected:
  // One run's sizes and scratch memory, in which every element has 32 bits.
  struct Pass {
    const Frame& frame;
    int64_t batch;
    int64_t times;
    // Rows of sums: for the whole sequence, and for the batch at one time.
    void* input_sums;
    void* recurrent_sums;
    void* projected_sums;
    // [batch, cells].
    float* hidden;
    // Room for the inputs of any product, and a scale for each of their rows.
    float* inputs;
    float* input_scales;
  };

  // The product of the whole sequence, which no time has to wait for.
  virtual void multiply_sequence(const Pass& pass) const = 0;
  // Moves outputs 1 and 2 on by one time. Sample s has its input sums `sample_stride` * s further.
  virtual void advance(const Pass& pass, int64_t first_sum, int64_t sample_stride) const = 0;

  const ir::Lstm lstm_;
  const Microkernels* const fast_;
  const bool has_input_gate_;
  const StackedWeights input_weights_;
  const StackedWeights recurrent_weights_;
  const StackedWeights projection_;
};

std::unique_ptr<Kernel> make_float_lstm(const ir::Operands& operands, const Target& target);
std::unique_ptr<Kernel> make_integer_lstm(const ir::Operands& operands, const Target& target);

}  // namespace npu::cpu
