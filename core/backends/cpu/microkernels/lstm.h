#pragma once

#include <cstdint>

namespace npu::cpu {

// One sample at one time. The first four members are rows that hold every gate. The microkernel
// reads whole vectors from them, so each row must be followed by kLstmSlack readable floats.
struct LstmCells {
  const float* input_sums;
  const float* recurrent_sums;
  const float* biases;
  // It is null if the layer has none.
  const float* peepholes;
  // The input gate, the forget gate, the candidate and the output gate start at these places in a
  // row.
  int64_t gates[4];
  int64_t count;
  bool has_input_gate;
  float limit;
  float* cells;
  float* hidden;
};

inline constexpr int64_t kLstmSlack = 16;

struct LstmMicrokernels {
  void (*advance)(const LstmCells& step);
};

}  // namespace npu::cpu
