#pragma once

#include "formats/lowering/draft.h"
#include "formats/onnx/proto.h"
#include "formats/request.h"
#include "ir/value.h"

namespace npu::onnx {

// The type with ONNX's number. One that we lack is `unsupported`, by name.
ir::Type element_type(int64_t code);

using lowering::is_half;
constexpr ir::Type computed_type(ir::Type type) { return is_half(type) ? ir::Type::kF32 : type; }

// A constant of computed_type(), but for a large matrix of halves, which a product may keep narrow.
ir::Value read_tensor(const proto::Tensor& tensor, const formats::Request& request);
ir::Value read_tensor(const proto::SparseTensor& tensor, const formats::Request& request);

}  // namespace npu::onnx
