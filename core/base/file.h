#pragma once

#include <string>

#include "base/buffer.h"

namespace npu {

// Read, not mapped: truncating a mapped file would raise SIGBUS in the host.
Buffer read_file(const std::string& path);
// Up to `size` bytes from `offset` on: fewer if the file ends first.
Buffer read_file(const std::string& path, int64_t offset, int64_t size);

// `code` is an errno.
[[noreturn]] void fail_to_read(const std::string& path, int code);

}  // namespace npu
