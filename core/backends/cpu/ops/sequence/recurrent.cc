#include "ir/ops/recurrent.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "backends/cpu/ops/sequence/gate_weights.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/lstm.h"

namespace npu::cpu {
namespace {

using ir::Recurrent;
using GateFunction = Recurrent::GateActivation::Function;

// In double, since C libraries differ in the last bit of their float functions.
double activate_one(const Recurrent::GateActivation& activation, double x) {
  switch (activation.function) {
    case GateFunction::kLogistic:
      return 1 / (1 + std::exp(-x));
    case GateFunction::kTanh:
      return std::tanh(x);
    case GateFunction::kRelu:
      return std::max(x, 0.0);
    case GateFunction::kAffine:
      return activation.alpha * x + activation.beta;
    case GateFunction::kLeakyRelu:
      return x < 0 ? activation.alpha * x : x;
    case GateFunction::kThresholdedRelu:
      return x > activation.alpha ? x : 0;
    case GateFunction::kScaledTanh:
      return activation.alpha * std::tanh(activation.beta * x);
    case GateFunction::kHardSigmoid:
      return std::clamp(activation.alpha * x + activation.beta, 0.0, 1.0);
    case GateFunction::kElu:
      return x < 0 ? activation.alpha * std::expm1(x) : x;
    case GateFunction::kSoftsign:
      return x / (1 + std::abs(x));
    case GateFunction::kSoftplus:
      break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

struct DirectionWeights {
  GateWeights input;
  GateWeights recurrent;
  // For a GRU whose candidate has to wait for its reset gate.
  std::optional<GateWeights> candidate;
};

struct RecurrentSizes {
  int64_t times;
  int64_t batch;
  int64_t features;
  int64_t cells;
  int64_t stride;
  // Of a row of input sums, which no other row exceeds.
  int64_t columns;

  // Scratch memory has rows of input sums for the whole sequence, three kinds of row for the batch,
  // and then the biases, the recurrent biases and the peepholes.
  int64_t scratch_rows() const { return (times + 3) * batch + 3; }
};

// One direction of one run.
class RecurrentPass {
 public:
  RecurrentPass(const StepContext& context, const Recurrent& layer, const RecurrentSizes& sizes,
                const DirectionWeights& weights, int64_t direction, const Microkernels* fast)
      : frame_(context),
        layer_(layer),
        sizes_(sizes),
        weights_(weights),
        direction_(direction),
        fast_(fast),
        activations_(&layer.activations[direction * layer.activations_each()]),
        input_sums_(context.scratch<float>()),
        recurrent_sums_(input_sums_ + sizes.times * sizes.batch * sizes.columns),
        candidate_sums_(recurrent_sums_ + sizes.batch * sizes.columns),
        reset_outputs_(candidate_sums_ + sizes.batch * sizes.columns),
        biases_(reset_outputs_ + sizes.batch * sizes.columns),
        recurrent_biases_(biases_ + sizes.columns),
        peepholes_(recurrent_biases_ + sizes.columns) {}

  void run() const {
    lay_out_constants();
    start_state(Recurrent::kFirstOutput, 1);
    if (is_lstm()) start_state(Recurrent::kFirstCells, 2);
    weights_.input.multiply(frame_, frame_.in<float>(Recurrent::kSequence),
                            sizes_.times * sizes_.batch, sizes_.features, sizes_.cells,
                            input_sums_);
    const bool is_backward = direction_ == 1 || layer_.direction == Recurrent::Direction::kBackward;
    for (int64_t step = 0; step < sizes_.times; ++step) {
      frame_.check_stop();
      advance(is_backward ? sizes_.times - 1 - step : step);
    }
  }

 private:
  // One sample at one time.
  struct Moment {
    int64_t sample;
    const float* input_sums;
    // The recurrent sums, which become the gates.
    float* gates;
    float* output;
  };

  bool is_lstm() const { return layer_.cell == Recurrent::Cell::kLstm; }
  float* state(size_t output, int64_t sample) const {
    return frame_.out<float>(output) + (direction_ * sizes_.batch + sample) * sizes_.cells;
  }
  int64_t length(int64_t sample) const {
    const auto* lengths = frame_.in<int32_t>(Recurrent::kLengths);
    return lengths != nullptr ? lengths[sample] : sizes_.times;
  }

  void lay_out_constants() const {
    const int64_t cells = sizes_.cells;
    const int64_t gates = layer_.gates();
    std::fill_n(biases_, 3 * sizes_.columns, 0.0F);
    const auto* biases = frame_.in<float>(Recurrent::kBiases);
    const auto* peepholes = frame_.in<float>(Recurrent::kPeepholes);
    for (int64_t gate = 0; gate < gates; ++gate) {
      const int64_t stored = stored_gate(layer_, gate);
      const int64_t to = gate * sizes_.stride;
      if (peepholes != nullptr && stored < 3) {
        std::copy_n(peepholes + (direction_ * 3 + stored) * cells, cells, peepholes_ + to);
      }
      if (biases == nullptr) continue;
      const float* first = biases + (direction_ * 2 * gates + stored) * cells;
      const float* second = first + gates * cells;
      if (layer_.cell == Recurrent::Cell::kGru && layer_.resets_sum && gate == 2) {
        std::copy_n(first, cells, biases_ + to);
        std::copy_n(second, cells, recurrent_biases_);
      } else {
        std::transform(first, first + cells, second, biases_ + to, std::plus());
      }
    }
  }

  void start_state(int input, size_t output) const {
    const auto* first = frame_.in<float>(input);
    for (int64_t sample = 0; sample < sizes_.batch; ++sample) {
      if (first == nullptr || length(sample) == 0) {
        std::fill_n(state(output, sample), sizes_.cells, 0.0F);
      } else {
        std::copy_n(first + (direction_ * sizes_.batch + sample) * sizes_.cells, sizes_.cells,
                    state(output, sample));
      }
    }
  }

  void advance(int64_t time) const {
    const int64_t cells = sizes_.cells;
    weights_.recurrent.multiply(frame_, state(1, 0), sizes_.batch, cells, cells, recurrent_sums_);
    if (weights_.candidate) {
      for_each_sample(time, [&](const Moment& moment) { reset_output(moment); });
      weights_.candidate->multiply(frame_, reset_outputs_, sizes_.batch, cells, cells,
                                   candidate_sums_);
    }
    for_each_sample(time, [&](const Moment& moment) {
      float* out =
          frame_.out<float>() +
          ((time * layer_.directions() + direction_) * sizes_.batch + moment.sample) * cells;
      if (time >= length(moment.sample)) {
        std::fill_n(out, cells, 0.0F);
        return;
      }
      switch (layer_.cell) {
        case Recurrent::Cell::kLstm:
          advance_lstm(moment);
          break;
        case Recurrent::Cell::kGru:
          advance_gru(moment);
          break;
        case Recurrent::Cell::kPlain:
          std::copy_n(finish_gate(moment, 0, activations_[0]), cells, moment.output);
      }
      std::copy_n(moment.output, cells, out);
    });
  }

  template <class Body>
  void for_each_sample(int64_t time, const Body& body) const {
    const int64_t columns = weights_.recurrent.columns(sizes_.cells);
    const auto cycles = static_cast<double>(sizes_.cells * (fast_ != nullptr ? 10 : 200));
    frame_.parallel(sizes_.batch, cycles, [&](int64_t sample, int64_t end, int) {
      for (; sample < end; ++sample) {
        body(Moment{sample, input_sums_ + (time * sizes_.batch + sample) * sizes_.columns,
                    recurrent_sums_ + sample * columns, state(1, sample)});
      }
    });
  }

  void activation(const Recurrent::GateActivation& how, float* values) const {
    if (fast_ != nullptr && how.function <= GateFunction::kTanh) {
      const ir::Unary unary{how.function == GateFunction::kTanh ? ir::UnaryFunction::kTanh
                                                                : ir::UnaryFunction::kLogistic};
      fast_->float_unary.choose(unary.function)({sizes_.cells, {values}, {1}, values}, unary);
    } else {
      for (float& value : std::span(values, sizes_.cells))
        value = static_cast<float>(activate_one(how, value));
    }
  }

  // Turns a gate's recurrent sums into its values.
  float* finish_gate(const Moment& moment, int64_t gate, const Recurrent::GateActivation& how,
                     float* sums = nullptr) const {
    const int64_t first = gate * sizes_.stride;
    if (sums == nullptr) sums = moment.gates + first;
    for (int64_t cell = 0; cell < sizes_.cells; ++cell) {
      sums[cell] += moment.input_sums[first + cell] + biases_[first + cell];
    }
    if (const float limit = layer_.limit; limit > 0) {
      for (float& sum : std::span(sums, sizes_.cells)) sum = std::clamp(sum, -limit, limit);
    }
    activation(how, sums);
    return sums;
  }

  void advance_lstm(const Moment& moment) const {
    float* cells = state(2, moment.sample);
    const bool has_peepholes = frame_.in(Recurrent::kPeepholes) != nullptr;
    if (fast_ != nullptr && layer_.limit == 0 && !layer_.couples_gates &&
        activations_[0].function == GateFunction::kLogistic &&
        activations_[1].function == GateFunction::kTanh &&
        activations_[2].function == GateFunction::kTanh) {
      return fast_->lstm.advance({.input_sums = moment.input_sums,
                                  .recurrent_sums = moment.gates,
                                  .biases = biases_,
                                  .peepholes = has_peepholes ? peepholes_ : nullptr,
                                  .stride = sizes_.stride,
                                  .count = sizes_.cells,
                                  .has_input_gate = true,
                                  .limit = ir::Activation::kInfinity,
                                  .cells = cells,
                                  .hidden = moment.output});
    }
    const auto peeping_gate = [&](int64_t gate) {
      const int64_t first = gate * sizes_.stride;
      for (int64_t cell = 0; cell < sizes_.cells && has_peepholes; ++cell) {
        moment.gates[first + cell] += peepholes_[first + cell] * cells[cell];
      }
      return finish_gate(moment, gate, activations_[0]);
    };
    const float* inputs = peeping_gate(ir::Lstm::kInputGate);
    const float* forgets = peeping_gate(ir::Lstm::kForgetGate);
    const float* candidates = finish_gate(moment, ir::Lstm::kCandidate, activations_[1]);
    for (int64_t cell = 0; cell < sizes_.cells; ++cell) {
      const float forget = layer_.couples_gates ? 1 - inputs[cell] : forgets[cell];
      moment.output[cell] = cells[cell] = forget * cells[cell] + inputs[cell] * candidates[cell];
    }
    const float* outputs = peeping_gate(ir::Lstm::kOutputGate);
    activation(activations_[2], moment.output);
    for (int64_t cell = 0; cell < sizes_.cells; ++cell) moment.output[cell] *= outputs[cell];
  }

  void reset_output(const Moment& moment) const {
    const float* resets = finish_gate(moment, 1, activations_[0]);
    std::transform(resets, resets + sizes_.cells, moment.output,
                   reset_outputs_ + moment.sample * sizes_.cells, std::multiplies());
  }

  void advance_gru(const Moment& moment) const {
    float* candidates = moment.gates + 2 * sizes_.stride;
    if (weights_.candidate) {
      candidates = candidate_sums_ + moment.sample * weights_.candidate->columns(sizes_.cells);
    } else {
      const float* resets = finish_gate(moment, 1, activations_[0]);
      for (int64_t cell = 0; cell < sizes_.cells; ++cell) {
        candidates[cell] = (candidates[cell] + recurrent_biases_[cell]) * resets[cell];
      }
    }
    finish_gate(moment, 2, activations_[1], candidates);
    const float* updates = finish_gate(moment, 0, activations_[0]);
    for (int64_t cell = 0; cell < sizes_.cells; ++cell) {
      moment.output[cell] =
          (1 - updates[cell]) * candidates[cell] + updates[cell] * moment.output[cell];
    }
  }

  const StepContext& frame_;
  const Recurrent& layer_;
  const RecurrentSizes sizes_;
  const DirectionWeights& weights_;
  const int64_t direction_;
  const Microkernels* const fast_;
  const Recurrent::GateActivation* const activations_;
  float* const input_sums_;
  float* const recurrent_sums_;
  float* const candidate_sums_;
  float* const reset_outputs_;
  float* const biases_;
  float* const recurrent_biases_;
  float* const peepholes_;
};

class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const ir::Operands& operands, const Target& target)
      : layer_(operands.attributes<Recurrent>()),
        fast_(target.fast),
        is_packed_(GateWeights::can_pack(operands)) {
    const int64_t gates = layer_.gates();
    const bool waits = layer_.cell == Recurrent::Cell::kGru && !layer_.resets_sum;
    for (int64_t direction = 0; direction < layer_.directions(); ++direction) {
      const auto weights = [&](int input, int64_t first, int64_t end) {
        return GateWeights(operands, input, direction, first, end, target);
      };
      weights_.push_back({weights(Recurrent::kInputWeights, 0, gates),
                          weights(Recurrent::kRecurrentWeights, 0, waits ? 2 : gates)});
      if (waits) weights_.back().candidate = weights(Recurrent::kRecurrentWeights, 2, gates);
    }
  }

  Step plan(const ir::Operands& operands) const override {
    const ir::Shape& sequence = operands.in[Recurrent::kSequence].shape;
    const int64_t cells = operands.out[1].shape[2];
    const RecurrentSizes sizes{sequence[0],
                               sequence[1],
                               sequence[2],
                               cells,
                               gate_stride(cells, fast_),
                               weights_[0].input.columns(cells)};
    const auto run = [this, sizes](StepContext& context) {
      const auto* lengths = context.in<int32_t>(Recurrent::kLengths);
      for (int64_t sample = 0; sample < sizes.batch && lengths != nullptr; ++sample) {
        if (lengths[sample] >= 0 && lengths[sample] <= sizes.times) continue;
        fail(ErrorKind::kInvalidInput, "the length of sample ", sample, " is ", lengths[sample],
             ", not between 0 and ", sizes.times);
      }
      for (int64_t direction = 0; direction < layer_.directions(); ++direction) {
        RecurrentPass(context, layer_, sizes, weights_[direction], direction, fast_).run();
      }
    };
    return named({.macs = operands.out[0].elements() * layer_.gates() * (sizes.features + cells),
                  .scratch_bytes = sizes.scratch_rows() * sizes.columns * int64_t{sizeof(float)},
                  .run = run},
                 operands, fast_);
  }

  bool has_packed(size_t input) const override {
    return is_packed_ &&
           (input == Recurrent::kInputWeights || input == Recurrent::kRecurrentWeights);
  }

  int64_t packed_bytes() const override {
    int64_t bytes = 0;
    for (const DirectionWeights& weights : weights_) {
      bytes += weights.input.bytes() + weights.recurrent.bytes() +
               (weights.candidate ? weights.candidate->bytes() : 0);
    }
    return bytes;
  }

 private:
  Recurrent layer_;
  const Microkernels* fast_;
  bool is_packed_;
  std::vector<DirectionWeights> weights_;
};

std::unique_ptr<Kernel> make_recurrent(const ir::Operands& operands, const Target& target) {
  return std::make_unique<RecurrentKernel>(operands, target);
}

}  // namespace

KernelRows recurrent_kernels() { return {{&ir::kRecurrent, make_recurrent}}; }

}  // namespace npu::cpu
