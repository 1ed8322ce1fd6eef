#pragma once

// Operators of spiking networks, all in f32.
//
// A series is [steps, batch, width]. A state is [batch, width], or [0, width] for one that is still
// at rest, which reads as zeros. Sums have one order and nothing is fused, so results do not depend
// on the instruction set, the batch, or how a series is cut into runs.

#include <cstdint>

#include "ir/op.h"
#include "ir/ops/window.h"

namespace npu::ir {

// (series, weights [out, in / groups, rows, columns], bias [out]): a convolution whose work goes
// with the inputs that are not zero. The width holds a whole number of images, and the result's are
// channel-last. With images of one cell it is a matrix product. The weights are finite constants.
struct Synapses {
  int64_t channels = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  bool channels_first = false;
  Window window;
};
NPU_FIELDS(Synapses, channels, rows, columns, channels_first, window)
extern const Op kSynapses;

// (series, parameters [kParameters, width or 1], voltages, currents if it has them). Gives its
// spikes, or its voltages if it never fires; the next states; and, with one more output, the series
// of its voltages after reset. The parameters are constants.
struct Neurons {
  enum class Dynamics {
    // v += gain * x
    kIntegrator,
    // v += rate * (rest - v + gain * x)
    kLeaky,
    // i += current_rate * (current_gain * x - i), and then as kLeaky with i for x.
    kCurrentBased,
  };
  enum class Reset {
    kNeverFires,
    kToValue,
    kSubtract,
    // The threshold is subtracted in the step after the spike, after the decay.
    kSubtractLate,
    // As kSubtract, but a neuron that a reset left above its threshold needs twice that to fire.
    kSubtractGuarded,
  };
  enum Parameter {
    kGain,
    kRate,
    kRest,
    kCurrentGain,
    kCurrentRate,
    kThreshold,
    kResetValue,
    kParameters,
  };
  // A leaky state that is smaller becomes zero, before it decays into slow subnormal numbers.
  static constexpr float kLeastState = 1e-30F;

  Dynamics dynamics = Dynamics::kLeaky;
  Reset reset = Reset::kToValue;

  size_t state_count() const { return dynamics == Dynamics::kCurrentBased ? 2 : 1; }
};
NPU_LAST_ENUMERATOR(Neurons::Dynamics::kCurrentBased)
NPU_LAST_ENUMERATOR(Neurons::Reset::kSubtractGuarded)
NPU_FIELDS(Neurons, dynamics, reset)
extern const Op kNeurons;

// (series, s32 lags [width], history). Each cell comes out as many steps later as its lag. The
// history is a state of the latest steps, oldest first, and no lag is longer than it. Gives the
// series and the next history.
extern const Op kDelay;

// (x, like): x's bytes, with the steps and the batch of `like` followed by this shape.
struct AsSeries {
  Shape sample;
};
NPU_FIELDS(AsSeries, sample)
extern const Op kAsSeries;

// (series..., states...). Runs its subgraph, which takes and gives the same kinds of value, on
// pieces of the series in order of time, and hands the states on. Pieces are sized for the cache,
// and those of different samples run on different threads.
struct Scan {
  size_t states = 0;
  // A subgraph whose states close a cycle must run one time step at a time.
  bool step_by_step = false;
};
NPU_FIELDS(Scan, states, step_by_step)
extern const Op kScan;

}  // namespace npu::ir
