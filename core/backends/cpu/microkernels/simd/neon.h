#pragma once

// 64-bit Arm. simd.h says what each function does.

#include <arm_neon.h>

#include "backends/cpu/microkernels/simd/vector.h"

namespace npu::cpu::NPU_ISA {

inline constexpr int kRegisters = 32;

NPU_INLINE F32 minimum(F32 a, F32 b) { return vminq_f32(a, b); }
NPU_INLINE F32 maximum(F32 a, F32 b) { return vmaxq_f32(a, b); }
NPU_INLINE F32 clamp(F32 value, F32 low, F32 high) {
  return vminq_f32(high, vmaxq_f32(low, value));
}

template <class V>
NPU_INLINE V multiply_add(V a, V b, V c) {
  if constexpr (sizeof(V) == 16) return vfmaq_f32(c, a, b);
  return a * b + c;
}

NPU_INLINE F32 fused_multiply_add(F32 a, F32 b, F32 c) { return multiply_add(a, b, c); }

NPU_INLINE bool any_lane_lacks(S32 value, S32 bits) { return vminvq_u32((U32)(value & bits)) == 0; }

NPU_INLINE S32 to_lanes(Vector<int16_t> x) { return vmovl_s16(x); }
NPU_INLINE S32 to_lanes(Vector<int8_t> x) {
  return to_lanes(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_s32(bit_cast<int32_t>(x)))));
}
NPU_INLINE S32 to_lanes(Vector<uint8_t> x) {
  return (S32)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_s32(bit_cast<int32_t>(x)))));
}

template <class T>
NPU_INLINE Vector<T> from_lanes(S32 lanes) {
  const int16x4_t words = vmovn_s32(lanes);
  if constexpr (sizeof(T) == 2) {
    return bit_cast<Vector<T>>(words);
  } else {
    return bit_cast<Vector<T>>(((int32x2_t)vuzp1_s8((int8x8_t)words, (int8x8_t)words))[0]);
  }
}

template <class V>
NPU_INLINE void keep_vector_in_register(V& vector) {
  asm("" : "+w"(vector));
}

}  // namespace npu::cpu::NPU_ISA
