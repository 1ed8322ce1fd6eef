#pragma once

// Loops that take a strip through a function of vectors of the stored elements.

#include "backends/cpu/microkernels/elementwise/elementwise.h"
#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

// Integers of 8 or 16 bits as lanes of 32. GCC 12 makes slow code of the plain conversions.
#if NPU_VECTOR_BYTES == 64
NPU_INLINE S32 to_lanes(Vector<int8_t> x) {
  return bit_cast<S32>(_mm512_maskz_cvtepi8_epi32(UINT16_MAX, bit_cast<__m128i>(x)));
}
NPU_INLINE S32 to_lanes(Vector<uint8_t> x) {
  return bit_cast<S32>(_mm512_maskz_cvtepu8_epi32(UINT16_MAX, bit_cast<__m128i>(x)));
}
NPU_INLINE S32 to_lanes(Vector<int16_t> x) {
  return bit_cast<S32>(_mm512_maskz_cvtepi16_epi32(UINT16_MAX, bit_cast<__m256i>(x)));
}
#elif NPU_VECTOR_BYTES == 32
NPU_INLINE S32 to_lanes(Vector<int8_t> x) {
  return bit_cast<S32>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bit_cast<int64_t>(x))));
}
NPU_INLINE S32 to_lanes(Vector<uint8_t> x) {
  return bit_cast<S32>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bit_cast<int64_t>(x))));
}
NPU_INLINE S32 to_lanes(Vector<int16_t> x) {
  return bit_cast<S32>(_mm256_cvtepi16_epi32(bit_cast<__m128i>(x)));
}
#elif defined(NPU_NEON)
NPU_INLINE S32 to_lanes(Vector<int16_t> x) { return vmovl_s16(x); }
NPU_INLINE S32 to_lanes(Vector<int8_t> x) {
  return to_lanes(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_s32(bit_cast<int32_t>(x)))));
}
NPU_INLINE S32 to_lanes(Vector<uint8_t> x) {
  return (S32)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_s32(bit_cast<int32_t>(x)))));
}
#else
template <class V>
NPU_INLINE S32 to_lanes(V x) {
  return convert<S32>(convert<Vector<int16_t>>(x));
}
#endif

// For lanes that are in T's range.
template <class T>
NPU_INLINE Vector<T> from_lanes(S32 lanes) {
#if NPU_VECTOR_BYTES == 32
  const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(bit_cast<__m256i>(lanes)),
                                        _mm256_extracti128_si256(bit_cast<__m256i>(lanes), 1));
  if constexpr (sizeof(T) == 2) {
    return bit_cast<Vector<T>>(words);
  } else {
    const __m128i bytes =
        T(-1) < 0 ? _mm_packs_epi16(words, words) : _mm_packus_epi16(words, words);
    return bit_cast<Vector<T>>(_mm_cvtsi128_si64(bytes));
  }
#elif NPU_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 2) {
    return bit_cast<Vector<T>>(_mm512_maskz_cvtepi32_epi16(UINT16_MAX, bit_cast<__m512i>(lanes)));
  } else {
    return bit_cast<Vector<T>>(_mm512_maskz_cvtepi32_epi8(UINT16_MAX, bit_cast<__m512i>(lanes)));
  }
#elif defined(NPU_NEON)
  const int16x4_t words = vmovn_s32(lanes);
  if constexpr (sizeof(T) == 2) {
    return bit_cast<Vector<T>>(words);
  } else {
    return bit_cast<Vector<T>>(((int32x2_t)vuzp1_s8((int8x8_t)words, (int8x8_t)words))[0]);
  }
#else
  return convert<Vector<T>>(convert<Vector<int16_t>>(lanes));
#endif
}

// One input of several. An element that serves the whole strip is read again and again from
// `copies`, so that one loop does for both kinds.
template <class T, int kCount>
class StripReader {
 public:
  using Elements = Vector<T, kCount>;

  NPU_INLINE StripReader(const Strip& strip, int input, Elements& copies)
      : at_(static_cast<const T*>(strip.in[input])), stride_(strip.step[input] * kCount) {
    if (stride_ != 0) return;
    copies = splat<Elements>(load<T>(at_));
    at_ = reinterpret_cast<const T*>(&copies);
  }

  NPU_INLINE Elements next() {
    const auto elements = load<Elements>(at_);
    at_ += stride_;
    return elements;
  }
  NPU_INLINE Elements last(int64_t count) const { return load_first<Elements>(at_, count); }

 private:
  const T* at_;
  int64_t stride_;
};

template <class In, int kCount = kLanes, class Function>
NPU_INLINE void map_vectors(const Strip& strip, const Function& function) {
  using Elements = Vector<In, kCount>;
  const auto* in = static_cast<const In*>(strip.in[0]);
  auto* out = static_cast<char*>(strip.out);
  int64_t left = strip.count;
  for (; left >= kCount; left -= kCount, in += kCount) {
    const auto result = function(load<Elements>(in));
    store(out, result);
    out += sizeof result;
  }
  if (left > 0) store_first(out, function(load_first<Elements>(in, left)), left);
}

template <class In, int kCount = kLanes, class Function>
NPU_INLINE void zip_vectors(const Strip& strip, const Function& function) {
  Vector<In, kCount> copies[2];
  StripReader<In, kCount> a(strip, 0, copies[0]);
  StripReader<In, kCount> b(strip, 1, copies[1]);
  auto* out = static_cast<char*>(strip.out);
  int64_t left = strip.count;
  for (; left >= kCount; left -= kCount) {
    const auto result = function(a.next(), b.next());
    store(out, result);
    out += sizeof result;
  }
  if (left > 0) store_first(out, function(a.last(left), b.last(left)), left);
}

}  // namespace npu::cpu::NPU_ISA
