#pragma once

// The exponential and reciprocal that quantized softmax (32 bits) and LSTM (16 bits) are defined
// by. A "fraction" of kBits bits stands for value / 2^(kBits - 1).

#include <algorithm>
#include <bit>
#include <cstdint>

#include "backends/cpu/microkernels/fixed_point.h"

namespace npu::cpu {

// The value must be positive.
constexpr int floor_log2(int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(value))) - 1;
}

inline constexpr int64_t kRootOfHalf = 1518500250;

template <int kBits>
constexpr int64_t multiply_fractions(int64_t a, int64_t b) {
  return saturate<kBits>(shift_ties_up(a * b, kBits - 1));
}

template <int kBits>
constexpr int64_t narrow_fraction(int32_t fraction) {
  return shift_ties_away(fraction, 32 - kBits);
}

// exp(value / 2^point) as a fraction, for value <= 0 and 2 <= point < kBits.
template <int kBits>
constexpr int64_t fixed_exp(int64_t value, int point) {
  constexpr auto times = multiply_fractions<kBits>;
  constexpr int64_t kOne = int64_t{1} << (kBits - 1);
  if (value == 0) return kOne - 1;
  if (value < -(int64_t{32} << point)) return 0;

  // Whole quarters, and a rest in [-1/4, 0) whose exponential is a quartic around -1/8.
  const int64_t quarter = int64_t{1} << (point - 2);
  const int64_t rest = (value & (quarter - 1)) - quarter;
  const int64_t quarters = (rest - value) >> (point - 2);

  constexpr int64_t kAtCentre = narrow_fraction<kBits>(1895147668);
  constexpr int64_t kThird = narrow_fraction<kBits>(715827883);
  const int64_t offset = rest * (kOne >> point) + kOne / 8;
  const int64_t square = times(offset, offset);
  const int64_t high_terms = shift_ties_away(times(square, square), 2) + times(square, offset);
  const int64_t series = offset + shift_ties_away(times(high_terms, kThird) + square, 1);
  int64_t result = saturate<kBits>(kAtCentre + times(kAtCentre, series));

  // exp(-1/4), exp(-1/2), ..., exp(-16).
  constexpr int32_t kFactors[] = {1672461947, 1302514674, 790015084, 290630308,
                                  39332535,   720401,     242};
  for (int bit = 0; bit < 7; ++bit) {
    if ((quarters >> bit & 1) != 0) result = times(result, narrow_fraction<kBits>(kFactors[bit]));
  }
  return result;
}

// 1 / (2 + 2 * fraction) as a fraction, for one in [0, 1): three steps of Newton's method.
template <int kBits>
constexpr int64_t fixed_half_reciprocal(int64_t fraction) {
  constexpr auto times = multiply_fractions<kBits>;
  constexpr int64_t kOne = int64_t{1} << (kBits - 1);
  const int64_t divisor = (fraction + kOne) / 2;
  // 12/17 - 8/17 * divisor.
  int64_t guess =
      narrow_fraction<kBits>(1515870810) + times(divisor, narrow_fraction<kBits>(-1010580540));
  for (int step = 0; step < 3; ++step) {
    guess += saturate<kBits>(4 * times(guess, kOne / 4 - times(divisor, guess)));
  }
  return guess;
}

// 1 / sqrt(value), or 1 for a value of 0: five steps of Newton's method, with 28 fraction bits.
// The mantissa is not normalized.
constexpr Multiplier fixed_inverse_root(int64_t value) {
  constexpr auto times = multiply_fractions<32>;
  if (value <= 1) return {INT32_MAX, 0};
  // Each doubling of the root is two bits of the value, which ends in [2^27, 2^29).
  const int doublings = (28 - floor_log2(value)) >> 1;
  const int64_t scaled = doublings >= 0 ? value << 2 * doublings : value >> -2 * doublings;
  const int64_t half = shift_ties_away(scaled / 2, 1);
  int64_t root = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const int64_t cube = saturate<32>(64 * times(times(root, root), root));
    root = saturate<32>(8 * (times(3 << 27, root) - times(half, cube)));
  }
  const int exponent = doublings - 11;
  return {static_cast<int32_t>(times(root, kRootOfHalf) << std::max(exponent, 0)),
          std::min(exponent, 0)};
}

}  // namespace npu::cpu
