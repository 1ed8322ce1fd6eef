#pragma once

#include <vector>

#include "ir/op.h"
#include "ir/ops/activation.h"
#include "ir/ops/window.h"

namespace npu::ir {

enum class PoolFunction {
  // These two work on stored values, so the output takes the input's quantization.
  kMax,
  kAverage,
  // These three are for f32. The first divides by a count that includes the padding.
  kAverageWithPadding,
  kRootMeanSquare,
  kNorm,
  // An s64 that says where the first largest cell is, were the input [batch, channels, space...].
  kIndexOfMax,
  // The same, with the first axis of space counting fastest.
  kColumnMajorIndexOfMax,
};

// Pools [batch, space..., channels], with any number of axes of space. Padding takes no part.
struct Pool {
  struct Axis {
    Slide slide;
    int64_t size = 1;
    // The last window may reach this far past the padding, where no average counts cells.
    int64_t overhang = 0;

    Sweep sweep_over(int64_t input) const;
  };

  PoolFunction function = PoolFunction::kMax;
  std::vector<Axis> axes;
  // An index takes none.
  Activation activation;
  // The power of kNorm.
  int64_t power = 2;
  // Without this, the rules refuse a pool unless it has_solid_windows().
  bool allows_empty_windows = false;

  bool gives_indices() const { return function >= PoolFunction::kIndexOfMax; }
  // Whether every window is undilated, and holds some of any image that is not empty.
  bool has_solid_windows() const;
};
NPU_LAST_ENUMERATOR(PoolFunction::kColumnMajorIndexOfMax)
NPU_FIELDS(Pool::Axis, slide, size, overhang)
NPU_FIELDS(Pool, function, axes, activation, power, allows_empty_windows)
extern const Op kPool;

}  // namespace npu::ir
