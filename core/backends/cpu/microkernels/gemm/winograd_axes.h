#pragma once

// What the float and the integer transforms of Winograd's method share.

#include "backends/cpu/microkernels/simd/simd.h"
#include "backends/cpu/microkernels/simd/stepping.h"

namespace npu::cpu::NPU_ISA {

// The transforms of pixels along one axis. A term is the value of a polynomial at some point, here
// at 0, 1, -1 and infinity.
struct TwoPixels {
  static constexpr int kSide = 2;
  static constexpr int kSpan = 4;

  template <class Lanes>
  NPU_INLINE static void input(const Lanes (&cells)[kSpan], Lanes (&terms)[kSpan]) {
    terms[0] = cells[0] - cells[2];
    terms[1] = cells[2] + cells[1];
    terms[2] = cells[2] - cells[1];
    terms[3] = cells[3] - cells[1];
  }
  template <class Lanes>
  NPU_INLINE static void output(const Lanes (&terms)[kSpan], Lanes (&cells)[kSide]) {
    cells[0] = terms[1] + terms[2] + terms[0];
    cells[1] = terms[1] - terms[2] + terms[3];
  }
};

// Transforms a square of vectors down its columns, and then along its rows.
template <class Lanes, int kFrom, int kTo,
          void (*kTransform)(const Lanes (&)[kFrom], Lanes (&)[kTo]), class Read, class Write>
NPU_INLINE void along_both_axes(const Read& read, const Write& write) {
  Lanes halfway[kTo][kFrom];
  NPU_UNROLL
  for (int column = 0; column < kFrom; ++column) {
    Lanes from[kFrom];
    Lanes to[kTo];
    NPU_UNROLL
    for (int row = 0; row < kFrom; ++row) from[row] = read(row, column);
    kTransform(from, to);
    NPU_UNROLL
    for (int row = 0; row < kTo; ++row) halfway[row][column] = to[row];
  }
  NPU_UNROLL
  for (int row = 0; row < kTo; ++row) {
    Lanes to[kTo];
    kTransform(halfway[row], to);
    NPU_UNROLL
    for (int column = 0; column < kTo; ++column) write(row, column, to[column]);
  }
}

template <class Size, class Lanes, class Number>
void winograd_weights(const Number* taps, int64_t count, Number* terms) {
  for (int64_t at = 0; at < count; at += kCountOf<Lanes>) {
    Number* to = terms + at;
    along_both_axes<Lanes, 3, Size::kSpan, Size::weights>(
        [&](int row, int column)
            NPU_INLINE_LAMBDA { return load<Lanes>(taps + (row * 3 + column) * count + at); },
        [&](int, int, Lanes term) NPU_INLINE_LAMBDA { store(take_and_step(to, count), term); });
  }
}

}  // namespace npu::cpu::NPU_ISA
