#pragma once

#include "backends/cpu/ops/conv/packing.h"

namespace npu::cpu {

// These are the packed channels and the f32 epilogue of a tile that gives its plain accumulators.
alignas(kAlignment) inline constexpr float kNoBias[512] = {};
inline constexpr Epilogue kUnclamped{EpilogueKind::kFloat, ir::kNoActivation.min,
                                     ir::kNoActivation.max};

// Runs an f32 tile. Every few rows read the whole panel, so one that would not stay in the
// second-level cache is taken a part of its depth at a time. Where the parts end does not depend on
// the rows or the kernel, and so neither does the result.
void run_float_tile(const TileMicrokernel& kernel, const Tile& tile);

}  // namespace npu::cpu
