#pragma once

// The integer rescaling of TensorFlow Lite's reference kernels. Fast kernels give the same bits.

#include <algorithm>
#include <cstdint>

namespace npu::cpu {

// value / 2^shift, with ties going upward.
constexpr int64_t shift_ties_up(int64_t value, int shift) {
  return shift == 0 ? value : (value + (int64_t{1} << (shift - 1))) >> shift;
}

// value / 2^shift, with ties going away from zero.
constexpr int64_t shift_ties_away(int64_t value, int shift) {
  return shift == 0 ? value : shift_ties_up(value - (value < 0 ? 1 : 0), shift);
}

template <int kBits>
constexpr int64_t saturate(int64_t value) {
  constexpr int64_t kMax = (int64_t{1} << (kBits - 1)) - 1;
  return std::clamp(value, -kMax - 1, kMax);
}

// A real ratio as mantissa * 2^(exponent - 31), with 2^30 <= |mantissa| < 2^31 unless it is 0.
struct Multiplier {
  int32_t mantissa = 0;
  int exponent = 0;

  static Multiplier of(double ratio);

  // Rounds twice. Where TFLite's left shift would overflow, this one saturates.
  int32_t rescale(int32_t value) const {
    const int64_t shifted = saturate<32>(value * (int64_t{1} << std::clamp(exponent, 0, 31)));
    const int64_t high = saturate<32>(shift_ties_up(shifted * mantissa, 31));
    return static_cast<int32_t>(shift_ties_away(high, std::max(-exponent, 0)));
  }

  int32_t mantissa_16() const {
    return static_cast<int32_t>(std::min<int64_t>(shift_ties_up(mantissa, 16), INT16_MAX));
  }

  // For 64-bit sums, which must fit in 48 bits: one rounding, and 15 bits of mantissa.
  int32_t rescale_wide(int64_t value) const {
    const int64_t product = saturate<48>(value) * mantissa_16();
    const int64_t scaled =
        exponent <= 15 ? shift_ties_up(product, 15 - exponent)
                       : saturate<32>(product) * (int64_t{1} << std::min(exponent - 15, 31));
    return static_cast<int32_t>(saturate<32>(scaled));
  }
};

}  // namespace npu::cpu
