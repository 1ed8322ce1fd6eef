#pragma once

#include <cstdint>

// Set well above what real models need. docs/configuration.md states them.
namespace npu::limits {

inline constexpr int kRank = 10;
inline constexpr int64_t kElements = INT32_MAX;
inline constexpr int64_t kFileBytes = sizeof(void*) >= 8 ? int64_t{8} << 30 : INT32_MAX;
inline constexpr int64_t kBufferBytes = sizeof(void*) >= 8 ? int64_t{16} << 30 : INT32_MAX;
// Strides, dilations, window sizes and padding.
inline constexpr int64_t kWindow = 1 << 24;
inline constexpr int kSubgraphNesting = 32;
inline constexpr int kThreads = 256;

}  // namespace npu::limits
