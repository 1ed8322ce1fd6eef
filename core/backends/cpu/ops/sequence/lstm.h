#pragma once

// What the float and the integer LSTM share.

#include <cstdint>
#include <memory>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/lstm.h"
#include "backends/cpu/ops/sequence/stacked_weights.h"
#include "ir/ops/lstm.h"

namespace npu::cpu {

class LstmKernel : public Kernel {
 public:
  LstmKernel(const ir::Operands& operands, const Target& target);

  Step plan(const ir::Operands& operands) const final;
  bool has_packed(size_t input) const final;
  int64_t packed_bytes() const final;

 protected:
  // One run's sizes and scratch memory, in which every element has 32 bits.
  struct Pass {
    const StepContext& context;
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
