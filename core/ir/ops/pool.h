#pragma once

// Pools over images of [batch, rows, columns, channels]. They work on stored values, so the output
// takes the input's quantization. Padding takes no part, in an average's count either.

#include <vector>

#include "ir/op.h"
#include "ir/ops/activation.h"
#include "ir/ops/window.h"

namespace npu::ir {

struct Pool {
  Window window;
  int64_t rows = 1;
  int64_t columns = 1;
  Activation activation;
  // An f32 average divides by the whole window's size after all.
  bool counts_padding = false;
};

extern const Op kAveragePool;
extern const Op kMaxPool;
// The root of the mean square.
extern const Op kL2Pool;

// A slower pool for all that those cannot do, over [batch, space..., channels] with any number of
// axes of space. Windows may be dilated, and may miss the image.
struct GeneralPool {
  enum class Result {
    kMax,
    // s64: where the first largest cell is in the input, were that [batch, channels, space...].
    kIndexOfMax,
    // The same, with the first axis of space counting fastest.
    kColumnMajorIndexOfMax,
    // These three are for f32.
    kAverage,
    kAverageWithPadding,
    kNorm,
  };
  struct Axis {
    Slide slide;
    int64_t size = 1;
    // The last window may reach this far past the padding, where no average counts cells.
    int64_t overhang = 0;

    Sweep sweep_over(int64_t input) const;
  };

  Result result = Result::kMax;
  std::vector<Axis> axes;
  // Of the norm.
  int64_t power = 2;
};
extern const Op kGeneralPool;

}  // namespace npu::ir
