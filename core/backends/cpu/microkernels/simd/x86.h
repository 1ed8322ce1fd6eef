#pragma once

// AVX2 and AVX-512. simd.h says what each function does.

#include <immintrin.h>

#include "backends/cpu/microkernels/simd/vector.h"

namespace npu::cpu::NPU_ISA {

inline constexpr int kRegisters = kVectorBytes == 64 ? 32 : 16;

#ifdef NPU_AVX512
NPU_INLINE uint64_t first_bits(int64_t count) { return _bzhi_u64(~uint64_t{0}, count); }
#elif defined(NPU_AVX2)
NPU_INLINE __m256i first_lanes(int64_t count) {
  return bit_cast<__m256i>(S32{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count));
}
#endif

template <class V>
NPU_INLINE V load_first(const void* from, int64_t count) {
  const int64_t bytes = bytes_of_first<V>(count);
#ifdef NPU_AVX512
  if constexpr (sizeof(V) == 64) {
    return bit_cast<V>(_mm512_maskz_loadu_epi8(first_bits(bytes), from));
  } else if constexpr (sizeof(V) == 32) {
    return bit_cast<V>(_mm256_maskz_loadu_epi8(first_bits(bytes), from));
  } else if constexpr (sizeof(V) == 16) {
    return bit_cast<V>(_mm_maskz_loadu_epi8(first_bits(bytes), from));
  }
#elif defined(NPU_AVX2)
  if constexpr (sizeof(V) == 32 && sizeof(V{}[0]) == 4) {
    return bit_cast<V>(_mm256_maskload_ps(static_cast<const float*>(from), first_lanes(count)));
  }
#endif
  return load_bytes<V>(from, bytes);
}

template <class V>
NPU_INLINE void store_first(void* to, V vector, int64_t count) {
  const int64_t bytes = bytes_of_first<V>(count);
#ifdef NPU_AVX512
  if constexpr (sizeof(V) == 64) {
    return _mm512_mask_storeu_epi8(to, first_bits(bytes), bit_cast<__m512i>(vector));
  } else if constexpr (sizeof(V) == 32) {
    return _mm256_mask_storeu_epi8(to, first_bits(bytes), bit_cast<__m256i>(vector));
  } else if constexpr (sizeof(V) == 16) {
    return _mm_mask_storeu_epi8(to, first_bits(bytes), bit_cast<__m128i>(vector));
  }
#endif
  // AVX2's masked store is very slow on AMD's cores.
  copy_short<sizeof(V)>(to, &vector, bytes);
}

// Given constant bounds, GCC would make each of these a comparison and a blend.
NPU_INLINE F32 clamp(F32 value, F32 low, F32 high) {
#ifdef NPU_AVX512
  return _mm512_maskz_min_ps(UINT16_MAX, high, _mm512_maskz_max_ps(UINT16_MAX, low, value));
#else
  return _mm256_min_ps(high, _mm256_max_ps(low, value));
#endif
}

template <class V>
NPU_INLINE V multiply_add(V a, V b, V c) {
#ifdef NPU_AVX512
  if constexpr (sizeof(V) == 64) return _mm512_fmadd_ps(a, b, c);
#endif
  if constexpr (sizeof(V) == 32) return _mm256_fmadd_ps(a, b, c);
  if constexpr (sizeof(V) == 16) return _mm_fmadd_ps(a, b, c);
  return a * b + c;
}

NPU_INLINE F32 fused_multiply_add(F32 a, F32 b, F32 c) { return multiply_add(a, b, c); }

NPU_INLINE bool any_lane_lacks(S32 value, S32 bits) {
#ifdef NPU_AVX512
  return _mm512_testn_epi32_mask(bit_cast<__m512i>(value), bit_cast<__m512i>(bits)) != 0;
#else
  return _mm256_movemask_epi8(bit_cast<__m256i>((value & bits) == 0)) != 0;
#endif
}

#ifdef NPU_AVX512
NPU_INLINE S32 to_lanes(Vector<int8_t> x) {
  return bit_cast<S32>(_mm512_maskz_cvtepi8_epi32(UINT16_MAX, bit_cast<__m128i>(x)));
}
NPU_INLINE S32 to_lanes(Vector<uint8_t> x) {
  return bit_cast<S32>(_mm512_maskz_cvtepu8_epi32(UINT16_MAX, bit_cast<__m128i>(x)));
}
NPU_INLINE S32 to_lanes(Vector<int16_t> x) {
  return bit_cast<S32>(_mm512_maskz_cvtepi16_epi32(UINT16_MAX, bit_cast<__m256i>(x)));
}
#else
NPU_INLINE S32 to_lanes(Vector<int8_t> x) {
  return bit_cast<S32>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bit_cast<int64_t>(x))));
}
NPU_INLINE S32 to_lanes(Vector<uint8_t> x) {
  return bit_cast<S32>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bit_cast<int64_t>(x))));
}
NPU_INLINE S32 to_lanes(Vector<int16_t> x) {
  return bit_cast<S32>(_mm256_cvtepi16_epi32(bit_cast<__m128i>(x)));
}
#endif

template <class T>
NPU_INLINE Vector<T> from_lanes(S32 lanes) {
#ifdef NPU_AVX2
  const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(bit_cast<__m256i>(lanes)),
                                        _mm256_extracti128_si256(bit_cast<__m256i>(lanes), 1));
  if constexpr (sizeof(T) == 2) {
    return bit_cast<Vector<T>>(words);
  } else {
    const __m128i bytes =
        T(-1) < 0 ? _mm_packs_epi16(words, words) : _mm_packus_epi16(words, words);
    return bit_cast<Vector<T>>(_mm_cvtsi128_si64(bytes));
  }
#else
  if constexpr (sizeof(T) == 2) {
    return bit_cast<Vector<T>>(_mm512_maskz_cvtepi32_epi16(UINT16_MAX, bit_cast<__m512i>(lanes)));
  } else {
    return bit_cast<Vector<T>>(_mm512_maskz_cvtepi32_epi8(UINT16_MAX, bit_cast<__m512i>(lanes)));
  }
#endif
}

template <class V>
NPU_INLINE void keep_vector_in_register([[maybe_unused]] V& vector) {
  // Where tests emulate AVX-512, no register is that wide.
#if defined(NPU_AVX2) || defined(__AVX512F__)
  asm("" : "+v"(vector));
#endif
}

}  // namespace npu::cpu::NPU_ISA
