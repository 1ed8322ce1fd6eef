#pragma once

#include <string>

#include "formats/onnx/proto.h"
#include "ir/value.h"

namespace npu::onnx {

// The type with ONNX's number. One that we lack is `unsupported`, by name.
ir::Type element_type(int64_t code);

// These two are computed in f32, and only graph inputs and outputs really have them.
constexpr bool is_half(ir::Type type) { return type == ir::Type::kF16 || type == ir::Type::kBF16; }
constexpr ir::Type computed_type(ir::Type type) { return is_half(type) ? ir::Type::kF32 : type; }

// A constant of computed_type(). `model_path` is empty for a model in memory.
ir::Value read_tensor(const proto::Tensor& tensor, const std::string& model_path);
ir::Value read_tensor(const proto::SparseTensor& tensor, const std::string& model_path);

}  // namespace npu::onnx
