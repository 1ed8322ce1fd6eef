#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/problem.h"
#include "backends/cpu/ops/sequence/lstm.h"
#include "backends/cpu/ops/sequence/lstm_cell.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Lstm;

// Writes quantized values without their zero point, and returns their scale.
float quantize_row(std::span<const float> row, bool asymmetric, int16_t* steps) {
  float least = 0;
  float greatest = 0;
  for (const float value : row) {
    least = std::min(least, value);
    greatest = std::max(greatest, std::isnan(value) ? INFINITY : value);
  }
  const SampleQuantization how(least, greatest, asymmetric);
  const auto zero = static_cast<float>(how.zero_point);
  for (const float value : row) {
    const int64_t stored = ir::quantize_one(value * how.inverse_scale + zero, 1, 0, {-128, 127});
    *steps++ = static_cast<int16_t>(stored - how.zero_point);
  }
  return how.scale;
}

class FloatLstm final : public LstmKernel {
 public:
  FloatLstm(const ir::Operands& operands, const Target& target) : LstmKernel(operands, target) {
    const auto add_row = [&](std::vector<float>& rows, int input, int gate) {
      const ir::Value& row = operands.in[input];
      if (!row.is_present()) return;
      rows.resize(Lstm::kGates * cell_count() + kLstmSlack);
      ir::to_real(row, row.quantization, row.data->data(), 0, row.elements(),
                  &rows[gate * cell_count()]);
    };
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      add_row(biases_, Lstm::kBiases + gate, gate);
      add_row(norm_scales_, Lstm::kNormScales + gate, gate);
      if (gate != Lstm::kCandidate) add_row(peepholes_, Lstm::peephole(gate), gate);
    }
    if (!lstm_.uses_tanh) variant_.clamp = lstm_.activation;
    if (!norm_scales_.empty()) variant_.norm_scales = norm_scales_.data();
    const int64_t cells = cell_count();
    common_ = {.biases = biases_.data(),
               .peepholes = peepholes_.empty() ? nullptr : peepholes_.data(),
               .gates = {0, cells, 2 * cells, 3 * cells},
               .count = cells,
               .has_input_gate = has_input_gate_,
               .limit = clamp_within(lstm_.cell_limit).max};
  }

 private:
  void multiply_sequence(const Pass& pass) const override {
    multiply(pass, input_weights_, pass.context.in<float>(Lstm::kSequence), pass.batch * pass.times,
             pass.input_sums);
  }

  void advance(const Pass& pass, int64_t first_sum, int64_t sample_stride) const override {
    const StepContext& context = pass.context;
    const int64_t cells = cell_count();
    auto* output = context.out<float>(1);
    multiply(pass, recurrent_weights_, output, pass.batch, pass.recurrent_sums);
    const bool is_fast = fast_ != nullptr && variant_.is_usual();
    const auto cycles = static_cast<double>(cells * (is_fast ? 10 : 200));
    context.parallel(pass.batch, cycles, [&](int64_t begin, int64_t end, int /*thread_index*/) {
      for (int64_t sample = begin; sample < end; ++sample) {
        float* sums = static_cast<float*>(pass.recurrent_sums) + sample * Lstm::kGates * cells;
        LstmCells step = common_;
        step.input_sums = static_cast<float*>(pass.input_sums) + first_sum + sample * sample_stride;
        step.recurrent_sums = sums;
        step.cells = context.out<float>(2) + sample * cells;
        step.hidden =
            (has_projection() ? static_cast<float*>(pass.hidden) : output) + sample * cells;
        advance_lstm(step, sums, variant_, fast_);
      }
    });
    if (has_projection()) project(pass, output);
  }

  void project(const Pass& pass, float* output) const {
    multiply(pass, projection_, static_cast<float*>(pass.hidden), pass.batch, pass.projected_sums);
    const auto* bias = pass.context.in<float>(Lstm::kProjectionBias);
    const ir::Activation limit = clamp_within(lstm_.projection_limit);
    const int64_t count = projection_.packed.columns();
    for (int64_t sample = 0; sample < pass.batch; ++sample) {
      const float* sums = static_cast<float*>(pass.projected_sums) + sample * count;
      for (int64_t index = 0; index < count; ++index) {
        *output++ = limit.apply(sums[index] + (bias != nullptr ? bias[index] : 0));
      }
    }
  }

  // Gives floats, whatever the weights are.
  void multiply(const Pass& pass, const Weights& weights, const float* inputs, int64_t rows,
                void* sums) const {
    const StepContext& context = pass.context;
    if (weights.scales.empty()) return weights.packed.multiply(context, inputs, rows, sums);
    const int64_t depth = weights.packed.depth();
    context.parallel(rows, static_cast<double>(10 * depth),
                     [&](int64_t begin, int64_t end, int /*thread_index*/) {
                       for (int64_t row = begin; row < end; ++row) {
                         pass.input_scales[row] =
                             quantize_row({inputs + row * depth, inputs + (row + 1) * depth},
                                          lstm_.asymmetric_inputs, pass.inputs + row * depth);
                       }
                     });
    weights.packed.multiply(context, pass.inputs, rows, sums);
    const int64_t columns = weights.packed.columns();
    const int64_t each = columns / std::ssize(weights.scales);
    const auto cycles = static_cast<double>(columns);
    context.parallel(rows, cycles, [&](int64_t begin, int64_t end, int /*thread_index*/) {
      for (int64_t row = begin; row < end; ++row) {
        auto* next = static_cast<std::byte*>(sums) + row * columns * sizeof(float);
        for (const float weight_scale : weights.scales) {
          const float scale = pass.input_scales[row] * weight_scale;
          for (int64_t column = 0; column < each; ++column, next += sizeof(float)) {
            int32_t sum = 0;
            std::memcpy(&sum, next, sizeof sum);
            const float real = static_cast<float>(sum) * scale;
            std::memcpy(next, &real, sizeof real);
          }
        }
      }
    });
  }

  // Each is laid out as a row of sums, or is empty.
  std::vector<float> biases_;
  std::vector<float> peepholes_;
  std::vector<float> norm_scales_;
  LstmVariant variant_;
  // It has all that is the same for every sample and time.
  LstmCells common_;
};

}  // namespace

std::unique_ptr<Kernel> make_float_lstm(const ir::Operands& operands, const Target& target) {
  return std::make_unique<FloatLstm>(operands, target);
}

}  // namespace npu::cpu
