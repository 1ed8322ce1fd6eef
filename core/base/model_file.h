#pragma once

// The files that a load reads. The host may watch them, or give their contents itself.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/buffer.h"

namespace npu {

// As npu_file_reader.
using FileReader = int32_t (*)(const char* path, const void** out_data, size_t* out_size,
                               void* user_data);

// For the calling thread. Null removes it.
void set_thread_file_reader(FileReader reader, void* user_data);

// The whole file, if this thread's reader stands in for it.
std::optional<std::span<const std::byte>> ask_file_reader(const std::string& path);

// From the reader, or else from the file system.
Buffer read_model_file(const std::string& path);

}  // namespace npu
