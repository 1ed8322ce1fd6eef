#include "backends/cpu/ops/sequence/lstm_cell.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/ops/elementwise.h"
#include "ir/ops/lstm.h"

namespace npu::cpu {
namespace {

using GateFunction = GateActivation::Function;

// This works in double, since C libraries differ in the last bit of their float functions.
double activate_one(const GateActivation& activation, double x) {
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

void normalize_gate(std::span<float> values, const float* scales) {
  const auto count = static_cast<float>(values.size());
  const float mean = std::accumulate(values.begin(), values.end(), 0.0F) / count;
  float squares = 0;
  for (const float value : values) squares += (value - mean) * (value - mean);
  const float scale = 1 / std::sqrt(squares / count + 1e-8F);
  for (float& value : values) value = (value - mean) * scale * *scales++;
}

}  // namespace

void activate(const GateActivation& how, std::span<float> values, const Microkernels* fast) {
  if (fast != nullptr && how.function <= GateFunction::kTanh) {
    const ir::Unary unary{how.function == GateFunction::kTanh ? ir::UnaryFunction::kTanh
                                                              : ir::UnaryFunction::kLogistic};
    const Strip strip{std::ssize(values), {values.data()}, {1}, values.data()};
    return fast->float_unary.choose(unary.function)(strip, unary);
  }
  for (float& value : values) value = static_cast<float>(activate_one(how, value));
}

void advance_lstm(const LstmCells& step, float* gates, const LstmVariant& variant,
                  const Microkernels* fast) {
  if (fast != nullptr && variant.is_usual()) return fast->lstm.advance(step);

  const auto apply = [&](size_t activation, std::span<float> values) {
    if (activation == 0 || !variant.clamp) {
      return activate(variant.activations[activation], values, fast);
    }
    for (float& value : values) value = variant.clamp->apply(value);
  };
  const auto compute_gate = [&](int gate) {
    const int64_t first = step.gates[gate];
    const std::span values(gates + first, step.count);
    const bool peeps = step.peepholes != nullptr && gate != ir::Lstm::kCandidate;
    for (int64_t cell = 0; cell < step.count; ++cell) {
      values[cell] += step.input_sums[first + cell];
      if (peeps) values[cell] += step.peepholes[first + cell] * step.cells[cell];
    }
    if (variant.norm_scales != nullptr) normalize_gate(values, variant.norm_scales + first);
    const ir::Activation limit = clamp_within(variant.gate_limit);
    for (int64_t cell = 0; cell < step.count; ++cell) {
      values[cell] = limit.apply(values[cell] + step.biases[first + cell]);
    }
    apply(gate == ir::Lstm::kCandidate ? 1 : 0, values);
    return values.data();
  };
  const float* inputs = compute_gate(ir::Lstm::kInputGate);
  const float* forgets = compute_gate(ir::Lstm::kForgetGate);
  const float* candidates = compute_gate(ir::Lstm::kCandidate);
  for (int64_t cell = 0; cell < step.count; ++cell) {
    const float input = step.has_input_gate ? inputs[cell] : 1 - forgets[cell];
    const float forget = variant.couples_gates ? 1 - input : forgets[cell];
    step.hidden[cell] = step.cells[cell] =
        clamp_within(step.limit).apply(forget * step.cells[cell] + input * candidates[cell]);
  }
  const float* outputs = compute_gate(ir::Lstm::kOutputGate);
  apply(2, {step.hidden, step.hidden + step.count});
  for (int64_t cell = 0; cell < step.count; ++cell) step.hidden[cell] *= outputs[cell];
}

}  // namespace npu::cpu
