#pragma once

// These functions turn an operator's arithmetic into what the GEMM microkernels take.

#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/problem.h"

namespace npu::cpu {

Element to_element(ir::Type type);

// Returns the size of one element, as the microkernels read their input.
int64_t staged_bytes(const Arithmetic& arithmetic);

Epilogue make_epilogue(const Arithmetic& arithmetic);

// Describes channels [first, first + count). `bias` has the bias for all channels, or is null.
void describe_channels(const Arithmetic& arithmetic, const void* bias, int64_t first, int64_t count,
                       ChannelConstants* channels);
// No microkernel has more columns.
inline constexpr int64_t kMostColumns = 64;

struct KernelWishes {
  // Only integer kernels have a depthwise form.
  bool is_depthwise = false;
  int64_t columns = 0;
  // The time goes in fetching weights, so the smallest are best; they are known to fit an s8.
  bool wants_narrow_weights = false;
};
const TileMicrokernel& choose_microkernel(const Microkernels& fast, const Arithmetic& arithmetic,
                                          KernelWishes wishes);

// Ranks the kernels of one list, or int8 kernels against int16 ones.
double relative_time(const TileMicrokernel& kernel, int64_t columns);

// Returns the size of one panel of this depth.
int64_t packed_block_bytes(const TileMicrokernel& kernel, int64_t depth);

// Returns a rough cost of one row of one panel, for StepContext::parallel.
double row_cycles(const TileMicrokernel& kernel, int64_t depth);

}  // namespace npu::cpu
