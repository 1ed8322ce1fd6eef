#pragma once

#include <string>

#include "base/buffer.h"
#include "ir/model.h"

namespace npu::formats {

// Tells the format by its bytes. An empty signature is the model's first.
ir::Model import_model(const Buffer& bytes, const std::string& signature);

}  // namespace npu::formats
