#pragma once

#include <utility>

#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

// a[kStart], b[kStart], a[kStart + 1], b[kStart + 1] and so on.
template <int kStart, class V, int... kIndex>
NPU_INLINE V zip(V a, V b, std::integer_sequence<int, kIndex...> /*indices*/) {
  return __builtin_shufflevector(a, b, (kStart + kIndex / 2 + kIndex % 2 * kCountOf<V>)...);
}

// Transposes kRows vectors, read as a matrix with a row in each. Every round moves the top bit of
// an element's place to the bottom.
template <int kRows, int kCount, class V>
NPU_INLINE void zip_rounds(V (&vectors)[kCount]) {
  constexpr std::make_integer_sequence<int, kCountOf<V>> kIndices;
  NPU_UNROLL for (int round = 1; round < kRows; round *= 2) {
    V zipped[kCount];
    NPU_UNROLL for (int index = 0; index < kCount; index += 2) {
      const V a = vectors[index / 2];
      const V b = vectors[(index + kCount) / 2];
      zipped[index] = zip<0>(a, b, kIndices);
      zipped[index + 1] = zip<kCountOf<V> / 2>(a, b, kIndices);
    }
    NPU_UNROLL for (int index = 0; index < kCount; ++index) vectors[index] = zipped[index];
  }
}

}  // namespace npu::cpu::NPU_ISA
