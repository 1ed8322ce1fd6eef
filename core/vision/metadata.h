#pragma once

#include <string>
#include <vector>

#include "base/buffer.h"

namespace npu::vision {

// What a model's file says of its classes and of its first input's pixels. Any may be empty.
struct Metadata {
  std::vector<std::string> labels;
  std::vector<float> mean;
  std::vector<float> deviation;
};

// Empty for a file that is neither TFLite nor ONNX.
Metadata read_metadata(const Buffer& model);

// From a text file, or from a model that has some.
Metadata read_labels(const Buffer& file);

}  // namespace npu::vision
