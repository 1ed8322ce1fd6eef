#pragma once

// Vectors for the instruction set that this file is being compiled for. Arithmetic, comparisons
// and ?: come from the compiler's vector extensions; this adds what they lack.

#include <cstdint>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(NPU_NEON)
#include <arm_neon.h>
#endif

#define NPU_INLINE [[gnu::always_inline]] inline
#define NPU_INLINE_LAMBDA __attribute__((always_inline))
// For loops over arrays of vectors, which stay in registers only when they are unrolled.
#define NPU_UNROLL _Pragma("GCC unroll 32")

namespace npu::cpu::NPU_ISA {

inline constexpr int kVectorBytes = NPU_VECTOR_BYTES;
#ifdef NPU_NEON
inline constexpr bool kIsNeon = true;
#else
inline constexpr bool kIsNeon = false;
#endif
// Elements of 32 bits in a vector.
inline constexpr int kLanes = kVectorBytes / 4;

template <class T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * kCount)));
};
template <class T, int kCount = kLanes>
using Vector = typename VectorOf<T, kCount>::Type;

using F32 = Vector<float>;
using S32 = Vector<int32_t>;
using U32 = Vector<uint32_t>;

template <class V>
inline constexpr int kCountOf = sizeof(V) / sizeof(V{}[0]);

template <class V, class T>
NPU_INLINE V splat(T element) {
  // Subtracting zero, unlike adding it, keeps the sign of a float zero and so costs nothing.
  return element - V{};
}

template <class To, class From>
NPU_INLINE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

// Element by element, as static_cast does.
template <class To, class From>
NPU_INLINE To convert(From from) {
  return __builtin_convertvector(from, To);
}

// Loads and stores need no alignment.
template <class V>
NPU_INLINE V load(const void* from) {
  V vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class V>
NPU_INLINE void store(void* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

// Copies fewer than 2 * kPiece bytes with at most two moves, which may overlap. GCC 12 loses track
// of the bound on `bytes`.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
template <int kPiece>
NPU_INLINE void copy_short(void* to, const void* from, int64_t bytes) {
  if (bytes >= kPiece) {
    __builtin_memcpy(to, from, kPiece);
    __builtin_memcpy(static_cast<char*>(to) + bytes - kPiece,
                     static_cast<const char*>(from) + bytes - kPiece, kPiece);
  } else if constexpr (kPiece > 1) {
    copy_short<kPiece / 2>(to, from, bytes);
  }
}
#pragma GCC diagnostic pop

#if NPU_VECTOR_BYTES == 64
NPU_INLINE uint64_t first_bits(int64_t count) { return _bzhi_u64(~uint64_t{0}, count); }
#elif NPU_VECTOR_BYTES == 32
NPU_INLINE __m256i first_lanes(int64_t count) {
  return bit_cast<__m256i>(S32{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count));
}
#endif

template <class V>
NPU_INLINE int64_t bytes_of_first(int64_t count) {
  if (count < 0 || count > kCountOf<V>) __builtin_unreachable();
  return count * int64_t{sizeof(V{}[0])};
}

// The first `count` elements, from none to all; the rest are zero.
template <class V>
NPU_INLINE V load_first(const void* from, int64_t count) {
  const int64_t bytes = bytes_of_first<V>(count);
#if NPU_VECTOR_BYTES == 64
  if constexpr (sizeof(V) == 64) {
    return bit_cast<V>(_mm512_maskz_loadu_epi8(first_bits(bytes), from));
  } else if constexpr (sizeof(V) == 32) {
    return bit_cast<V>(_mm256_maskz_loadu_epi8(first_bits(bytes), from));
  } else if constexpr (sizeof(V) == 16) {
    return bit_cast<V>(_mm_maskz_loadu_epi8(first_bits(bytes), from));
  }
#elif NPU_VECTOR_BYTES == 32
  if constexpr (sizeof(V) == 32 && sizeof(V{}[0]) == 4) {
    return bit_cast<V>(_mm256_maskload_ps(static_cast<const float*>(from), first_lanes(count)));
  }
#endif
  V vector{};
  copy_short<sizeof(V)>(&vector, from, bytes);
  return vector;
}

template <class V>
NPU_INLINE void store_first(void* to, V vector, int64_t count) {
  const int64_t bytes = bytes_of_first<V>(count);
#if NPU_VECTOR_BYTES == 64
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

// For vectors and scalars. If either is NaN the result is `b`, as with x86's own instructions.
template <class V>
NPU_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
NPU_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
NPU_INLINE auto is_nan(V value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}
// As min and max, but a NaN on either side gives NaN.
template <class V>
NPU_INLINE V minimum(V a, V b) {
  return is_nan(a) ? a : min(a, b);
}
template <class V>
NPU_INLINE V maximum(V a, V b) {
  return is_nan(a) ? a : max(a, b);
}
// NaN passes through.
template <class V>
NPU_INLINE V clamp(V value, V low, V high) {
  return min(high, max(low, value));
}
#ifdef NPU_NEON
NPU_INLINE F32 minimum(F32 a, F32 b) { return vminq_f32(a, b); }
NPU_INLINE F32 maximum(F32 a, F32 b) { return vmaxq_f32(a, b); }
NPU_INLINE F32 clamp(F32 value, F32 low, F32 high) {
  return vminq_f32(high, vmaxq_f32(low, value));
}
#endif

#ifdef NPU_SOFTWARE_FMA
// A double holds the product exactly. Rounding the sum twice is as rounding it once, unless the
// first result lies halfway between two floats.
[[gnu::noinline]] inline F32 fuse_in_software(F32 a, F32 b, F32 c) {
  using F64 = Vector<double>;
  const F64 sum = convert<F64>(a) * convert<F64>(b) + convert<F64>(c);
  F32 result = convert<F32>(sum);
  const U32 dropped = convert<U32>(__builtin_bit_cast(Vector<uint64_t>, sum)) << 3;
  const S32 is_subnormal = (bit_cast<U32>(result) << 1) - 1 < 1U << 24;
  const auto in_doubt = bit_cast<Vector<uint64_t, 2>>((dropped == 1U << 31) | is_subnormal);
  if ((in_doubt[0] | in_doubt[1]) != 0) [[unlikely]] {
    for (int lane = 0; lane < kLanes; ++lane)
      result[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  }
  return result;
}
#endif

// a * b + c. Vectors of four lanes or more are rounded once, except by the portable kernels.
template <class V>
NPU_INLINE V multiply_add(V a, V b, V c) {
#if NPU_VECTOR_BYTES == 64
  if constexpr (sizeof(V) == 64) return _mm512_fmadd_ps(a, b, c);
#endif
#if NPU_VECTOR_BYTES >= 32
  if constexpr (sizeof(V) == 32) return _mm256_fmadd_ps(a, b, c);
  if constexpr (sizeof(V) == 16) return _mm_fmadd_ps(a, b, c);
#elif defined(NPU_NEON)
  if constexpr (sizeof(V) == 16) return vfmaq_f32(c, a, b);
#elif defined(NPU_SOFTWARE_FMA)
  if constexpr (sizeof(V) == 16) return fuse_in_software(a, b, c);
#endif
  return a * b + c;
}

}  // namespace npu::cpu::NPU_ISA
