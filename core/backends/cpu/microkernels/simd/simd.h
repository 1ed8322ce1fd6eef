#pragma once

// Vectors for the instruction set that this file is being compiled for. Arithmetic, comparisons
// and ?: come from the compiler's vector extensions. Each architecture's header adds what they
// lack, under the same names:
//
//   kRegisters                how many vector registers there are
//   load_first, store_first   the first `count` elements, from none to all; a load zeroes the rest
//   multiply_add              a * b + c, rounded once for vectors of four lanes or more, except by
//                             the portable kernels
//   fused_multiply_add        the same for a whole vector of floats, rounded once by all kernels
//   any_lane_lacks            whether some lane has none of the given bits set
//   to_lanes, from_lanes      integers of 8 or 16 bits to lanes of 32, and back for those in range;
//                             GCC 12 makes slow code of the plain conversions
//   keep_vector_in_register   see keep_in_register
//
// NPU_X86 and NPU_NEON name the architecture, and NPU_AVX2 or NPU_AVX512 x86's extension.
// NPU_VECTOR_BYTES is only the width.

#if defined(NPU_X86)
#include "backends/cpu/microkernels/simd/x86.h"
#elif defined(NPU_NEON)
#include "backends/cpu/microkernels/simd/neon.h"
#else
#include "backends/cpu/microkernels/simd/portable.h"
#endif

namespace npu::cpu::NPU_ISA {

#ifdef NPU_NEON
inline constexpr bool kIsNeon = true;
#else
inline constexpr bool kIsNeon = false;
#endif

// Hides a value from the optimizer, which would otherwise give each row's address its own register
// and increment, or reorder accumulators until they no longer fit the registers.
template <class T>
NPU_INLINE void keep_in_register(T& value) {
  if constexpr (sizeof(T) <= sizeof(void*)) {
    asm("" : "+r"(value));
  } else {
    keep_vector_in_register(value);
  }
}

NPU_INLINE void reads_any_memory() {
  if constexpr (kIsNeon) asm volatile("" ::: "memory");
}

}  // namespace npu::cpu::NPU_ISA
