#pragma once

// Any CPU, through the compiler alone. simd.h says what each function does.

#include "backends/cpu/microkernels/simd/vector.h"

namespace npu::cpu::NPU_ISA {

inline constexpr int kRegisters = 16;

// A double holds the product exactly. Rounding the sum twice is as rounding it once, unless the
// first result lies halfway between two floats.
[[gnu::noinline]] inline F32 fused_multiply_add(F32 a, F32 b, F32 c) {
  using F64 = Vector<double>;
  const F64 sum = convert<F64>(a) * convert<F64>(b) + convert<F64>(c);
  F32 result = convert<F32>(sum);
  const U32 dropped = convert<U32>(__builtin_bit_cast(Vector<uint64_t>, sum)) << 3;
  const S32 is_subnormal = (bit_cast<U32>(result) << 1) - 1 < 1U << 24;
  const auto in_doubt = bit_cast<Vector<uint64_t, 2>>((dropped == 1U << 31) | is_subnormal);
  if ((in_doubt[0] | in_doubt[1]) != 0) [[unlikely]] {
    for (int lane = 0; lane < kLanes; ++lane)
      result[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  }
  return result;
}

template <class V>
NPU_INLINE V multiply_add(V a, V b, V c) {
#ifdef NPU_SOFTWARE_FMA
  if constexpr (sizeof(V) == 16) return fused_multiply_add(a, b, c);
#endif
  return a * b + c;
}

NPU_INLINE bool any_lane_lacks(S32 value, S32 bits) {
  const auto halves = bit_cast<Vector<uint64_t, 2>>((value & bits) == 0);
  return (halves[0] | halves[1]) != 0;
}

template <class V>
NPU_INLINE S32 to_lanes(V x) {
  return convert<S32>(convert<Vector<int16_t>>(x));
}

template <class T>
NPU_INLINE Vector<T> from_lanes(S32 lanes) {
  return convert<Vector<T>>(convert<Vector<int16_t>>(lanes));
}

template <class V>
NPU_INLINE void keep_vector_in_register([[maybe_unused]] V& vector) {
#ifdef __x86_64__
  asm("" : "+v"(vector));
#endif
}

}  // namespace npu::cpu::NPU_ISA
