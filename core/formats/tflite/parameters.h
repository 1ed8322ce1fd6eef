#pragma once

#include "formats/tflite/operator_reader.h"
#include "ir/tflite_source.h"

namespace npu::tflite {

// Restates a builtin operator's options as the C struct that TFLite hands to delegates.
void record_parameters(const OperatorReader& reader, ir::TfliteOperator& op);

}  // namespace npu::tflite
