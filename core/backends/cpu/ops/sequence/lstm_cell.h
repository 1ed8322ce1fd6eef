#pragma once

// The float arithmetic of gates, which ir::kLstm and ir::kRecurrent share.

#include <array>
#include <optional>
#include <span>

#include "backends/cpu/microkernels/microkernels.h"
#include "ir/ops/activation.h"
#include "ir/ops/recurrent.h"

namespace npu::cpu {

using GateActivation = ir::Recurrent::GateActivation;

// Returns the clamp to plus or minus `limit`, of which 0 means none.
inline ir::Activation clamp_within(float limit) {
  return limit > 0 ? ir::Activation{-limit, limit} : ir::kNoActivation;
}

void activate(const GateActivation& how, std::span<float> values, const Microkernels* fast);

// The ways in which a layer may differ from the usual LSTM, which the microkernel computes.
struct LstmVariant {
  // These apply to the gates, to the candidate and to the cells.
  std::array<GateActivation, 3> activations{{{GateActivation::Function::kLogistic},
                                             {GateActivation::Function::kTanh},
                                             {GateActivation::Function::kTanh}}};
  // If set, it takes the place of the last two activations.
  std::optional<ir::Activation> clamp;
  // It bounds a gate before its activation, unless it is 0.
  float gate_limit = 0;
  // The forget gate is one less the input gate.
  bool couples_gates = false;
  // If not null, each gate is normalized and scaled by this row before it gets its bias.
  const float* norm_scales = nullptr;

  bool is_usual() const {
    using enum GateActivation::Function;
    return activations[0].function == kLogistic && activations[1].function == kTanh &&
           activations[2].function == kTanh && !clamp && gate_limit == 0 && !couples_gates &&
           norm_scales == nullptr;
  }
};

// Advances one sample by one time. `gates` is step.recurrent_sums, which may be overwritten.
void advance_lstm(const LstmCells& step, float* gates, const LstmVariant& variant,
                  const Microkernels* fast);

}  // namespace npu::cpu
