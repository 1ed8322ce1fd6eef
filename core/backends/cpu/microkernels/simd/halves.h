#pragma once

// Conversions between f32 and f16.

#include "backends/cpu/microkernels/simd/vector_math.h"

namespace npu::cpu::NPU_ISA {

NPU_INLINE F32 from_half(Vector<int16_t> halves) {
#ifdef NPU_AVX512
  return _mm512_maskz_cvtph_ps(UINT16_MAX, bit_cast<__m256i>(halves));
#elif defined(NPU_AVX2)
  return _mm256_cvtph_ps(bit_cast<__m128i>(halves));
#elif defined(NPU_NEON)
  return vcvt_f32_f16(bit_cast<float16x4_t>(halves));
#else
  const S32 bits = to_lanes(halves);
  const S32 magnitude = bits & 0x7FFF;
  // The exponent's bias goes from 15 to 127, and the exponent of infinity from 31 to 255.
  const S32 rebias = magnitude >= 0x7C00 ? splat<S32>(224 << 23) : splat<S32>(112 << 23);
  const F32 normal = bit_cast<F32>((magnitude << 13) + rebias);
  const F32 subnormal = convert<F32>(magnitude) * 0x1p-24F;
  return with_sign_of(bit_cast<F32>(bits), magnitude < 0x400 ? subnormal : normal);
#endif
}

// Rounds to the nearest f16, with ties going to even.
NPU_INLINE Vector<int16_t> to_halves(F32 x) {
#ifdef NPU_AVX512
  return bit_cast<Vector<int16_t>>(_mm512_maskz_cvtps_ph(UINT16_MAX, x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(NPU_AVX2)
  return bit_cast<Vector<int16_t>>(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(NPU_NEON)
  return bit_cast<Vector<int16_t>>(vcvt_f16_f32(x));
#else
  const S32 bits = bit_cast<S32>(abs(x));
  // The exponent's bias goes from 127 to 15.
  const S32 normal = (bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  // Floats near a half are spaced as subnormal halves are, so the sum does the rounding.
  const S32 subnormal = bit_cast<S32>(abs(x) + 0.5F) - bit_cast<int32_t>(0.5F);
  const S32 finite = abs(x) < 0x1p-14F ? subnormal : min(normal, splat<S32>(0x7C00));
  const S32 magnitude = bits > 0x7F800000 ? splat<S32>(0x7E00) : finite;
  return from_lanes<int16_t>(magnitude | (bit_cast<S32>(x) >> 16 & INT16_MIN));
#endif
}

}  // namespace npu::cpu::NPU_ISA
