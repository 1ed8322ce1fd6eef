#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/ops/conv/problem.h"

namespace npu::cpu {

// The f32 input of a layer with 8-bit weights, quantized into the step's scratch memory.
struct DynamicInput {
  static int64_t scratch_bytes(const Convolution& shape, ir::Type type);

  // An s16 input is centred, so its zero points are 0. Under ONNX's arithmetic `type` is u8.
  DynamicInput(const StepContext& context, const Convolution& shape, const Arithmetic& arithmetic,
               ir::Type type, const Microkernels& fast);

  std::byte* data;
  // These two have an entry for each pixel of the output.
  float* scales;
  int32_t* zero_points;
};

}  // namespace npu::cpu
