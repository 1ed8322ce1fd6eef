#pragma once

// What the float and the integer tile kernels share.

#include <cstdint>

#include "backends/cpu/microkernels/gemm/linear.h"
#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

template <int kCount>
constexpr TileMicrokernels list_of(const TileMicrokernel (&kernels)[kCount]) {
  return {kernels, kernels + kCount};
}

constexpr TileMicrokernel for_one_row(TileMicrokernel kernel) {
  kernel.is_for_one_row = true;
  return kernel;
}

// Calls body<kCount>(first) over [0, rows): kRows at a time, and then the rest in 4s, 2s and a 1.
template <int kRows, class Body>
NPU_INLINE void in_row_groups(int64_t rows, const Body& body) {
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) body.template operator()<kRows>(row);
  if constexpr (kRows > 4) {
    for (; row + 4 <= rows; row += 4) body.template operator()<4>(row);
  }
  if constexpr (kRows > 2) {
    if (row + 2 <= rows) {
      body.template operator()<2>(row);
      row += 2;
    }
  }
  if (kRows > 1 && row < rows) body.template operator()<1>(row);
}

template <class Sums, int kRows, int kVectors>
NPU_INLINE void add_row_terms(const Tile& tile, int64_t first_row,
                              Sums (&accumulators)[kRows][kVectors]) {
  if (tile.row_terms == nullptr) return;
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    NPU_UNROLL
    for (Sums& sum : accumulators[row]) sum += tile.row_terms[first_row + row];
  }
}

// The share of the next weights that one group of rows fetches: so many bytes at each step.
struct Fetch {
  const char* from;
  int64_t bytes;

  template <int kVectors>
  NPU_INLINE void step() {
    __builtin_prefetch(from, 0, 2);
    if constexpr (kVectors * kVectorBytes > 128) __builtin_prefetch(from + 64, 0, 2);
    from += bytes;
  }
};

// Calls body<kIndex>() for each index below kCount, for instructions that name a lane.
template <int kCount, class Body>
NPU_INLINE void for_each_index(const Body& body) {
  if constexpr (kCount > 1) for_each_index<kCount - 1>(body);
  body.template operator()<kCount - 1>();
}

}  // namespace npu::cpu::NPU_ISA
