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

// Whether bytes of this type must have their signs flipped for the CPU's products.
inline bool flips_signs(const Int8LinearMicrokernels& int8, ir::Type type) {
  return to_element(type) != int8.input;
}

// An int8 kernel takes either s8 or u8, so the other has its top bit flipped when it is staged.
// Returns what that makes of a zero point.
inline int32_t int8_zero_point(const Int8LinearMicrokernels& int8, ir::Type type,
                               int32_t zero_point) {
  if (!flips_signs(int8, type)) return zero_point;
  return zero_point + (type == ir::Type::kS8 ? 128 : -128);
}

Epilogue make_epilogue(const Arithmetic& arithmetic);

// Describes channels [first, first + count). `bias` has the bias for all channels, or is null.
void describe_channels(const Arithmetic& arithmetic, const void* bias, int64_t first, int64_t count,
                       ChannelConstants* channels);
// Packs those channels, which are one panel's.
void pack_channels(const TileMicrokernel& kernel, const Arithmetic& arithmetic, EpilogueKind kind,
                   const void* bias, int64_t first, int64_t count, std::byte* packed);
// No microkernel has more columns.
inline constexpr int64_t kMostColumns = 64;

struct KernelWishes {
  // Only integer kernels have a depthwise form.
  bool is_depthwise = false;
  int64_t columns = 0;
  // The time goes in fetching weights, so the smallest are best; they are known to fit an s8.
  bool wants_narrow_weights = false;
  bool has_one_row = false;
};
const TileMicrokernel& choose_microkernel(const Microkernels& fast, const Arithmetic& arithmetic,
                                          KernelWishes wishes);

// Returns the quickest int8 kernel for weights of `runs` stretches, or null if there is none.
const TileMicrokernel* quickest_int8_kernel(const Int8LinearMicrokernels& int8, int64_t columns,
                                            int64_t runs, int64_t run_length,
                                            bool has_one_row = false);

// Ranks the kernels of one list, or int8 kernels against int16 ones.
double relative_time(const TileMicrokernel& kernel, int64_t columns, int64_t run_length = 1 << 10);

// Returns the size of one panel of this depth.
int64_t packed_block_bytes(const TileMicrokernel& kernel, int64_t depth);

// Returns a rough cost of one row of one panel, for StepContext::parallel.
double row_cycles(const TileMicrokernel& kernel, int64_t depth);

}  // namespace npu::cpu
