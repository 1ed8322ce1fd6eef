#pragma once

#include <vector>

#include "ir/value.h"
#include "vision/settings.h"

namespace npu::vision {

// How levels from 0 to 255 become an input's elements: (level - mean) / deviation, quantized.
struct Scaling {
  // By the settings "scaling", "mean", "std" and "order". An input that needs one and has none is
  // refused.
  Scaling(const ir::Value& input, int64_t channels, Settings& settings);

  // One for each of the tensor's channels.
  std::vector<float> mean;
  std::vector<float> deviation;
  ir::Quantization quantization;
  // Whether a quantized value is cut toward zero, and not rounded.
  bool truncates = false;
  bool is_bgr = false;
};

// The name of the scaling whose values span just this range, or null.
const char* scaling_with_range(float least, float most);

}  // namespace npu::vision
