#pragma once

// Functions of float vectors. Errors are in units in the last place (ULPs) of the true result, with
// or without fused multiply-add; tests/core/vector_math_test.cc checks a sample. NaN gives NaN.
// The polynomials are minimax fits, over the ranges noted.

#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

NPU_INLINE F32 abs(F32 x) { return bit_cast<F32>(bit_cast<S32>(x) & INT32_MAX); }

// `magnitude`, whose sign bit is clear, with the sign of `x`.
NPU_INLINE F32 with_sign_of(F32 x, F32 magnitude) {
  return bit_cast<F32>((bit_cast<S32>(x) & INT32_MIN) | bit_cast<S32>(magnitude));
}

// first + x * (second + x * (...)).
template <class... Rest>
NPU_INLINE F32 polynomial(F32 x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat<F32>(first);
  } else {
    return multiply_add(polynomial(x, rest...), x, splat<F32>(first));
  }
}

// Exact, with ties going to even.
NPU_INLINE F32 round_to_even(F32 x) {
  const F32 magnitude = abs(x);
  return magnitude < 0x1p23F ? with_sign_of(x, (magnitude + 0x1p23F) - 0x1p23F) : x;
}

// The result must fit an s32.
NPU_INLINE S32 round_ties_away(F32 x) {
#ifdef NPU_NEON
  return vcvtaq_s32_f32(x);
#else
  // Adding a whole half would carry 0.49999997 up to 1.
  return convert<S32>(x + with_sign_of(x, splat<F32>(0.49999997F)));
#endif
}

NPU_INLINE F32 floor(F32 x) {
  const F32 nearest = round_to_even(x);
  return nearest > x ? nearest - 1 : nearest;
}

NPU_INLINE F32 ceil(F32 x) { return -floor(-x); }

// Correctly rounded.
NPU_INLINE F32 sqrt(F32 x) {
  NPU_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

namespace detail {

// Adding this rounds to an integer, which is left in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = 0x1.7f7d1cp-20F;
// The range of x in which exp(x) is a normal float.
inline constexpr float kLeastExponent = -87.33654F;
inline constexpr float kMostExponent = 88.72283F;
// Below this, exp(x) rounds to 0.
inline constexpr float kVanishingExponent = -104;

// exp(x) = 2^n * (1 + r * slope), with |r| <= ln(2) / 2.
struct Exponential {
  // n, moved to a float's exponent field.
  U32 exponent;
  F32 r;
  F32 slope;
};

NPU_INLINE Exponential split_exponential(F32 x) {
  const F32 rounded = multiply_add(x, splat<F32>(0x1.715476p0F), splat<F32>(kRounder));
  const F32 n = rounded - kRounder;
  const F32 r = multiply_add(n, splat<F32>(-kLn2Low), multiply_add(n, splat<F32>(-kLn2High), x));
  return {bit_cast<U32>(rounded) << 23, r,
          polynomial(r, 1.0F, 0.49999997F, 0.166665465F, 0.0416674353F, 0.00836625881F,
                     0.00138706458F)};
}

NPU_INLINE F32 power_of_two(U32 exponent) {
  return bit_cast<F32>(exponent + bit_cast<uint32_t>(1.0F));
}

}  // namespace detail

// This is a faster exp for x <= 0. A result below the least normal float is 0, as subnormals stall
// many CPUs, so it is for results that no logarithm will be taken of.
NPU_INLINE F32 exp_flushed(F32 x) {
  const auto [exponent, r, slope] = detail::split_exponential(x);
  const F32 result = multiply_add(slope, r, splat<F32>(1.0F)) * detail::power_of_two(exponent);
  return x < detail::kLeastExponent ? F32{} : result;
}

// The chance that a standard normal variable exceeds t >= 0. The fit is to its logarithm on [0, 6],
// and keeps falling after that.
NPU_INLINE F32 normal_tail(F32 t) {
  return exp_flushed(polynomial(t, -0.693147182F, -0.797886193F, -0.318288714F, -0.0364256687F,
                                0.00496033113F, -0.000150424632F, -0.000103784827F, 2.15481323e-05F,
                                -1.45293586e-06F));
}

// This is a slightly faster exp for x <= 0.
NPU_INLINE F32 exp_nonpositive(F32 x) {
  const auto [exponent, r, slope] = detail::split_exponential(x);
  // 2^64 times too large, so that only the last product can be subnormal.
  const F32 power = detail::power_of_two(exponent + (64U << 23));
  const F32 raised = multiply_add(slope, r, splat<F32>(1.0F)) * power;
  return (x < detail::kVanishingExponent ? F32{} : raised) * 0x1p-64F;
}

// The error is within 1.5 ULPs.
NPU_INLINE F32 exp(F32 x) {
  const auto [exponent, r, slope] = detail::split_exponential(x);
  // The exponent is added to the bits, since 2^n itself may overflow where the result does not.
  const U32 bits = bit_cast<U32>(multiply_add(slope, r, splat<F32>(1.0F))) + exponent;
  const S32 is_subnormal = x < detail::kLeastExponent;
  const F32 raised = bit_cast<F32>(is_subnormal ? bits + (64U << 23) : bits);
  const F32 result = (x < detail::kVanishingExponent ? F32{} : raised) *
                     (is_subnormal ? splat<F32>(0x1p-64F) : splat<F32>(1.0F));
  return x <= detail::kMostExponent ? result : x + __builtin_inff();
}

// exp(x) - 1 for x <= 0, within 2 ULPs.
NPU_INLINE F32 expm1_nonpositive(F32 x) {
  const auto [exponent, r, slope] = detail::split_exponential(max(splat<F32>(-20.0F), x));
  const F32 power = detail::power_of_two(exponent);
  return multiply_add(power * r, slope, power - 1);
}

// The error is within 1.5 ULPs.
NPU_INLINE F32 log(F32 x) {
  const S32 is_subnormal = x < 0x1p-126F;
  const U32 bits = bit_cast<U32>(is_subnormal ? x * 0x1p23F : x);
  // x = 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const S32 exponent = bit_cast<S32>(bits - bit_cast<uint32_t>(0.70710678F)) >> 23;
  const F32 f = bit_cast<F32>(bits - (bit_cast<U32>(exponent) << 23)) - 1;
  const F32 n = convert<F32>(exponent - (is_subnormal & 23));
  const F32 curve =
      polynomial(f, -0.499999881F, 0.333333254F, -0.250016034F, 0.200020075F, -0.166086674F,
                 0.141809359F, -0.13245289F, 0.129109621F, -0.0762456283F);
  const F32 small = multiply_add(curve, f * f, n * detail::kLn2Low) + f;
  const F32 result = multiply_add(n, splat<F32>(detail::kLn2High), small);
  const F32 outside = x == 0 ? splat<F32>(-__builtin_inff()) : splat<F32>(__builtin_nanf(""));
  return x > 0 ? (x < __builtin_inff() ? result : x) : outside;
}

// The error is within 3 ULPs, unless kExp flushes the result to 0.
template <F32 (*kExp)(F32) = exp_flushed>
NPU_INLINE F32 logistic(F32 x) {
  const F32 falling = kExp(-abs(x));
  return (x < 0 ? falling : splat<F32>(1.0F)) / (falling + 1);
}

// x / (1 + exp(-x)), within 3 ULPs from -88 upward. Below that the divisor overflows, and gives 0.
NPU_INLINE F32 silu(F32 x) {
  const F32 held = clamp(-x, splat<F32>(detail::kLeastExponent), splat<F32>(89.0F));
  const auto [exponent, r, slope] = detail::split_exponential(held);
  const F32 one = splat<F32>(1.0F);
  return x / multiply_add(multiply_add(slope, r, one), detail::power_of_two(exponent), one);
}

// The error is within 3.5 ULPs.
NPU_INLINE F32 tanh(F32 x) {
  const F32 less_one = expm1_nonpositive(abs(x) * -2);
  return with_sign_of(x, abs(less_one / (less_one + 2)));
}

// The error is within 2 ULPs.
NPU_INLINE F32 erf(F32 x) {
  const F32 t = abs(x);
  // This polynomial is fitted on [0, 0.9].
  const F32 excess = polynomial(t * t, 0.128379151F, -0.376125038F, 0.112819083F, -0.0267695524F,
                                0.00499699824F, -0.000600823143F);
  const F32 far = 1 - 2 * normal_tail(t * 1.41421356F);
  return with_sign_of(x, t > 0.9F ? far : multiply_add(excess, t, t));
}

// The error is within 3.5 ULPs from -1/4 upward, and within 1e-7 below, where the result fades to
// 0.
NPU_INLINE F32 gelu(F32 x) {
  const F32 tail = normal_tail(abs(x));
  return x * (x > 0 ? 1 - tail : tail);
}

// GELU's approximation by tanh. It is as near to that formula as gelu is to its own.
NPU_INLINE F32 gelu_tanh(F32 x) {
  // (1 + tanh(u)) / 2 is logistic(2u).
  const F32 falling = exp_flushed(abs(x) * polynomial(x * x, -1.59576912F, -0.0713548163F));
  return (x > 0 ? x : x * falling) / (falling + 1);
}

// The sine or the cosine, within 3 ULPs. Large angles are left to the C library.
template <bool kIsCosine>
NPU_INLINE F32 sinusoid(F32 x) {
  constexpr float kPhase = kIsCosine ? 0.5F : 0;
  const F32 rounded =
      multiply_add(x, splat<F32>(0.318309886F), splat<F32>(kPhase)) + detail::kRounder;
  const F32 half_turns = (rounded - detail::kRounder) - kPhase;
  // Pi in four parts, three of them so short that their products are exact.
  F32 r = multiply_add(half_turns, splat<F32>(-0x1.92p1F), x);
  r = multiply_add(half_turns, splat<F32>(-0x1.fb8p-11F), r);
  r = multiply_add(half_turns, splat<F32>(0x1.5ep-22F), r);
  r = multiply_add(half_turns, splat<F32>(-0x1.0b4612p-33F), r);
  // This polynomial is fitted on [-pi / 2, pi / 2].
  const F32 curve =
      polynomial(r * r, -0.166666597F, 0.00833306834F, -0.00019809659F, 2.6057487e-06F);
  const F32 sine = multiply_add(curve * (r * r), r, r);
  F32 result = bit_cast<F32>(bit_cast<U32>(sine) ^ bit_cast<U32>(rounded) << 31);
  const S32 is_near = abs(x) < 8192;
  if (any_lane_lacks(is_near, splat<S32>(1))) [[unlikely]] {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (is_near[lane] == 0)
        result[lane] = kIsCosine ? __builtin_cosf(x[lane]) : __builtin_sinf(x[lane]);
    }
  }
  return result;
}

// The angle of the point (x, y), neither of which is negative, within 3.5 ULPs.
NPU_INLINE F32 first_quadrant_angle(F32 x, F32 y) {
  const S32 is_steep = y > x;
  const F32 t = (is_steep ? x : y) / (is_steep ? y : x);
  // This polynomial is fitted on [0, 1].
  const F32 curve =
      polynomial(t * t, -0.333332986F, 0.199985474F, -0.142642379F, 0.109521665F, -0.0840339288F,
                 0.0579566099F, -0.0311768632F, 0.010914078F, -0.00179350353F);
  const F32 angle = multiply_add(curve * (t * t), t, t);
  return is_steep ? (1.57079637F - angle) - 4.37113883e-08F : angle;
}

// These three are within 4 ULPs.
NPU_INLINE F32 atan(F32 x) {
  return with_sign_of(x, first_quadrant_angle(splat<F32>(1.0F), abs(x)));
}
NPU_INLINE F32 asin(F32 x) {
  return with_sign_of(x, abs(first_quadrant_angle(sqrt((1 - x) * (1 + x)), abs(x))));
}
NPU_INLINE F32 acos(F32 x) {
  const F32 angle = first_quadrant_angle(abs(x), sqrt((1 - x) * (1 + x)));
  return x < 0 ? (3.14159274F - angle) - 8.74227766e-08F : angle;
}

// The error is within 3 ULPs.
NPU_INLINE F32 hard_swish(F32 x) {
  return x * (clamp(x + 3, F32{}, splat<F32>(6.0F)) * (1.0F / 6));
}

}  // namespace npu::cpu::NPU_ISA
