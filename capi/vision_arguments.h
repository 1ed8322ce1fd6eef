#pragma once

// The vision calls' structs, as the core takes them.

#include <string_view>

#include "boundary.h"
#include "vision/decode.h"
#include "vision/frame.h"

namespace npu::capi {

// The descriptor's member `vision`.
std::string_view known_of(const npu_descriptor* descriptor);
vision::Frame to_frame(const npu_frame* frame);
vision::Transform to_transform(const npu_transform* transform);

// A run's outputs. It borrows the caller's data, and results point at the caller's labels.
class GivenOutputs {
 public:
  GivenOutputs(const npu_vision_outputs* source, Options options);

  vision::Decodable decodable;

 private:
  std::vector<const char*> own_labels_;
};

}  // namespace npu::capi
