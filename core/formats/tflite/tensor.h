#pragma once

#include "formats/tflite/file.h"
#include "ir/model.h"

namespace npu::tflite {

// kNone for strings, resources and variants.
ir::Type to_type(schema::ElementType type);

// Throws `unsupported` for a tensor that the IR cannot hold. A constant comes out dense, and with
// elements of whole bytes.
ir::Value read_tensor(File& file, const schema::Tensor& tensor);

// Quantized weights as TFLite reads them under float inputs: signed, whatever old files declare,
// and with no zero point.
ir::Value as_symmetric_weights(ir::Value weights);

ir::Declaration read_declaration(const schema::Tensor& tensor);

}  // namespace npu::tflite
