#pragma once

// For kernels whose rows may be shorter than a vector. Instead of masking a row's tail, they take
// the widest vector that fits in the row, and let the last one overlap its neighbour.

#include <cstdint>

#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

// Calls body<kCount>() with the largest power of two that is at most `length` and kMost.
template <int kMost, class Body>
NPU_INLINE void with_lanes_for(int64_t length, const Body& body) {
  if constexpr (kMost > 1) {
    if (length < kMost) return with_lanes_for<kMost / 2>(length, body);
  }
  body.template operator()<kMost>();
}

// Calls body(start) for vectors that cover [0, length), which is at least one vector long.
template <int kCount, class Body>
NPU_INLINE void cover(int64_t length, const Body& body) {
  for (int64_t start = 0; start < length - kCount; start += kCount) body(start);
  body(length - kCount);
}

// Combines a vector's elements into one, half against half.
template <class T, int kCount, class Combine>
NPU_INLINE T fold_lanes(Vector<T, kCount> vector, const Combine& combine) {
  if constexpr (kCount == 1) {
    return vector[0];
  } else {
    struct Halves {
      Vector<T, kCount / 2> low, high;
    };
    const auto halves = bit_cast<Halves>(vector);
    return fold_lanes<T, kCount / 2>(combine(halves.low, halves.high), combine);
  }
}

inline constexpr auto kAdd = [](auto a, auto b) { return a + b; };
inline constexpr auto kLarger = [](auto a, auto b) { return max(a, b); };
inline constexpr auto kSmaller = [](auto a, auto b) { return min(a, b); };

// A whole vector of floats, as doubles. GCC would keep a vector of twice the width in memory.
struct DoublePair {
  Vector<double, kLanes / 2> low, high;

  NPU_INLINE DoublePair operator+(DoublePair other) const {
    return {low + other.low, high + other.high};
  }
};

template <class V>
NPU_INLINE auto to_doubles(V floats) {
  const auto wide = convert<Vector<double, kCountOf<V>>>(floats);
  if constexpr (kCountOf<V> == kLanes) {
    return bit_cast<DoublePair>(wide);
  } else {
    return wide;
  }
}

template <class V>
NPU_INLINE auto scale_to_floats(V doubles, double scale) {
  return convert<Vector<float, kCountOf<V>>>(doubles * scale);
}
NPU_INLINE F32 scale_to_floats(DoublePair doubles, double scale) {
  const DoublePair scaled{doubles.low * scale, doubles.high * scale};
  return convert<F32>(bit_cast<Vector<double>>(scaled));
}

template <class V>
NPU_INLINE auto sum_lanes(V vector) {
  return fold_lanes<decltype(+vector[0]), kCountOf<V>>(vector, kAdd);
}
NPU_INLINE double sum_lanes(DoublePair doubles) { return sum_lanes(doubles.low + doubles.high); }

// Unsigned bytes as 32-bit lanes. Left to itself, GCC would move them one at a time.
template <int kCount>
NPU_INLINE Vector<int32_t, kCount> load_byte_lanes(const uint8_t* from) {
  using Result = Vector<int32_t, kCount>;
#ifdef NPU_AVX512
  if constexpr (kCount == 16) {
    return bit_cast<Result>(_mm512_maskz_cvtepu8_epi32(0xFFFF, load<__m128i>(from)));
  }
#endif
#ifdef NPU_X86
  if constexpr (kCount == 8) return bit_cast<Result>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  if constexpr (kCount == 4)
    return bit_cast<Result>(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(load<int32_t>(from))));
#endif
  if constexpr (kCount == 4) {
    using Bytes = Vector<uint8_t, 16>;
    using U16 = Vector<uint16_t, 8>;
    const auto bytes = bit_cast<Bytes>(Result{load<int32_t>(from), 0, 0, 0});
    const auto words = bit_cast<U16>(__builtin_shufflevector(bytes, Bytes{}, 0, 16, 1, 17, 2, 18, 3,
                                                             19, 4, 20, 5, 21, 6, 22, 7, 23));
    return bit_cast<Result>(__builtin_shufflevector(words, U16{}, 0, 8, 1, 9, 2, 10, 3, 11));
  }
  return convert<Result>(load<Vector<uint8_t, kCount>>(from));
}

// The low byte of each lane.
template <int kCount>
NPU_INLINE void store_byte_lanes(uint8_t* to, Vector<int32_t, kCount> lanes) {
#ifdef NPU_AVX2
  if constexpr (kCount == 8) {
    const __m256i picked =
        _mm256_shuffle_epi8(bit_cast<__m256i>(lanes), _mm256_set1_epi32(0x0C080400));
    _mm_storeu_si64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(picked),
                                           _mm256_extracti128_si256(picked, 1)));
    return;
  }
#endif
#ifdef NPU_NEON
  if constexpr (kCount == 4) {
    const auto words = (int8x8_t)vmovn_s32(lanes);
    return store(to, ((int32x2_t)vuzp1_s8(words, words))[0]);
  }
#endif
  if constexpr (kCount == 16) {
    store(to, convert<Vector<uint8_t, kCount>>(lanes));
  } else {
    store(to, convert<Vector<uint8_t, kCount>>(convert<Vector<uint16_t, kCount>>(lanes)));
  }
}

}  // namespace npu::cpu::NPU_ISA
