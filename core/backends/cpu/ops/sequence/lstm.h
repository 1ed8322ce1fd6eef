#pragma once

// What the float and the integer LSTM share.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/lstm.h"
#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "ir/ops/lstm.h"

namespace npu::cpu {

class LstmKernel : public Kernel {
 public:
  LstmKernel(const ir::Operands& operands, const Target& target);

  Step plan(const ir::Operands& operands) const final;
  bool has_packed(size_t input) const final;

 protected:
  // Matrices that multiply the same rows, side by side. One that is absent is all zeros.
  struct Weights {
    Weights(std::span<const ir::Value> matrices, const Target& target);

    PackedMatrix packed;
    // It has the scale of each matrix, or nothing for float weights.
    std::vector<float> scales;
  };

  // One run's sizes and scratch memory.
  struct Pass {
    const StepContext& context;
    int64_t batch;
    int64_t times;
    // These are rows of f32 or s32 accumulators: for the whole sequence, and for the batch at one
    // time.
    void* input_sums;
    void* recurrent_sums;
    void* projected_sums;
    // The input of the projection is [batch, cells], in f32 or int16.
    void* hidden;
    // These have room for the quantized inputs of any product, and a scale for each of their rows.
    int16_t* inputs;
    float* input_scales;
  };

  int64_t cell_count() const { return recurrent_weights_.packed.columns() / ir::Lstm::kGates; }
  bool has_projection() const { return projection_.packed.columns() > 0; }

  // Computes the product of the whole sequence, which no time has to wait for.
  virtual void multiply_sequence(const Pass& pass) const = 0;
  // Moves outputs 1 and 2 on by one time. Sample s has its input sums `sample_stride` * s further.
  virtual void advance(const Pass& pass, int64_t first_sum, int64_t sample_stride) const = 0;

  const ir::Lstm lstm_;
  const Microkernels* const fast_;
  const bool has_input_gate_;
  const Weights input_weights_;
  const Weights recurrent_weights_;
  const Weights projection_;
};

std::unique_ptr<Kernel> make_float_lstm(const ir::Operands& operands, const Target& target);
std::unique_ptr<Kernel> make_integer_lstm(const ir::Operands& operands, const Target& target);

}  // namespace npu::cpu
