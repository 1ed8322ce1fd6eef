#pragma once

#include <string>

#include "base/buffer.h"

namespace npu::metadata {

// A MediaPipe .task is a zip archive of models, and of more such archives. This returns the model
// that `member` names, or the only one. Any other file is returned as it is.
Buffer take_from_bundle(Buffer file, const std::string& member);

}  // namespace npu::metadata
