#pragma once

#include "ir/op.h"
#include "ir/ops/activation.h"

namespace npu::ir {

// Runs over a sequence [batch, time, features]. Gives the output at each time, then the last output
// and the last cells, in the shapes that the first came in.
//
// It runs in f32, in f32 with s8 weights, or in s8 with s16 cells. The weights are constants by the
// time that the graph is compiled.
struct Lstm {
  // Without weights for the input gate, it is one less the forget gate.
  enum Gate { kInputGate, kForgetGate, kCandidate, kOutputGate, kGates };

  // Where the inputs are. Those in the plural have one for each gate.
  enum Input {
    kSequence,
    kInputWeights,
    kRecurrentWeights = kInputWeights + int{kGates},
    // Optional, and only three: the candidate has none.
    kPeepholes = kRecurrentWeights + int{kGates},
    kBiases = kPeepholes + 3,
    // Optional.
    kProjection = kBiases + int{kGates},
    kProjectionBias,
    kFirstOutput,
    kFirstCells,
    // Optional. Gates are normalized, and scaled by these, before they get their biases.
    kNormScales,
    kInputs = kNormScales + int{kGates},
  };
  static constexpr int peephole(int gate) { return kPeepholes + (gate == kOutputGate ? 2 : gate); }

  // In f32, a clamp may take the place of tanh on the candidate and the cells.
  bool uses_tanh = true;
  Activation activation;
  // 0 for none.
  float cell_limit = 0;
  float projection_limit = 0;
  // The sequence is [time, batch, features].
  bool time_major = false;
  // It means what it does in Linear.
  bool asymmetric_inputs = false;
  // s8: how the output is quantized before its projection.
  Quantization hidden;
};
NPU_FIELDS(Lstm, uses_tanh, activation, cell_limit, projection_limit, time_major, asymmetric_inputs,
           hidden)
extern const Op kLstm;

// Of s16 cells, whose scale is a power of two.
int fraction_bits(const Value& cells);

}  // namespace npu::ir
