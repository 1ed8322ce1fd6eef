#pragma once

// What the operators that interpolate between cells share.

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/resize.h"
#include "base/memory_budget.h"

namespace npu::cpu {

// Where each row and each column of the output comes from. Neither list is empty.
struct TapGrid {
  // [batch, rows, columns, channels].
  ir::Typespec input;
  CountedVector<Tap> rows;
  CountedVector<Tap> columns;
};

Step plan_nearest_taps(TapGrid grid);
// Leaves the step's name to the caller.
Step plan_bilinear_taps(TapGrid grid, const Microkernels* fast);

// The microkernel, or its reference.
void sum_cells(const Microkernels* fast, const CellSums& sums, const float* input, float* output);

// The cubic convolution filter, whose slope at a distance of 1 is given.
double cubic_weight(double distance, double slope);

}  // namespace npu::cpu
