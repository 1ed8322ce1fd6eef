#pragma once

#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

// The integers nearest to `steps`, which are first held to whole bounds within 2^22. NaN becomes
// `low`. From 2^23 to 2^24 floats are one apart, so an addition that lands there does the rounding.
template <class Reals>
NPU_INLINE auto round_within(Reals steps, Reals low, Reals high) {
#ifdef NPU_NEON
  return (S32)vcvtnq_s32_f32(vminq_f32(vmaxnmq_f32(steps, low), high));
#else
  using Integers = Vector<int32_t, kCountOf<Reals> >;
  constexpr float kLanding = 0x1.8p23F;
  return bit_cast<Integers>(min(max(steps, low), high) + kLanding) - bit_cast<int32_t>(kLanding);
#endif
}

}  // namespace npu::cpu::NPU_ISA
