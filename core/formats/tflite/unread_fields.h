#pragma once

// A newer converter may write a field that our schema lacks, and that changes what the model means.
// Running it as if the field were not there could give a wrong answer.

#include <string>

#include "formats/tflite/file.h"

namespace npu::tflite {

// Why the operator must be refused, or empty if all its fields are known.
std::string find_unread_field(const File& file, const schema::Operator& op);
std::string find_unread_field(const schema::Tensor& tensor);

}  // namespace npu::tflite
