#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/elementwise/fixed_point_math.h"
#include "backends/cpu/ops/sequence/lstm.h"

namespace npu::cpu {
namespace {

using ir::Lstm;

// The sum of a gate has 12 bits after the point.
constexpr int kGatePoint = 12;
constexpr int64_t kOne = INT16_MAX;

// 1 / (2 + 2 * exp(-|x|)) of an s16 with `point` bits after the point, which both the logistic
// function and tanh are made from.
class GateCurve {
 public:
  GateCurve(int point, bool uses_table) : point_(point) {
    if (!uses_table) return;
    // Shared by all models. The pages of a table that none needs are never touched.
    static std::array<std::array<int16_t, 1 - INT16_MIN>, 16> tables;
    static std::array<std::once_flag, 16> filled;
    std::call_once(filled[point], [&] {
      for (int64_t x = 0; x <= -INT16_MIN; ++x) tables[point][x] = static_cast<int16_t>(at(x));
    });
    table_ = tables[point].data();
  }

  int64_t logistic(int64_t x) const {
    const int64_t rising = saturate<16>(2 * at(x));
    return x > 0 ? rising : (x < 0 ? kOne - rising : (kOne + 1) / 2);
  }

  // Returns the tanh of half of x.
  int64_t tanh(int64_t x) const {
    const int64_t rising = saturate<16>(4 * at(x) - (kOne + 1));
    return x > 0 ? rising : (x < 0 ? -rising : 0);
  }

 private:
  int64_t at(int64_t x) const {
    if (table_ != nullptr) return table_[std::abs(x)];
    return fixed_half_reciprocal<16>(fixed_exp<16>(-std::abs(x), point_));
  }

  int point_;
  const int16_t* table_ = nullptr;
};

// A real limit as one on stored values. One that is below a step is none.
ir::IntegerRange within(float limit, float scale, ir::Type type) {
  const ir::IntegerRange all = ir::integer_range(type);
  const auto steps = static_cast<int64_t>(std::min(limit / scale, static_cast<float>(all.max)));
  return steps > 0 ? ir::IntegerRange{-steps, steps} : all;
}

int32_t with_bias(int32_t sum, const int32_t* biases, int64_t index) {
  return biases == nullptr ? sum : static_cast<int32_t>(int64_t{sum} + biases[index]);
}

class IntegerLstm final : public LstmKernel {
 public:
  IntegerLstm(const ir::Operands& operands, const Target& target)
      : LstmKernel(operands, target),
        cell_point_(ir::fraction_bits(operands.in[Lstm::kFirstCells])),
        logistic_(kGatePoint, fast_ != nullptr),
        gate_tanh_(kGatePoint - 1, fast_ != nullptr),
        cell_tanh_(cell_point_ - 1, fast_ != nullptr),
        input_zero_(operands.in[Lstm::kSequence].zero_point()),
        output_zero_(operands.in[Lstm::kFirstOutput].zero_point()) {
    const auto scale = [&](int input) { return operands.in[input].scale(); };
    constexpr float kPerGateStep = 1 << kGatePoint;
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      gates_[gate] = {
          Multiplier::of(scale(Lstm::kInputWeights + gate) * scale(Lstm::kSequence) * kPerGateStep),
          Multiplier::of(scale(Lstm::kRecurrentWeights + gate) * scale(Lstm::kFirstOutput) *
                         kPerGateStep),
          Multiplier::of(std::ldexp(scale(Lstm::peephole(gate)), kGatePoint - cell_point_))};
    }
    const float hidden = lstm_.hidden.scale();
    to_hidden_ = Multiplier::of(0x1p-30F / hidden);
    to_output_ = Multiplier::of(scale(Lstm::kProjection) * hidden / scale(Lstm::kFirstOutput));
    cell_range_ = within(lstm_.cell_limit, scale(Lstm::kFirstCells), ir::Type::kS16);
    output_range_ = within(lstm_.projection_limit, scale(Lstm::kFirstOutput), ir::Type::kS8);
  }

 private:
  struct Gate {
    Multiplier input;
    Multiplier recurrent;
    Multiplier peephole;
  };

  static void multiply(const Pass& pass, const Weights& weights, const int8_t* inputs,
                       int32_t zero_point, int64_t rows, void* sums) {
    pass.context.parallel(
        rows * weights.packed.depth(), 1, [&](int64_t begin, int64_t end, int /*thread_index*/) {
          std::transform(inputs + begin, inputs + end, pass.inputs + begin,
                         [=](int8_t input) { return static_cast<int16_t>(input - zero_point); });
        });
    weights.packed.multiply(pass.context, pass.inputs, rows, sums);
  }

  void multiply_sequence(const Pass& pass) const override {
    multiply(pass, input_weights_, pass.context.in<int8_t>(Lstm::kSequence), input_zero_,
             pass.batch * pass.times, pass.input_sums);
  }

  void advance(const Pass& pass, int64_t first_sum, int64_t sample_stride) const override {
    auto* output = pass.context.out<int8_t>(1);
    multiply(pass, recurrent_weights_, output, output_zero_, pass.batch, pass.recurrent_sums);
    parallel_rows(pass.context, pass.batch, cell_count(), 100,
                  [&](int64_t sample, int64_t first, int64_t end) {
                    advance_cells(pass, sample, first_sum + sample * sample_stride, first, end);
                  });
    if (has_projection()) project(pass, output);
  }

  void advance_cells(const Pass& pass, int64_t sample, int64_t first_sum, int64_t first,
                     int64_t end) const {
    const StepContext& context = pass.context;
    const auto* input_sums = static_cast<const int32_t*>(pass.input_sums) + first_sum;
    const auto* recurrent_sums =
        static_cast<const int32_t*>(pass.recurrent_sums) + sample * Lstm::kGates * cell_count();
    const int64_t start = sample * cell_count();
    int16_t* cells = context.out<int16_t>(2) + start;
    std::array<const int32_t*, Lstm::kGates> biases{};
    std::array<const int16_t*, Lstm::kGates> peepholes{};
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      biases[gate] = context.in<int32_t>(Lstm::kBiases + gate);
      if (gate != Lstm::kCandidate) peepholes[gate] = context.in<int16_t>(Lstm::peephole(gate));
    }
    const int64_t count = cell_count();
    const int32_t hidden_zero = lstm_.hidden.zero_point();

    for (int64_t cell = first; cell < end; ++cell) {
      const auto sum = [&](int number) {
        const Gate& gate = gates_[number];
        const int64_t at = number * count + cell;
        int64_t total =
            saturate<16>(gate.input.rescale(with_bias(input_sums[at], biases[number], cell)));
        total = saturate<16>(total + gate.recurrent.rescale(recurrent_sums[at]));
        if (peepholes[number] == nullptr) return total;
        return saturate<16>(total + gate.peephole.rescale(peepholes[number][cell] * cells[cell]));
      };
      const int64_t forget = logistic_.logistic(sum(Lstm::kForgetGate));
      const int64_t input =
          has_input_gate_ ? logistic_.logistic(sum(Lstm::kInputGate)) : kOne - forget;
      const int64_t added = input * gate_tanh_.tanh(sum(Lstm::kCandidate));
      const int64_t next =
          shift_ties_away(forget * cells[cell], 15) + shift_ties_away(added, 30 - cell_point_);
      cells[cell] = static_cast<int16_t>(std::clamp(next, cell_range_.min, cell_range_.max));
      const int64_t shown =
          logistic_.logistic(sum(Lstm::kOutputGate)) * cell_tanh_.tanh(cells[cell]);
      const int64_t hidden = to_hidden_.rescale(static_cast<int32_t>(shown));
      if (has_projection()) {
        // TFLite saturates about the negated zero point here.
        static_cast<int16_t*>(pass.hidden)[start + cell] =
            static_cast<int16_t>(saturate<8>(hidden - hidden_zero) + hidden_zero);
      } else {
        context.out<int8_t>(1)[start + cell] =
            static_cast<int8_t>(saturate<8>(hidden + hidden_zero));
      }
    }
  }

  void project(const Pass& pass, int8_t* output) const {
    projection_.packed.multiply(pass.context, pass.hidden, pass.batch, pass.projected_sums);
    const auto* biases = pass.context.in<int32_t>(Lstm::kProjectionBias);
    for (int64_t sample = 0; sample < pass.batch; ++sample) {
      const auto* sums =
          static_cast<const int32_t*>(pass.projected_sums) + sample * projection_.packed.columns();
      for (int64_t index = 0; index < projection_.packed.columns(); ++index) {
        const int64_t steps = to_output_.rescale(with_bias(sums[index], biases, index));
        *output++ = static_cast<int8_t>(
            std::clamp(steps + output_zero_, output_range_.min, output_range_.max));
      }
    }
  }

  int cell_point_;
  GateCurve logistic_;
  GateCurve gate_tanh_;
  GateCurve cell_tanh_;
  int32_t input_zero_;
  int32_t output_zero_;
  std::array<Gate, Lstm::kGates> gates_;
  Multiplier to_hidden_;
  Multiplier to_output_;
  ir::IntegerRange cell_range_{};
  ir::IntegerRange output_range_{};
};

}  // namespace

std::unique_ptr<Kernel> make_integer_lstm(const ir::Operands& operands, const Target& target) {
  return std::make_unique<IntegerLstm>(operands, target);
}

}  // namespace npu::cpu
