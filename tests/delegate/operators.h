#pragma once

// The test delegate's arithmetic, which shares nothing with the engine's. Integer results follow
// TFLite's reference kernels.

#include <cstddef>
#include <vector>

#include "backends/delegate/abi.h"
#include "formats/tflite/delegate_view.h"

namespace test_delegate {

namespace tfl = npu::delegate::tfl;
using Code = npu::tflite::view::Code;
using Fused = npu::tflite::view::Activation;

enum TypeCode { kF32 = 1, kS32 = 2, kU8 = 3, kString = 5, kBool = 6, kS8 = 9 };

// The device's own copy of a tensor.
struct Operand {
  int32_t type = tfl::kNoType;
  std::vector<int32_t> dims;
  std::vector<float> scales;
  int32_t zero_point = 0;
  std::vector<std::byte> data;
  bool is_constant = false;
};

struct Step {
  Code code;
  std::vector<int32_t> inputs;
  int32_t output;
  // Only convolutions use more than the activation.
  npu::tflite::view::Convolution options;
  // Of the custom operator "test.scale".
  float factor;
  // Its variable input, if it has one, which adds up its results.
  int32_t state = -1;
};

void compute(const Step& step, std::vector<Operand>& operands);

}  // namespace test_delegate
