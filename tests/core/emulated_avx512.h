#pragma once

// AVX-512 and VNNI for a compiler that targets AVX2: SIMDe's, and below them the intrinsics that
// SIMDe 0.7 lacks. It is included ahead of every microkernel.

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <simde/x86/avx512.h>

#include <cfenv>
#include <cstdint>

namespace emulated {

// Lane i of the result is lane(i) where bit i of the mask is set, and else zero.
template <class Result, class Lane, class Function>
Result masked(uint64_t mask, const Function& lane) {
  Lane lanes[sizeof(Result) / sizeof(Lane)];
  for (unsigned i = 0; i < sizeof(Result) / sizeof(Lane); ++i) {
    lanes[i] = (mask >> i & 1) != 0 ? static_cast<Lane>(lane(i)) : Lane{};
  }
  return __builtin_bit_cast(Result, lanes);
}

template <class Lane, class Vector>
Lane lane_of(const Vector& vector, unsigned i) {
  Lane lane;
  __builtin_memcpy(&lane, reinterpret_cast<const char*>(&vector) + i * sizeof lane, sizeof lane);
  return lane;
}

template <class Result, class To, class From, class Vector>
[[gnu::noinline]] Result resize(uint64_t mask, Vector from) {
  return masked<Result, To>(mask, [&](unsigned i) { return lane_of<From>(from, i); });
}

template <class Result>
[[gnu::noinline]] Result load(uint64_t mask, const void* from) {
  return masked<Result, char>(mask, [&](unsigned i) { return static_cast<const char*>(from)[i]; });
}

template <class Vector>
[[gnu::noinline]] void store(void* to, uint64_t mask, Vector vector) {
  for (unsigned i = 0; i < sizeof vector; ++i) {
    if ((mask >> i & 1) != 0) static_cast<char*>(to)[i] = lane_of<char>(vector, i);
  }
}

[[gnu::noinline]] inline __m512i shuffle(__m512i others, uint64_t mask, __m512i from, int order) {
  return masked<__m512i, int32_t>(0xffff, [&](unsigned i) {
    return (mask >> i & 1) != 0 ? lane_of<int32_t>(from, i / 4 * 4 + (order >> i % 4 * 2 & 3))
                                : lane_of<int32_t>(others, i);
  });
}

inline __m512 from_halves(uint64_t mask, __m256i from) {
  return masked<__m512, float>(mask,
                               [&](unsigned i) { return _cvtsh_ss(lane_of<uint16_t>(from, i)); });
}

inline __m256i to_halves(uint64_t mask, __m512 from) {
  return masked<__m256i, uint16_t>(mask, [&](unsigned i) { return _cvtss_sh(from[i], 0); });
}

[[gnu::noinline]] inline __m512 multiply_add_downward(__m512 a, __m512 b, __m512 c) {
  fesetround(FE_DOWNWARD);
  volatile float lanes[16];
  for (unsigned i = 0; i < 16; ++i) {
    const volatile float factor = a[i];
    lanes[i] = __builtin_fmaf(factor, b[i], c[i]);
  }
  fesetround(FE_TONEAREST);
  return masked<__m512, float>(0xffff, [&](unsigned i) -> float { return lanes[i]; });
}

[[gnu::noinline]] inline __m512i floors(uint64_t mask, __m512 from) {
  return masked<__m512i, int32_t>(mask, [&](unsigned i) { return __builtin_floorf(from[i]); });
}

}  // namespace emulated

// clang-format off
#define _mm_maskz_loadu_epi8 emulated::load<__m128i>
#define _mm256_maskz_loadu_epi8 emulated::load<__m256i>
#define _mm512_maskz_loadu_epi8 emulated::load<__m512i>
#define _mm_mask_storeu_epi8 emulated::store
#define _mm256_mask_storeu_epi8 emulated::store
#define _mm512_mask_storeu_epi8 emulated::store
#define _mm512_maskz_cvtepi8_epi16 emulated::resize<__m512i, int16_t, int8_t>
#define _mm512_maskz_cvtepu8_epi16 emulated::resize<__m512i, int16_t, uint8_t>
#define _mm512_maskz_cvtepi8_epi32 emulated::resize<__m512i, int32_t, int8_t>
#define _mm512_maskz_cvtepu8_epi32 emulated::resize<__m512i, int32_t, uint8_t>
#define _mm512_maskz_cvtepi16_epi32 emulated::resize<__m512i, int32_t, int16_t>
#define _mm512_maskz_cvtepi32_epi16 emulated::resize<__m256i, int16_t, int32_t>
#define _mm512_maskz_cvtepi32_epi8 emulated::resize<__m128i, int8_t, int32_t>
#define _mm512_maskz_cvtph_ps emulated::from_halves
#define _mm512_maskz_cvtps_ph(mask, from, to_nearest) emulated::to_halves(mask, from)
#define _mm512_mask_shuffle_epi32 emulated::shuffle
#define _mm512_maskz_shuffle_epi32(mask, from, order) emulated::shuffle(__m512i{}, mask, from, order)
#define _mm512_maskz_packs_epi32(mask, a, b) _mm512_maskz_mov_epi16(mask, _mm512_packs_epi32(a, b))
#define _mm512_testn_epi32_mask(a, b) static_cast<uint16_t>(~_mm512_test_epi32_mask(a, b))
#undef _mm512_fmadd_round_ps
#undef _mm512_maskz_cvt_roundps_epi32
#define _mm512_fmadd_round_ps(a, b, c, downward) (static_cast<void>(downward), emulated::multiply_add_downward(a, b, c))
#define _mm512_maskz_cvt_roundps_epi32(mask, from, downward) emulated::floors(mask, from)
#define _mm512_maskz_mulhrs_epi16(mask, a, b) _mm512_maskz_mov_epi16(mask, _mm512_mulhrs_epi16(a, b))
// SIMDe has these two, but its aliases take the wrong number of arguments.
#undef _mm512_maskz_madd_epi16
#undef _mm512_maskz_maddubs_epi16
#define _mm512_maskz_madd_epi16 simde_mm512_maskz_madd_epi16
#define _mm512_maskz_maddubs_epi16 simde_mm512_maskz_maddubs_epi16
// clang-format on
