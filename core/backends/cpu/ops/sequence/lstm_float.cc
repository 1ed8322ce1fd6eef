#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/problem.h"
#include "backends/cpu/ops/sequence/lstm.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Lstm;

ir::Activation within(float limit) {
  return limit > 0 ? ir::Activation{-limit, limit} : ir::kNoActivation;
}

float logistic(float x) { return 1 / (1 + std::exp(-x)); }

void normalize(std::span<float> values) {
  const auto count = static_cast<float>(values.size());
  const float mean = std::accumulate(values.begin(), values.end(), 0.0F) / count;
  float squares = 0;
  for (const float value : values) squares += (value - mean) * (value - mean);
  const float scale = 1 / std::sqrt(squares / count + 1e-8F);
  for (float& value : values) value = (value - mean) * scale;
}

// Writes whole numbers about zero, and returns their scale.
float quantize_row(std::span<const float> row, bool asymmetric, float* steps) {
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
    *steps++ = static_cast<float>(stored) - zero;
  }
  return how.scale;
}

class FloatLstm final : public LstmKernel {
 public:
  FloatLstm(const ir::Operands& operands, const Target& target) : LstmKernel(operands, target) {
    const auto add_row = [&](std::vector<float>& rows, int input, int gate) {
      const ir::Value& row = operands.in[input];
      if (!row.is_present()) return;
      rows.resize(input_weights_.columns());
      ir::to_real(row, row.quantization, row.data->data(), 0, row.elements(),
                  &rows[gate * input_weights_.stride()]);
    };
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      add_row(biases_, Lstm::kBiases + gate, gate);
      add_row(norm_scales_, Lstm::kNormScales + gate, gate);
      if (gate != Lstm::kCandidate) add_row(peepholes_, Lstm::peephole(gate), gate);
    }
  }

 private:
  void multiply_sequence(const Pass& pass) const override {
    multiply(pass, input_weights_, pass.context.in<float>(Lstm::kSequence), pass.batch * pass.times,
             pass.input_sums);
  }

  void advance(const Pass& pass, int64_t first_sum, int64_t sample_stride) const override {
    const StepContext& context = pass.context;
    const int64_t cells = recurrent_weights_.count();
    auto* output = context.out<float>(1);
    multiply(pass, recurrent_weights_, output, pass.batch, pass.recurrent_sums);
    const bool is_fast = fast_ != nullptr && lstm_.uses_tanh && norm_scales_.empty();
    const auto cycles = static_cast<double>(cells * (is_fast ? 10 : 200));
    context.parallel(pass.batch, cycles, [&](int64_t begin, int64_t end, int /*thread_index*/) {
      for (int64_t sample = begin; sample < end; ++sample) {
        float* sums = static_cast<float*>(pass.recurrent_sums) + sample * input_weights_.columns();
        const LstmCells step{
            .input_sums = static_cast<float*>(pass.input_sums) + first_sum + sample * sample_stride,
            .recurrent_sums = sums,
            .biases = biases_.data(),
            .peepholes = peepholes_.empty() ? nullptr : peepholes_.data(),
            .stride = input_weights_.stride(),
            .count = cells,
            .has_input_gate = has_input_gate_,
            .limit = within(lstm_.cell_limit).max,
            .cells = context.out<float>(2) + sample * cells,
            .hidden = (projection_.is_present() ? pass.hidden : output) + sample * cells};
        if (is_fast) {
          fast_->lstm.advance(step);
        } else {
          advance_reference(step, sums);
        }
      }
    });
    if (projection_.is_present()) project(pass, output);
  }

  // `gates` is the step's recurrent sums, which it overwrites.
  void advance_reference(const LstmCells& step, float* gates) const {
    const auto write_accumulators = [&](int gate) {
      const int64_t first = gate * step.stride;
      for (int64_t cell = 0, at = first; cell < step.count; ++cell, ++at) {
        gates[at] += step.input_sums[at];
        if (step.peepholes != nullptr && gate != Lstm::kCandidate) {
          gates[at] += step.peepholes[at] * step.cells[cell];
        }
      }
      if (!norm_scales_.empty()) normalize({gates + first, gates + first + step.count});
      for (int64_t at = first; at < first + step.count; ++at) {
        gates[at] = gates[at] * (norm_scales_.empty() ? 1 : norm_scales_[at]) + step.biases[at];
      }
      return gates + first;
    };
    const auto squash = [&](float x) {
      return lstm_.uses_tanh ? std::tanh(x) : lstm_.activation.apply(x);
    };
    const float* inputs = write_accumulators(Lstm::kInputGate);
    const float* forgets = write_accumulators(Lstm::kForgetGate);
    const float* candidates = write_accumulators(Lstm::kCandidate);
    for (int64_t cell = 0; cell < step.count; ++cell) {
      const float forget = logistic(forgets[cell]);
      const float input = step.has_input_gate ? logistic(inputs[cell]) : 1 - forget;
      step.cells[cell] =
          within(step.limit).apply(forget * step.cells[cell] + input * squash(candidates[cell]));
    }
    const float* outputs = write_accumulators(Lstm::kOutputGate);
    for (int64_t cell = 0; cell < step.count; ++cell) {
      step.hidden[cell] = logistic(outputs[cell]) * squash(step.cells[cell]);
    }
  }

  void project(const Pass& pass, float* output) const {
    multiply(pass, projection_, pass.hidden, pass.batch, pass.projected_sums);
    const auto* bias = pass.context.in<float>(Lstm::kProjectionBias);
    const ir::Activation limit = within(lstm_.projection_limit);
    for (int64_t sample = 0; sample < pass.batch; ++sample) {
      const float* sums = static_cast<float*>(pass.projected_sums) + sample * projection_.columns();
      for (int64_t index = 0; index < projection_.count(); ++index) {
        *output++ = limit.apply(sums[index] + (bias != nullptr ? bias[index] : 0));
      }
    }
  }

  // Gives floats, whatever the weights are.
  void multiply(const Pass& pass, const StackedWeights& weights, const float* inputs, int64_t rows,
                void* sums) const {
    const StepContext& context = pass.context;
    if (!weights.is_quantized()) return weights.multiply(context, inputs, rows, sums);
    const int64_t depth = weights.depth();
    context.parallel(rows, static_cast<double>(10 * depth),
                     [&](int64_t begin, int64_t end, int /*thread_index*/) {
                       for (int64_t row = begin; row < end; ++row) {
                         pass.input_scales[row] =
                             quantize_row({inputs + row * depth, inputs + (row + 1) * depth},
                                          lstm_.asymmetric_inputs, pass.inputs + row * depth);
                       }
                     });
    weights.multiply(context, pass.inputs, rows, sums);
    const auto cycles = static_cast<double>(weights.columns());
    context.parallel(rows, cycles, [&](int64_t begin, int64_t end, int /*thread_index*/) {
      for (int64_t row = begin; row < end; ++row) {
        auto* next = static_cast<std::byte*>(sums) + row * weights.columns() * sizeof(float);
        for (const float weight_scale : weights.scales()) {
          const float scale = pass.input_scales[row] * weight_scale;
          for (int64_t column = 0; column < weights.stride(); ++column, next += sizeof(float)) {
            int32_t sum = 0;
            std::memcpy(&sum, next, sizeof sum);
            const float real = static_cast<float>(sum) * scale;
            std::memcpy(next, &real, sizeof real);
          }
        }
      }
    });
  }

  // Laid out as a row of sums, or empty.
  std::vector<float> biases_;
  std::vector<float> peepholes_;
  std::vector<float> norm_scales_;
};

}  // namespace

std::unique_ptr<Kernel> make_float_lstm(const ir::Operands& operands, const Target& target) {
  return std::make_unique<FloatLstm>(operands, target);
}

}  // namespace npu::cpu
