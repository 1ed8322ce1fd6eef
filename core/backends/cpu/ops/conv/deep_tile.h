#pragma once

#include "backends/cpu/ops/conv/packing.h"

namespace npu::cpu {

// For an f32 tile that gives plain sums.
alignas(kAlignment) inline constexpr float kNoBias[kMostColumns] = {};
inline constexpr Epilogue kUnclamped{EpilogueKind::kFloat, ir::kNoActivation.min,
                                     ir::kNoActivation.max};

// Runs an f32 tile. Every few rows read the whole panel, so one that would not stay in the
// second-level cache is taken a part of its depth at a time. Where the parts end does not depend on
// the rows or the kernel, and so neither does the result.
void run_float_tile(const TileMicrokernel& kernel, const Tile& tile);

}  // namespace npu::cpu
