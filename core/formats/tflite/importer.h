#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "formats/request.h"
#include "ir/model.h"

namespace npu::tflite {

bool has_magic(std::span<const std::byte> bytes);

// The bytes must be aligned to 8, and are not needed afterwards.
ir::Model import_model(std::span<const std::byte> bytes, const formats::Request& request);

// The operators that can be imported, as a Markdown table.
std::string operator_table();

}  // namespace npu::tflite
