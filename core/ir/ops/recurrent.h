#pragma once

#include <vector>

#include "ir/op.h"

namespace npu::ir {

// An f32 recurrent layer over [time, batch, features], in one direction or both. Unlike kLstm's,
// its weights are stacked and need not be constants. It gives the output at each time [time,
// directions, batch, cells], then the last output and, from an LSTM, the last cells.
struct Recurrent {
  // The gates of a GRU are update, reset and candidate. Those of an LSTM are input, output, forget
  // and candidate.
  enum class Cell { kPlain, kGru, kLstm };
  enum class Direction { kForward, kBackward, kBoth };

  // All but the first three are optional.
  enum Input {
    kSequence,
    // [directions, gates * cells, features], and the same with cells for features.
    kInputWeights,
    kRecurrentWeights,
    // [directions, 2 * gates * cells]: those that go with each of the two.
    kBiases,
    // s32 [batch]. Outputs past a sample's length are zero, as is the last state of an empty one.
    kLengths,
    // [directions, batch, cells].
    kFirstOutput,
    kFirstCells,
    // [directions, 3 * cells].
    kPeepholes,
    kInputs,
  };

  struct GateActivation {
    enum class Function {
      kLogistic,
      kTanh,
      kRelu,
      kAffine,
      kLeakyRelu,
      kThresholdedRelu,
      kScaledTanh,
      kHardSigmoid,
      kElu,
      kSoftsign,
      kSoftplus,
    };
    Function function;
    float alpha = 0;
    float beta = 0;
  };

  Cell cell = Cell::kLstm;
  Direction direction = Direction::kForward;
  // Each direction lists the activation of its gates, of its candidate, and of its cells if it has
  // them.
  std::vector<GateActivation> activations;
  // A gate's sum is clamped to this limit, unless it is 0.
  float limit = 0;
  // LSTM: the forget gate is one less the input gate.
  bool couples_gates = false;
  // GRU: the reset gate scales the candidate's recurrent sum, instead of the state that enters it.
  bool resets_sum = false;

  int64_t directions() const { return direction == Direction::kBoth ? 2 : 1; }
  int64_t gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
  int64_t activations_each() const { return cell == Cell::kLstm ? 3 : cell == Cell::kGru ? 2 : 1; }
};
NPU_LAST_ENUMERATOR(Recurrent::Cell::kLstm)
NPU_LAST_ENUMERATOR(Recurrent::Direction::kBoth)
NPU_LAST_ENUMERATOR(Recurrent::GateActivation::Function::kSoftplus)
NPU_FIELDS(Recurrent::GateActivation, function, alpha, beta)
NPU_FIELDS(Recurrent, cell, direction, activations, limit, couples_gates, resets_sum)
extern const Op kRecurrent;

}  // namespace npu::ir
