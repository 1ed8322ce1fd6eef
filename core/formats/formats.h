#pragma once

#include "base/buffer.h"
#include "formats/request.h"
#include "ir/model.h"

namespace npu::formats {

// Tells the format by its bytes.
ir::Model import_model(const Buffer& bytes, const Request& request);

}  // namespace npu::formats
