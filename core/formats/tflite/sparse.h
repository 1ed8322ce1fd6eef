#pragma once

#include "formats/tflite/file.h"

namespace npu::tflite {

// The dense data of a constant whose own holds only the elements that `sparsity` lists.
ir::Constant expand_sparse(const schema::Sparsity& sparsity, const ir::Value& stored);

}  // namespace npu::tflite
