#pragma once

#include <cstdint>

#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

// Unrolled code steps a pointer that the optimizer cannot follow, which saves it from keeping each
// of the addresses on the stack.
template <class T>
NPU_INLINE T* take_and_step(T*& pointer, int64_t stride) {
  T* taken = pointer;
  pointer += stride;
  keep_in_register(pointer);
  return taken;
}

}  // namespace npu::cpu::NPU_ISA
