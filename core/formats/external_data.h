#pragma once

#include <cstdint>
#include <string>

#include "base/buffer.h"

namespace npu::formats {

// A part of a file beside the model's own, where ONNX may keep a tensor.
struct ExternalData {
  std::string location;
  int64_t offset = 0;
  int64_t size = 0;
};

template <class Message>
void fields(Message& message, ExternalData& part) {
  message(part.location, part.offset, part.size);
}

// Refuses a location outside the model's folder. `model_path` is empty for a model in memory.
Buffer read_external_data(const std::string& model_path, const ExternalData& part);

}  // namespace npu::formats
