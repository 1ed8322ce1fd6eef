#pragma once

// Microkernels that quantize floats by a range that is found during the run.

#include <cstdint>

#include "backends/cpu/microkernels/gemm/linear.h"

namespace npu::cpu {

struct DynamicMicrokernels {
  // Finds the least and the greatest value, 0 included. A NaN counts as infinity.
  void (*find_range)(const float* from, int64_t count, float* least, float* greatest);
  // Rounds x * inverse_scale + zero_point to an s8, with ties going away from zero. As kU8 that is
  // stored with 128 added, and as kS16 with the zero point taken off.
  void (*quantize)(const float* from, int64_t count, float inverse_scale, int32_t zero_point,
                   Element element, void* to);
};

}  // namespace npu::cpu
