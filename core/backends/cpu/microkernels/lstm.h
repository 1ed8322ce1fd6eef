#pragma once

#include <cstdint>

namespace npu::cpu {

// sums[rows][4 * lanes] = inputs[rows][depth] by a panel of weights, with the inputs dense.
// A panel of floats is [depth][4 * lanes], and gives floats. One of bytes is [depth][lanes][4],
// with the four vectors interleaved. Its inputs are whole numbers up to 255 either way, and it
// gives s32.
struct PanelProduct {
  const float* inputs;
  int64_t rows;
  int64_t depth;
  const void* panel;
  void* sums;
  int64_t sums_stride;
};

// One sample at one time. The first four have a row for each gate, `stride` apart, which is a whole
// number of vectors.
struct LstmCells {
  const float* input_sums;
  const float* recurrent_sums;
  const float* biases;
  // Null for none.
  const float* peepholes;
  int64_t stride;
  int64_t count;
  bool has_input_gate;
  float limit;
  float* cells;
  float* hidden;
};

struct LstmMicrokernels {
  int64_t lanes;
  void (*multiply_f32)(const PanelProduct& product);
  void (*multiply_s8)(const PanelProduct& product);
  void (*advance)(const LstmCells& step);
};

}  // namespace npu::cpu
