#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/engine/step_context.h"

namespace npu::cpu {

// Calls body(index) over [0, count) in order, on the caller's thread, and sees a stop request. The
// body may throw.
template <class Body>
void in_order(const StepContext& context, int64_t count, Body body) {
  constexpr int64_t kBetweenChecks = 1 << 15;
  for (int64_t begin = 0; begin < count; begin += kBetweenChecks) {
    if (begin > 0) context.check_stop();
    const int64_t end = std::min(begin + kBetweenChecks, count);
    for (int64_t index = begin; index < end; ++index) body(index);
  }
}

// StepContext::parallel over the cells of a matrix, whose rows may be of any length. Calls
// body(row, first cell, end cell).
template <class Body>
void parallel_rows(const StepContext& context, int64_t rows, int64_t length, double cell_cycles,
                   const Body& body) {
  if (length == 0) return;
  context.parallel(rows * length, cell_cycles,
                   [&](int64_t begin, int64_t end, int /*thread_index*/) {
                     for (int64_t row = begin / length; row * length < end; ++row) {
                       body(row, std::max<int64_t>(begin - row * length, 0),
                            std::min(end - row * length, length));
                     }
                   });
}

}  // namespace npu::cpu
