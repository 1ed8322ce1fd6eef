#pragma once

// Pools over images of [batch, rows, columns, channels]. They work on stored values, so the output
// takes the input's quantization. Padding takes no part, in an average's count either.

#include "ir/op.h"
#include "ir/ops/activation.h"
#include "ir/ops/window.h"

namespace npu::ir {

struct Pool {
  Window window;
  int64_t rows = 1;
  int64_t columns = 1;
  Activation activation;
};

extern const Op kAveragePool;
extern const Op kMaxPool;
// The root of the mean square.
extern const Op kL2Pool;

}  // namespace npu::ir
