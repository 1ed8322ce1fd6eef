#pragma once

#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

// Multiplies fractions of 31 bits: a * b / 2^31, with ties going upward. They are not both -1.
NPU_INLINE S32 multiply_high(S32 a, S32 b) {
#ifdef NPU_NEON
  return vqrdmulhq_s32(a, b);
#else
  using S64 = Vector<int64_t, kLanes / 2>;
  using U64 = Vector<uint64_t, kLanes / 2>;
  const auto multiply_even_lanes = [](U64 x, U64 y) NPU_INLINE_LAMBDA {
#ifdef NPU_AVX512
    const auto product =
        bit_cast<S64>(_mm512_maskz_mul_epi32(255, bit_cast<__m512i>(x), bit_cast<__m512i>(y)));
#elif defined(NPU_AVX2)
    const auto product =
        bit_cast<S64>(_mm256_mul_epi32(bit_cast<__m256i>(x), bit_cast<__m256i>(y)));
#else
    const S64 product = (bit_cast<S64>(x << 32) >> 32) * (bit_cast<S64>(y << 32) >> 32);
#endif
    return bit_cast<U64>(product + (1 << 30));
  };
  const U64 even = multiply_even_lanes(bit_cast<U64>(a), bit_cast<U64>(b));
  const U64 odd = multiply_even_lanes(bit_cast<U64>(a) >> 32, bit_cast<U64>(b) >> 32);
  return bit_cast<S32>((even >> 31 & UINT32_MAX) | (odd << 1 & ~uint64_t{UINT32_MAX}));
#endif
}

}  // namespace npu::cpu::NPU_ISA
