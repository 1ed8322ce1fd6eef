#pragma once

// Vectors of int16, and the pairs of 32-bit vectors that their products are summed in.
//
// x86 interleaves and packs within each 16 bytes of a register. So of every 8 channels, the first 4
// go in a block's `low` accumulators and the other 4 in its `high` ones. Interleaving two vectors
// of int16 gives that order, and packing the accumulators undoes it, with no shuffle across a
// register.

#include <cstdint>

#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

// Picks the x86 intrinsic for kBytes. The masked forms keep GCC 12 from a false warning.
#ifdef NPU_AVX512
#define NPU_X86_512(Result, call) \
  if constexpr (kBytes == 64) return (Result)(call);
#else
#define NPU_X86_512(Result, call)
#endif
#ifdef NPU_X86
#define NPU_X86_BINARY(Result, name, all_lanes, a, b)                                   \
  NPU_X86_512(Result, _mm512_maskz_##name(all_lanes, (__m512i)(a), (__m512i)(b)))       \
  if constexpr (kBytes == 32) return (Result)_mm256_##name((__m256i)(a), (__m256i)(b)); \
  if constexpr (kBytes == 16) return (Result)_mm_##name((__m128i)(a), (__m128i)(b));
#define NPU_X86_TERNARY(name, sum, a, b)                                           \
  NPU_X86_512(Wrapping, _mm512_##name((__m512i)(sum), (__m512i)(a), (__m512i)(b))) \
  if constexpr (kBytes == 32)                                                      \
    return (Wrapping)_mm256_##name((__m256i)(sum), (__m256i)(a), (__m256i)(b));    \
  if constexpr (kBytes == 16)                                                      \
    return (Wrapping)_mm_##name((__m128i)(sum), (__m128i)(a), (__m128i)(b));
#endif

template <int kBytes>
struct Int16Vectors {
  static constexpr int kChannels = kBytes / 2;
  static constexpr int kAccumulators = kBytes / 4;

  using S16 = Vector<int16_t, kChannels>;
  using Bytes = Vector<uint8_t, kChannels>;
  using Accumulators = Vector<int32_t, kAccumulators>;
  using Wrapping = Vector<uint32_t, kAccumulators>;
  using Longs = Vector<int64_t, kAccumulators / 2>;

  // These tell which of a block's two vectors holds a channel, and in which lane.
  static constexpr int half_of(int64_t channel) { return static_cast<int>(channel / 4 % 2); }
  static constexpr int lane_of(int64_t channel) {
    return static_cast<int>(channel / 8 * 4 + channel % 4);
  }

  // The first half of a block's channels, or the second, in their own order.
  template <int kHalf>
  NPU_INLINE static Accumulators in_channel_order(Accumulators low, Accumulators high) {
    constexpr int k = kHalf * kAccumulators / 2;
    if constexpr (kBytes == 64) {
      return __builtin_shufflevector(low, high, k, k + 1, k + 2, k + 3, k + 16, k + 17, k + 18,
                                     k + 19, k + 4, k + 5, k + 6, k + 7, k + 20, k + 21, k + 22,
                                     k + 23);
    } else if constexpr (kBytes == 32) {
      return __builtin_shufflevector(low, high, k, k + 1, k + 2, k + 3, k + 8, k + 9, k + 10,
                                     k + 11);
    } else {
      return kHalf == 0 ? low : high;
    }
  }

  // sum + a[2i] * b[2i] + a[2i+1] * b[2i+1], wrapping round.
  NPU_INLINE static Wrapping add_products(Wrapping sum, S16 a, S16 b) {
#ifdef NPU_VNNI
    NPU_X86_TERNARY(dpwssd_epi32, sum, a, b)
#else
    return sum + (Wrapping)pair_products(a, b);
#endif
  }

#ifdef NPU_X86
  // clang-format off
  NPU_INLINE static Accumulators pair_products(S16 a, S16 b) { NPU_X86_BINARY(Accumulators, madd_epi16, 0xffff, a, b) }
  // Adds pairs of products of the u8 in `a` and the s8 in `b`, with saturation.
  NPU_INLINE static S16 byte_pair_products(S16 a, S16 b) { NPU_X86_BINARY(S16, maddubs_epi16, ~0U, a, b) }
  NPU_INLINE static S16 interleave_low(S16 a, S16 b) { NPU_X86_BINARY(S16, unpacklo_epi16, ~0U, a, b) }
  NPU_INLINE static S16 interleave_high(S16 a, S16 b) { NPU_X86_BINARY(S16, unpackhi_epi16, ~0U, a, b) }
  // Saturates.
  NPU_INLINE static S16 pack(Accumulators low, Accumulators high) { NPU_X86_BINARY(S16, packs_epi32, ~0U, low, high) }
  NPU_INLINE static Longs multiply_even(Accumulators a, Accumulators b) { NPU_X86_BINARY(Longs, mul_epi32, 0xff, a, b) }
  // Ties go upward.
  NPU_INLINE static S16 halve(S16 words) { NPU_X86_BINARY(S16, mulhrs_epi16, ~0U, words, splat<S16>(int16_t{1 << 14})) }
  // clang-format on

  // Adds four products of the u8 in `a` and the s8 in `b` to each lane.
  NPU_INLINE static Wrapping add_byte_products(Wrapping sum, S16 a, S16 b) {
#ifdef NPU_VNNI
    NPU_X86_TERNARY(dpbusd_epi32, sum, a, b)
#else
    return add_products(sum, byte_pair_products(a, b), splat<S16>(int16_t{1}));
#endif
  }

  // The odd lanes, in the even ones.
  NPU_INLINE static Accumulators odd_lanes(Accumulators accumulators) {
    NPU_X86_512(Accumulators,
                _mm512_maskz_shuffle_epi32(0xffff, (__m512i)accumulators, _MM_PERM_DDBB))
    if constexpr (kBytes == 32)
      return (Accumulators)_mm256_shuffle_epi32((__m256i)accumulators, 0xf5);
    if constexpr (kBytes == 16) return (Accumulators)_mm_shuffle_epi32((__m128i)accumulators, 0xf5);
  }

  // The upper 32 bits of the even lanes' results and of the odd lanes', back in their lanes.
  NPU_INLINE static Accumulators upper_halves(Longs even, Longs odd) {
    NPU_X86_512(Accumulators,
                _mm512_mask_shuffle_epi32((__m512i)odd, 0x5555, (__m512i)even, _MM_PERM_DDBB))
    const Accumulators moved = odd_lanes((Accumulators)even);
    if constexpr (kBytes == 32)
      return (Accumulators)_mm256_blend_epi32((__m256i)moved, (__m256i)odd, 0xaa);
    if constexpr (kBytes == 16)
      return (Accumulators)_mm_blend_epi32((__m128i)moved, (__m128i)odd, 0xa);
  }

  NPU_INLINE static S16 widen_signed(Bytes bytes) {
    NPU_X86_512(S16, _mm512_maskz_cvtepi8_epi16(~0U, (__m256i)bytes))
    if constexpr (kBytes == 32) return (S16)_mm256_cvtepi8_epi16((__m128i)bytes);
    if constexpr (kBytes == 16) return (S16)_mm_cvtepi8_epi16(_mm_cvtsi64_si128((int64_t)bytes));
  }

  NPU_INLINE static S16 widen_unsigned(Bytes bytes) {
    NPU_X86_512(S16, _mm512_maskz_cvtepu8_epi16(~0U, (__m256i)bytes))
    if constexpr (kBytes < 64) return convert<S16>(bytes);
  }

  // Each int16 is a byte of `first`, and then one of `second`.
  NPU_INLINE static S16 zip(Bytes first, Bytes second) {
    return widen_unsigned(first) | (S16)((Wrapping)widen_unsigned(second) << 8);
  }

  // The low byte of each int16.
  NPU_INLINE static Bytes narrow(S16 words) {
    NPU_X86_512(Bytes, _mm512_maskz_cvtepi16_epi8(~0U, (__m512i)words))
    constexpr int64_t kEvenBytes = 0x0e0c0a0806040200;
    if constexpr (kBytes == 32) {
      const __m256i picked = _mm256_shuffle_epi8((__m256i)words, _mm256_set1_epi64x(kEvenBytes));
      return (Bytes)_mm256_castsi256_si128(_mm256_permute4x64_epi64(picked, 0x08));
    }
    if constexpr (kBytes == 16) {
      return (Bytes)_mm_cvtsi128_si64(
          _mm_shuffle_epi8((__m128i)words, _mm_set1_epi64x(kEvenBytes)));
    }
  }
#else
  NPU_INLINE static Accumulators pair_products(S16 a, S16 b) {
    const auto even = [](S16 words) {
      return (Wrapping)((Accumulators)((Wrapping)words << 16) >> 16);
    };
    const auto odd = [](S16 words) { return (Wrapping)((Accumulators)words >> 16); };
    return (Accumulators)(even(a) * even(b) + odd(a) * odd(b));
  }
  NPU_INLINE static S16 interleave_low(S16 a, S16 b) {
    return __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
  }
  NPU_INLINE static S16 interleave_high(S16 a, S16 b) {
    return __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
  }
  NPU_INLINE static S16 pack(Accumulators low, Accumulators high) {
#ifdef NPU_NEON
    return vqmovn_high_s32(vqmovn_s32(low), high);
#else
    const auto saturate = [](Accumulators accumulators) {
      return (S16)clamp(accumulators, splat<Accumulators>(INT16_MIN),
                        splat<Accumulators>(INT16_MAX));
    };
    return __builtin_shufflevector(saturate(low), saturate(high), 0, 2, 4, 6, 8, 10, 12, 14);
#endif
  }
  NPU_INLINE static Longs multiply_even(Accumulators a, Accumulators b) {
    return Longs{int64_t{a[0]} * b[0], int64_t{a[2]} * b[2]};
  }
  NPU_INLINE static Accumulators odd_lanes(Accumulators accumulators) {
    return __builtin_shufflevector(accumulators, accumulators, 1, 1, 3, 3);
  }
  NPU_INLINE static Accumulators upper_halves(Longs even, Longs odd) {
    return __builtin_shufflevector((Accumulators)even, (Accumulators)odd, 1, 5, 3, 7);
  }
  NPU_INLINE static S16 widen_signed(Bytes bytes) {
#ifdef NPU_NEON
    return vmovl_s8((int8x8_t)bytes);
#else
    return convert<S16>((Vector<int8_t, kChannels>)bytes);
#endif
  }
#ifdef NPU_NEON
  NPU_INLINE static S16 halve(S16 words) { return vrshrq_n_s16(words, 1); }
  NPU_INLINE static S16 widen_unsigned(Bytes bytes) { return (S16)vmovl_u8((uint8x8_t)bytes); }
  NPU_INLINE static S16 zip(Bytes first, Bytes second) {
    // Given a shuffle, GCC first clears the upper half of each operand.
    S16 words;
    asm("zip1 %0.16b, %1.16b, %2.16b" : "=w"(words) : "w"(first), "w"(second));
    return words;
  }
#endif
  NPU_INLINE static Bytes narrow(S16 words) { return convert<Bytes>(words); }
#endif
};

#undef NPU_X86_512
#undef NPU_X86_BINARY
#undef NPU_X86_TERNARY

}  // namespace npu::cpu::NPU_ISA
