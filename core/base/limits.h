#pragma once

#include <cstdint>

// Set well above what real models need. docs/limits.md states them.
namespace npu::limits {

inline constexpr int kRank = 10;
inline constexpr int64_t kElements = INT32_MAX;
inline constexpr int64_t kFileBytes = sizeof(void*) >= 8 ? int64_t{8} << 30 : INT32_MAX;
inline constexpr int64_t kBufferBytes = sizeof(void*) >= 8 ? int64_t{16} << 30 : INT32_MAX;
// Strides, dilations, window sizes and padding.
inline constexpr int64_t kWindow = 1 << 24;
// With subgraphs and functions written out.
inline constexpr int64_t kNodes = 250'000;
// What a node counts as against the memory limit, for its values, its kernel and its step.
inline constexpr int64_t kBytesPerNode = 2048;
// Constant folding has so much CPU time, and a second more for each so many bytes of constants.
inline constexpr int64_t kFoldingSeconds = 3;
inline constexpr int64_t kBytesPerFoldingSecond = 1 << 20;
inline constexpr int kSubgraphNesting = 32;
inline constexpr int kThreads = 256;

}  // namespace npu::limits
