#pragma once

#include "formats/tflite/file.h"
#include "ir/model.h"

namespace npu::tflite {

// kNone for strings, resources and variants.
ir::Type to_type(schema::ElementType type);

// Throws `unsupported` for a tensor that the IR cannot hold.
ir::Value read_tensor(File& file, const schema::Tensor& tensor);

ir::Declaration read_declaration(const schema::Tensor& tensor);

}  // namespace npu::tflite
