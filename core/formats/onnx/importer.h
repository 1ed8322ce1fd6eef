#pragma once

#include <string_view>

#include "formats/request.h"
#include "ir/model.h"

namespace npu::onnx {

ir::Model import_model(std::string_view bytes, const formats::Request& request);

}  // namespace npu::onnx
