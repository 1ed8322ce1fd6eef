// Neurons and delays: the operators that carry a state along a series.

#include <algorithm>
#include <cmath>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "base/arithmetic.h"
#include "ir/ops/spiking.h"

namespace npu::cpu {
namespace {

static_assert(int{NeuronSteps::kResetValue} == int{ir::Neurons::kResetValue} &&
              NeuronSteps::kCurrentBased ==
                  static_cast<int>(ir::Neurons::Dynamics::kCurrentBased) &&
              NeuronSteps::kSubtractGuarded ==
                  static_cast<int>(ir::Neurons::Reset::kSubtractGuarded));

// So many neurons go through time together, with their states and parameters in the first cache.
constexpr int64_t kNeuronSpan = 512;
// Bounds the wait for a cancel.
constexpr int64_t kNeuronStepsAtOnce = 1024;

void advance_reference(const NeuronSteps& neurons) {
  const auto settle = [&](float state) {
    return std::abs(state) < neurons.least_state ? 0 : state;
  };
  for (int64_t cell = 0; cell < neurons.count; ++cell) {
    const auto parameter = [&](NeuronSteps::Parameter row) {
      return neurons.parameters[row * neurons.parameter_stride + cell];
    };
    const float threshold = parameter(NeuronSteps::kThreshold);
    float& voltage = neurons.voltages[cell];
    for (int64_t step = 0; step < neurons.steps; ++step) {
      const int64_t at = step * neurons.step_stride + cell;
      float drive = neurons.in[at];
      if (neurons.dynamics == NeuronSteps::kCurrentBased) {
        float& current = neurons.currents[cell];
        const float pull = parameter(NeuronSteps::kCurrentGain) * drive - current;
        drive = current = settle(current + parameter(NeuronSteps::kCurrentRate) * pull);
      }
      drive *= parameter(NeuronSteps::kGain);
      const bool may_owe = neurons.reset == NeuronSteps::kSubtractLate ||
                           neurons.reset == NeuronSteps::kSubtractGuarded;
      const float owed = may_owe && voltage > threshold ? threshold : 0;
      const float pull = parameter(NeuronSteps::kRest) - voltage + drive;
      voltage = neurons.dynamics == NeuronSteps::kIntegrator
                    ? voltage + drive
                    : settle(voltage + parameter(NeuronSteps::kRate) * pull);
      voltage -= owed;

      const bool fires = voltage > threshold;
      neurons.out[at] = neurons.reset == NeuronSteps::kNeverFires ? voltage : fires ? 1.0F : 0.0F;
      if (neurons.reset == NeuronSteps::kToValue && fires) {
        voltage = parameter(NeuronSteps::kResetValue);
      } else if (neurons.reset == NeuronSteps::kSubtract ||
                 neurons.reset == NeuronSteps::kSubtractGuarded) {
        voltage -= (fires ? threshold : 0) - owed;
      }
      if (neurons.trace != nullptr) neurons.trace[at] = voltage;
    }
  }
}

class NeuronsKernel final : public Kernel {
 public:
  NeuronsKernel(const ir::Operands& operands, const Target& target)
      : fast_(target.fast), is_uniform_(operands.in[1].shape[1] == 1) {
    const ir::Value& given = operands.in[1];
    require_support(given.data != nullptr, "its parameters are not constants");
    const int64_t width = given.shape[1];
    stride_ = is_uniform_ ? kNeuronSpan : round_up(width, kAlignment / int64_t{sizeof(float)});
    parameters_ = Buffer::zeros(ir::Neurons::kParameters * stride_ * int64_t{sizeof(float)});
    for (int64_t row = 0; row < ir::Neurons::kParameters; ++row) {
      const float* from = given.data->data<float>() + row * width;
      float* to = parameters_.data<float>() + row * stride_;
      is_uniform_ ? std::fill_n(to, stride_, *from) : std::copy_n(from, width, to);
    }
  }

  bool has_packed(size_t input) const override { return input == 1; }
  int64_t packed_bytes() const override { return parameters_.size(); }

  Step plan(const ir::Operands& operands) const override {
    const auto& neurons = operands.attributes<ir::Neurons>();
    const ir::Shape& series = operands.in[0].shape;
    const int64_t cells = series[1] * series[2];
    Extent extent{.steps = series[0],
                  .cells = cells,
                  // Neurons that are all alike need not be told apart by sample.
                  .row = is_uniform_ ? cells : series[2],
                  .states = neurons.state_count(),
                  .has_trace = operands.out.size() > 1 + neurons.state_count()};
    for (size_t state = 0; state < extent.states; ++state) {
      extent.is_at_rest[state] = operands.in[2 + state].shape[0] == 0;
    }
    const NeuronSteps common{.dynamics = static_cast<NeuronSteps::Dynamics>(neurons.dynamics),
                             .reset = static_cast<NeuronSteps::Reset>(neurons.reset),
                             .least_state = ir::Neurons::kLeastState,
                             .parameters = parameters_.data<float>(),
                             .parameter_stride = stride_,
                             .step_stride = cells};
    return {.kernel = cat("neurons_", fast_ ? cat("f32_", fast_->isa) : "reference"),
            .run = [this, extent, common](StepContext& context) { run(context, extent, common); }};
  }

 private:
  struct Extent {
    int64_t steps;
    int64_t cells;
    int64_t row;
    size_t states;
    bool has_trace;
    bool is_at_rest[2];
  };

  void run(const StepContext& context, const Extent& extent, const NeuronSteps& common) const {
    const int64_t spans = ceil_div(extent.row, kNeuronSpan);
    // The loop runs once even if there are no time steps, to hand the states on.
    for (int64_t step = 0; step < std::max<int64_t>(extent.steps, 1); step += kNeuronStepsAtOnce) {
      if (step > 0) context.check_stop();
      const int64_t steps = std::min(extent.steps - step, kNeuronStepsAtOnce);
      const auto cycles = static_cast<double>(steps * (40 + std::min(extent.row, kNeuronSpan))) / 2;
      context.parallel(extent.cells / extent.row * spans, cycles,
                       [&](int64_t begin, int64_t end, int) {
                         NeuronSteps span = common;
                         span.steps = steps;
                         for (int64_t item = begin; item < end; ++item) {
                           const int64_t column = item % spans * kNeuronSpan;
                           const int64_t cell = item / spans * extent.row + column;
                           span.count = std::min(extent.row - column, kNeuronSpan);
                           span.parameters = common.parameters + (is_uniform_ ? 0 : column);
                           if (step == 0) take_states(context, extent, cell, span.count);
                           advance(context, extent, step * extent.cells + cell, cell, span);
                         }
                       });
    }
  }

  static void take_states(const StepContext& context, const Extent& extent, int64_t cell,
                          int64_t count) {
    for (size_t state = 0; state < extent.states; ++state) {
      float* to = context.out<float>(1 + state) + cell;
      extent.is_at_rest[state] ? std::fill_n(to, count, 0.0F)
                               : std::copy_n(context.in<float>(2 + state) + cell, count, to);
    }
  }

  void advance(const StepContext& context, const Extent& extent, int64_t at, int64_t cell,
               NeuronSteps& span) const {
    if (span.steps == 0) return;
    span.in = context.in<float>(0) + at;
    span.out = context.out<float>(0) + at;
    span.trace = extent.has_trace ? context.out<float>(1 + extent.states) + at : nullptr;
    span.voltages = context.out<float>(1) + cell;
    span.currents = extent.states > 1 ? context.out<float>(2) + cell : nullptr;
    fast_ ? fast_->spiking.advance(span) : advance_reference(span);
  }

  const Microkernels* fast_;
  bool is_uniform_;
  int64_t stride_ = 0;
  Buffer parameters_;
};

Step plan_delay(const ir::Operands& operands, const Target& /*target*/) {
  const ir::Shape& series = operands.in[0].shape;
  const int64_t steps = series[0];
  const int64_t batch = series[1];
  const int64_t width = series[2];
  const int64_t kept = operands.in[2].shape[1] / width;
  const bool is_at_rest = operands.in[2].shape[0] == 0;
  const auto run = [=](StepContext& context) {
    const auto* in = context.in<float>(0);
    const auto* lags = context.in<int32_t>(1);
    const auto* history = context.in<float>(2);
    // Steps before this run are negative.
    const auto value_at = [&](int64_t step, int64_t sample, int64_t cell) {
      if (step >= 0) return in[(step * batch + sample) * width + cell];
      return is_at_rest ? 0.0F : history[((sample + 1) * kept + step) * width + cell];
    };
    const auto cycles = static_cast<double>(2 * width);
    context.parallel(steps * batch, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        float* out = context.out<float>(0) + row * width;
        for (int64_t cell = 0; cell < width; ++cell) {
          out[cell] = value_at(row / batch - lags[cell], row % batch, cell);
        }
      }
    });
    context.parallel(batch * kept, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        float* out = context.out<float>(1) + row * width;
        for (int64_t cell = 0; cell < width; ++cell) {
          out[cell] = value_at(steps - kept + row % kept, row / kept, cell);
        }
      }
    });
  };
  return {.kernel = "delay", .kind = Step::Kind::kMove, .run = run};
}

std::unique_ptr<Kernel> make_neurons(const ir::Operands& operands, const Target& target) {
  return std::make_unique<NeuronsKernel>(operands, target);
}

}  // namespace

KernelRows neuron_kernels() {
  return {{&ir::kNeurons, make_neurons}, {&ir::kDelay, plain<plan_delay>}};
}

}  // namespace npu::cpu
