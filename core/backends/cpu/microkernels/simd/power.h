#pragma once

#include "backends/cpu/microkernels/simd/lanes.h"

namespace npu::cpu::NPU_ISA {

// It takes a positive base. In doubles, and with nothing fused, it is the same on every CPU.
template <class Doubles>
NPU_INLINE Doubles positive_power(Doubles base, Doubles exponent) {
  using Bits = Vector<uint64_t, kCountOf<Doubles>>;
  constexpr double kLn2 = 0.6931471805599453;
  // Adding this rounds to an integer, which is left in the low bits.
  constexpr double kRounder = 0x1.8p52;
  // base = 2^n * m, with m between sqrt(1/2) and sqrt(2). The field has 1024 more than n.
  const Bits field =
      ((Bits)base + ((uint64_t{1024} << 52) - bit_cast<uint64_t>(0.7071067811865476))) >> 52;
  const auto m = (Doubles)((Bits)base - ((field - 1024) << 52));
  const Doubles n = (Doubles)(field + bit_cast<uint64_t>(kRounder)) - (kRounder + 1024);
  // log(m) = 2 atanh(s).
  const Doubles s = (m - 1) / (m + 1);
  Doubles series{};
  NPU_UNROLL
  for (int odd = 15; odd >= 1; odd -= 2) series = series * (s * s) + 2.0 / odd;
  // Past these bounds a float is 0 or infinite.
  const Doubles z =
      clamp(exponent * (n * kLn2 + series * s), splat<Doubles>(-110.0), splat<Doubles>(90.0));
  const Doubles rounded = z * (1 / kLn2) + kRounder;
  const Doubles r = z - (rounded - kRounder) * kLn2;
  Doubles sum = splat<Doubles>(1.0);
  NPU_UNROLL
  for (int term = 10; term >= 1; --term) sum = sum * (r * (1.0 / term)) + 1;
  return (Doubles)((Bits)sum + ((Bits)rounded << 52));
}

// The error is within 0.51 ULPs, so a result that a float holds is exact. All but positive bases
// and finite operands are left to the C library.
inline F32 power(F32 base, F32 exponent) {
  const DoublePair x = to_doubles(base);
  const DoublePair y = to_doubles(exponent);
  F32 result =
      scale_to_floats(DoublePair{positive_power(x.low, y.low), positive_power(x.high, y.high)}, 1);
  const S32 is_usual = (base > 0) & (base * 0 == exponent * 0);
  if (any_lane_lacks(is_usual, splat<S32>(1))) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (is_usual[lane] == 0)
        result[lane] = static_cast<float>(__builtin_pow(base[lane], exponent[lane]));
    }
  }
  return result;
}

}  // namespace npu::cpu::NPU_ISA
