#pragma once

// The vector types, and what the compiler's vector extensions can do with them on any CPU.
// Kernels include simd.h.

#include <cstdint>

#define NPU_INLINE [[gnu::always_inline]] inline
#define NPU_INLINE_LAMBDA __attribute__((always_inline))
// For loops over arrays of vectors, which stay in registers only when they are unrolled.
#define NPU_UNROLL _Pragma("GCC unroll 32")

namespace npu::cpu::NPU_ISA {

inline constexpr int kVectorBytes = NPU_VECTOR_BYTES;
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

template <class V>
NPU_INLINE int64_t bytes_of_first(int64_t count) {
  if (count < 0 || count > kCountOf<V>) __builtin_unreachable();
  return count * int64_t{sizeof(V{}[0])};
}

// For a vector that the CPU cannot load in part.
template <class V>
NPU_INLINE V load_bytes(const void* from, int64_t bytes) {
  V vector{};
  copy_short<sizeof(V)>(&vector, from, bytes);
  return vector;
}

#ifndef NPU_X86
// Only x86 has masked loads and stores.
template <class V>
NPU_INLINE V load_first(const void* from, int64_t count) {
  return load_bytes<V>(from, bytes_of_first<V>(count));
}

template <class V>
NPU_INLINE void store_first(void* to, V vector, int64_t count) {
  copy_short<sizeof(V)>(to, &vector, bytes_of_first<V>(count));
}
#endif

// These take vectors and scalars. If either is NaN the result is `b`, as with x86's own
// instructions.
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

}  // namespace npu::cpu::NPU_ISA
