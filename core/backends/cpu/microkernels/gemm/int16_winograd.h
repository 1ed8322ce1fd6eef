#pragma once

// Winograd's method for 8-bit layers, with no rounding at all.
//
// The weights' transform is scaled until it has only whole numbers, and every term fits an int16.
// Products and their sums wrap round, so a scaled result is known in its low 32 bits. The odd part
// of the scale has an inverse there, and a shift takes out the rest.

#include "backends/cpu/microkernels/gemm/winograd_axes.h"
#include "backends/cpu/microkernels/simd/stepping.h"

#ifdef NPU_NEON
#include "backends/cpu/microkernels/gemm/int16_neon.h"
#else
#include "backends/cpu/microkernels/gemm/int16_paired.h"
#endif

namespace npu::cpu::NPU_ISA {

using TermWords = Vector<uint16_t, kVectorBytes / 2>;
using TermSums = Vector<uint32_t, kVectorBytes / 4>;

// Its results are 2 * 2 times too large.
struct ExactTwo : TwoPixels {
  static constexpr int kWeightGain = 3;
  static constexpr int kShift = 2;
  static constexpr uint32_t kInverse = 1;

  NPU_INLINE static void weights(const TermWords (&taps)[3], TermWords (&terms)[kSpan]) {
    terms[0] = taps[0] * 2;
    terms[1] = taps[0] + taps[2] + taps[1];
    terms[2] = taps[0] + taps[2] - taps[1];
    terms[3] = taps[2] * 2;
  }
};

// It interpolates at 0, 1, -1, 2, -2 and infinity. Its results are 24 * 24 times too large, which
// is 9 << 6. An input's term is at most 10 * 10 * 255.
struct ExactFour {
  static constexpr int kSide = 4;
  static constexpr int kSpan = 6;
  static constexpr int kWeightGain = 12;
  static constexpr int kShift = 6;
  static constexpr uint32_t kInverse = 0x38e38e39;
  static_assert(kInverse * 9 == 1);

  NPU_INLINE static void weights(const TermWords (&taps)[3], TermWords (&terms)[kSpan]) {
    terms[0] = taps[0] * 6;
    terms[1] = -(taps[0] + taps[2] + taps[1]) * 4;
    terms[2] = -(taps[0] + taps[2] - taps[1]) * 4;
    terms[3] = taps[0] + taps[2] * 4 + taps[1] * 2;
    terms[4] = taps[0] + taps[2] * 4 - taps[1] * 2;
    // 24 would not fit, so output() supplies the other 4.
    terms[5] = taps[2] * 6;
  }
  NPU_INLINE static void input(const TermWords (&cells)[kSpan], TermWords (&terms)[kSpan]) {
    const TermWords even_one = cells[4] - cells[2] * 4;
    const TermWords odd_one = cells[3] - cells[1] * 4;
    const TermWords even_two = cells[4] - cells[2];
    const TermWords odd_two = (cells[3] - cells[1]) * 2;
    terms[0] = (cells[0] - cells[2]) * 4 + even_two;
    terms[1] = even_one + odd_one;
    terms[2] = even_one - odd_one;
    terms[3] = even_two + odd_two;
    terms[4] = even_two - odd_two;
    terms[5] = cells[5] - cells[3] - odd_two * 2;
  }
  NPU_INLINE static void output(const TermSums (&terms)[kSpan], TermSums (&cells)[kSide]) {
    const TermSums even_one = terms[1] + terms[2];
    const TermSums odd_one = terms[1] - terms[2];
    const TermSums even_two = terms[3] + terms[4];
    const TermSums odd_two = (terms[3] - terms[4]) * 2;
    cells[0] = even_one + even_two + terms[0];
    cells[1] = odd_one + odd_two;
    cells[2] = even_one + even_two * 4;
    cells[3] = odd_one + (odd_two + terms[5]) * 4;
  }
};

template <class Size>
void exact_input(const Patches& shared) {
  // A copy, which no store can alias, stays in registers.
  const Patches patches = shared;
  int16_t* terms = patches.terms;
  for (int64_t top = 0; top < patches.rows; top += Size::kSide) {
    for (int64_t left = 0; left < patches.columns; left += Size::kSide) {
      const int16_t* corner = patches.pixels + top * patches.row_stride + left * patches.depth;
      for (int64_t at = 0; at < patches.depth; at += kCountOf<TermWords>) {
        const int16_t* next_column = corner + at;
        const int16_t* cell = nullptr;
        int16_t* to = terms + at;
        along_both_axes<TermWords, Size::kSpan, Size::kSpan, Size::input>(
            [&](int row, int) NPU_INLINE_LAMBDA {
              if (row == 0) cell = take_and_step(next_column, patches.depth);
              return load<TermWords>(cell + row * patches.row_stride);
            },
            [&](int, int, TermWords term)
                NPU_INLINE_LAMBDA { store(take_and_step(to, patches.term_stride), term); });
      }
      terms += patches.patch_stride;
    }
  }
}

// Turns one patch's products into the sums of its first `rows` by `columns` pixels.
template <class Size, bool kIsWhole>
NPU_INLINE void exact_output(const Patches& patches, const uint32_t* products, int64_t rows,
                             int64_t columns, uint32_t* sums) {
  using Signed = Vector<int32_t, kCountOf<TermSums>>;
  _Pragma("GCC unroll 1") for (int at = 0; at < kWinogradGemm.columns; at += kCountOf<TermSums>) {
    const uint32_t* from = products + at;
    // The terms are read in order, and so as their own transpose.
    along_both_axes<TermSums, Size::kSpan, Size::kSide, Size::output>(
        [&](int, int) NPU_INLINE_LAMBDA {
          return load<TermSums>(take_and_step(from, patches.product_stride));
        },
        [&](int column, int row, TermSums scaled) NPU_INLINE_LAMBDA {
          if (!kIsWhole && (row >= rows || column >= columns)) return;
          store(sums + (row * patches.columns + column) * kWinogradGemm.columns + at,
                (Signed)(scaled * Size::kInverse) >> Size::kShift);
        });
  }
}

template <class Size>
void exact_panel(const Tile& tile, const Patches& shared) {
  constexpr int kSide = Size::kSide;
  const Patches patches = shared;
  Tile product = tile;
  product.rows = (patches.rows + kSide - 1) / kSide * ((patches.columns + kSide - 1) / kSide);
  product.runs = 1;
  const int64_t term_weights = (patches.depth + 1) / 2 * 2 * kWinogradGemm.columns;
  for (int term = 0; term < Size::kSpan * Size::kSpan; ++term) {
    product.input = patches.terms + term * patches.term_stride;
    product.weights = static_cast<const int16_t*>(tile.weights) + term * term_weights;
    product.output = patches.products + term * patches.product_stride;
    store_bare_sums(product);
  }
  const uint32_t* products = patches.products;
  for (int64_t top = 0; top < patches.rows; top += kSide) {
    for (int64_t left = 0; left < patches.columns; left += kSide) {
      uint32_t* sums = patches.sums + (top * patches.columns + left) * kWinogradGemm.columns;
      const int64_t rows = patches.rows - top;
      const int64_t columns = patches.columns - left;
      if (rows >= kSide && columns >= kSide) {
        exact_output<Size, true>(patches, products, rows, columns, sums);
      } else {
        exact_output<Size, false>(patches, products, rows, columns, sums);
      }
      products += kWinogradGemm.columns;
    }
  }
  finish_bare_sums(tile, patches.sums);
}

template <class Size>
constexpr ExactWinogradMicrokernel describe_exact(const char* name) {
  return {name,
          Size::kSide,
          kCountOf<TermWords>,
          &kWinogradGemm,
          INT16_MAX / (Size::kWeightGain * Size::kWeightGain),
          INT32_MAX >> Size::kShift,
          winograd_weights<Size, TermWords>,
          exact_input<Size>,
          exact_panel<Size>};
}

inline constexpr auto kExactTwo = describe_exact<ExactTwo>("winograd_s16_2x2");
inline constexpr auto kExactFour = describe_exact<ExactFour>("winograd_s16_4x4");
inline constexpr const ExactWinogradMicrokernel* kExactSizes[] = {&kExactTwo, &kExactFour};

}  // namespace npu::cpu::NPU_ISA
