#pragma once

// Microkernels for ir/ops/quantized.h.

#include <cstdint>

#include "backends/cpu/microkernels/elementwise/elementwise.h"

namespace npu::cpu {

// A sum is a * first + (b * second + offset), by two fused multiply-adds. A product is
// (a - a_zero_point) * (b - b_zero_point) * first + offset, in floats.
struct RoundedPair {
  float first;
  float second;
  float offset;
  int32_t a_zero_point;
  int32_t b_zero_point;
  int32_t min;
  int32_t max;
};

// Each chooses a microkernel for a stored type, or returns null.
struct RoundedMicrokernels {
  using Quantize = void (*)(const Strip&, int32_t min, int32_t max);
  using Dequantize = void (*)(const Strip&);
  using Binary = void (*)(const Strip&, const RoundedPair&);

  Quantize (*quantize)(ir::Type);
  Dequantize (*dequantize)(ir::Type);
  Binary (*binary)(bool multiplies, ir::Type);
};

}  // namespace npu::cpu
