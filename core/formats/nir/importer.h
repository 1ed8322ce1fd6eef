#pragma once

#include <span>

#include "formats/request.h"
#include "ir/model.h"

namespace npu::nir {

// An HDF5 file, or an encoded document.
bool has_magic(std::span<const std::byte> bytes);

ir::Model import_model(std::span<const std::byte> bytes, const formats::Request& request);

}  // namespace npu::nir
