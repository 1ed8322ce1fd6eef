#pragma once

// Arm's products of s8 are given by their encodings, and all else is compiled for plain Armv8. So
// neither the compiler nor the assembler needs a flag, which could clash with a -mcpu of the
// user's.

#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

asm(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    ".equ .Lnumber_of_v\\n, \\n\n"
    ".endr");
#define NPU_ENCODE(opcode) \
  ".inst " opcode " | .Lnumber_of_%0 | (.Lnumber_of_%1 << 5) | (.Lnumber_of_%2 << 16)"

template <class Sums, class A, class B>
NPU_INLINE void sdot(Sums& sums, A a, B b) {
  asm(NPU_ENCODE("0x4e809400") : "+w"(sums) : "w"(a), "w"(b));
}

// Each four bytes of `a` meet the same four of `b`.
template <int kLane, class Sums, class A, class B>
NPU_INLINE void sdot_lane(Sums& sums, A a, B b) {
  asm(NPU_ENCODE("0x4f80e000 | (%c3 << 21) | (%c4 << 11)")
      : "+w"(sums)
      : "w"(a), "w"(b), "i"(kLane % 2), "i"(kLane / 2));
}

// Two rows of eight bytes by two columns of eight give a square of sums.
template <class Sums, class A, class B>
NPU_INLINE void smmla(Sums& square, A rows, B columns) {
  asm(NPU_ENCODE("0x4e80a400") : "+w"(square) : "w"(rows), "w"(columns));
}

#undef NPU_ENCODE

}  // namespace npu::cpu::NPU_ISA
