#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace npu::vision {

// Expands a DEFLATE stream (RFC 1951) of exactly `size` bytes. A damaged one is an invalid model.
// It is for small files, and is here because libnpu links no zlib.
std::string inflate(std::string_view stream, size_t size);

}  // namespace npu::vision
