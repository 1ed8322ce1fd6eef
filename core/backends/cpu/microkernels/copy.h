#pragma once

#include <cstddef>
#include <cstdint>

namespace npu::cpu {

// One loop of a copy, and how far each turn moves in the source and in the target.
struct CopyAxis {
  int64_t count = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Three loops around a run of bytes. A copy has no element type, so its strides are in bytes too.
struct CopyBlock {
  CopyAxis outer;
  CopyAxis middle;
  CopyAxis inner;
  int64_t run;
};

using CopyFunction = void (*)(const std::byte* from, std::byte* to, const CopyBlock& block);

struct CopyMicrokernels {
  CopyFunction runs;
  // In these two a run has 1, 2, 4 or 8 bytes, and inner.to is one run.
  // middle.from is one run too.
  CopyFunction transpose;
  // inner.from is 0.
  CopyFunction repeat;
};

}  // namespace npu::cpu
