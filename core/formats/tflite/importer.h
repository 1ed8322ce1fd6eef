#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "ir/model.h"

namespace npu::tflite {

bool has_magic(std::span<const std::byte> bytes);

// The bytes must be aligned to 8, and are not needed afterwards. An empty signature is the first.
ir::Model import_model(std::span<const std::byte> bytes, const std::string& signature,
                       bool is_for_delegate = false);

// The operators that can be imported, as a Markdown table.
std::string operator_table();

}  // namespace npu::tflite
