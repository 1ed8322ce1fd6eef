#pragma once

#include <cstdint>

namespace npu::cpu {

// Room that a list of the places of nonzero inputs needs past its last possible entry.
inline constexpr int64_t kPlacesSlack = 16;

// out[rows][outputs] = bias + in[rows][depth] by the weights, summed in order of depth.
struct SpikeProduct {
  static constexpr int64_t kMostRows = 32;
  static constexpr int64_t kPanelVectors = 4;

  const float* in;
  int64_t rows;
  int64_t depth;
  // Panels of [depth][kPanelVectors vectors]. The last has only the vectors that it needs.
  const float* weights;
  // Padded to whole vectors.
  const float* bias;
  int64_t outputs;
  float* out;
  // It has room for rows * depth + kPlacesSlack entries.
  int32_t* places;
};

// One image of a convolution, in which each nonzero input adds to the outputs that it reaches.
struct SpikeSpread {
  // Offsets into the sums and the weights, which add to those of a Fan.
  struct Tap {
    int32_t sums;
    int32_t weights;
  };
  // Where one input goes.
  struct Fan {
    int32_t sums;
    int32_t weights;
    int32_t first_tap;
    int32_t end_tap;
  };

  int64_t inputs;
  const Fan* fans;
  const Tap* taps;
  const float* weights;
  // [groups][padded].
  const float* bias;
  int64_t pixels;
  int64_t groups;
  // The output channels of a group, and that number rounded up to whole vectors.
  int64_t channels;
  int64_t padded;
};

// Some neurons over some steps. The numbers are those of ir::Neurons.
struct NeuronSteps {
  enum Dynamics { kIntegrator, kLeaky, kCurrentBased };
  enum Reset { kNeverFires, kToValue, kSubtract, kSubtractLate, kSubtractGuarded };
  enum Parameter { kGain, kRate, kRest, kCurrentGain, kCurrentRate, kThreshold, kResetValue };

  Dynamics dynamics;
  Reset reset;
  float least_state;
  // A row for each parameter, with room for whole vectors.
  const float* parameters;
  int64_t parameter_stride;
  int64_t count;
  int64_t steps;
  // The time steps of `in`, `out` and `trace` are so far apart.
  int64_t step_stride;
  const float* in;
  float* out;
  // It is null if no trace is wanted.
  float* trace;
  float* voltages;
  float* currents;
};

struct SpikingMicrokernels {
  int64_t lanes;
  void (*multiply)(const SpikeProduct& product);
  // `sums` has [pixels][groups][padded], and is `out` itself if that adds no padding.
  void (*spread)(const SpikeSpread& spread, const float* in, int32_t* places, float* sums,
                 float* out);
  void (*advance)(const NeuronSteps& neurons);
};

}  // namespace npu::cpu
