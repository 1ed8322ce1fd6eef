#pragma once

#include <string>

#include "base/buffer.h"

namespace npu {

// Read, not mapped: truncating a mapped file would raise SIGBUS in the host.
Buffer read_file(const std::string& path);

}  // namespace npu
