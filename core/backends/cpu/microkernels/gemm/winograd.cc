#include "backends/cpu/microkernels/gemm/tile_rows.h"
#include "backends/cpu/microkernels/gemm/winograd_axes.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"
#include "backends/cpu/microkernels/simd/simd.h"
#include "backends/cpu/microkernels/simd/stepping.h"

namespace npu::cpu::NPU_ISA {
namespace {

NPU_INLINE F32 scale_add(float factor, F32 scaled, F32 added) {
  return multiply_add(splat<F32>(factor), scaled, added);
}

struct WinogradTwo : TwoPixels {
  NPU_INLINE static void weights(const F32 (&taps)[3], F32 (&terms)[kSpan]) {
    terms[0] = taps[0];
    terms[1] = (taps[0] + taps[2] + taps[1]) * 0.5F;
    terms[2] = (taps[0] + taps[2] - taps[1]) * 0.5F;
    terms[3] = taps[2];
  }
};

// F(4x4) interpolates at 0, a, -a, b, -b and infinity. The usual a = 1 and b = 2 save a few
// multiplications, which fuse anyway, and magnify rounding errors more. These are exact in binary
// too.
struct WinogradFour {
  static constexpr int kSide = 4;
  static constexpr int kSpan = 6;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kA2 = kA * kA;
  static constexpr float kB2 = kB * kB;

  NPU_INLINE static void weights(const F32 (&taps)[3], F32 (&terms)[kSpan]) {
    const F32 even_a = scale_add(kA2, taps[2], taps[0]);
    const F32 even_b = scale_add(kB2, taps[2], taps[0]);
    terms[0] = taps[0] / (kA2 * kB2);
    terms[1] = scale_add(kA, taps[1], even_a) / (2 * kA2 * (kA2 - kB2));
    terms[2] = scale_add(-kA, taps[1], even_a) / (2 * kA2 * (kA2 - kB2));
    terms[3] = scale_add(kB, taps[1], even_b) / (2 * kB2 * (kB2 - kA2));
    terms[4] = scale_add(-kB, taps[1], even_b) / (2 * kB2 * (kB2 - kA2));
    terms[5] = taps[2];
  }
  NPU_INLINE static void input(const F32 (&cells)[kSpan], F32 (&terms)[kSpan]) {
    const F32 even_a = scale_add(-kB2, cells[2], cells[4]);
    const F32 odd_a = scale_add(-kB2, cells[1], cells[3]);
    const F32 even_b = scale_add(-kA2, cells[2], cells[4]);
    const F32 odd_b = scale_add(-kA2, cells[1], cells[3]);
    terms[0] = scale_add(kA2 * kB2, cells[0], scale_add(-kA2 - kB2, cells[2], cells[4]));
    terms[1] = scale_add(kA, odd_a, even_a);
    terms[2] = scale_add(-kA, odd_a, even_a);
    terms[3] = scale_add(kB, odd_b, even_b);
    terms[4] = scale_add(-kB, odd_b, even_b);
    terms[5] = scale_add(kA2 * kB2, cells[1], scale_add(-kA2 - kB2, cells[3], cells[5]));
  }
  NPU_INLINE static void output(const F32 (&terms)[kSpan], F32 (&cells)[kSide]) {
    const F32 even_a = terms[1] + terms[2];
    const F32 odd_a = terms[1] - terms[2];
    const F32 even_b = terms[3] + terms[4];
    const F32 odd_b = terms[3] - terms[4];
    cells[0] = even_a + even_b + terms[0];
    cells[1] = scale_add(kA, odd_a, kB * odd_b);
    cells[2] = scale_add(kA2, even_a, kB2 * even_b);
    cells[3] = scale_add(kA2 * kA, odd_a, scale_add(kB2 * kB, odd_b, terms[5]));
  }
};

template <class Size, class Read>
NPU_INLINE void winograd_input_vector(float* terms, int64_t term_stride, const Read& read) {
  along_both_axes<F32, Size::kSpan, Size::kSpan, Size::input>(
      read, [&](int, int, F32 term)
                NPU_INLINE_LAMBDA { store(take_and_step(terms, term_stride), term); });
}

template <class Size>
void winograd_input(const WinogradInput& shared) {
  // A copy, which no store can alias, stays in registers.
  const WinogradInput patch = shared;
  const int64_t row_stride = patch.image_columns * patch.channels;
  const int64_t origin = patch.row * row_stride + patch.column * patch.channels;
  const auto inside = [](int64_t first, int64_t size) NPU_INLINE_LAMBDA {
    const auto before = [&](int64_t cell) NPU_INLINE_LAMBDA {
      return (1U << clamp<int64_t>(cell - first, 0, Size::kSpan)) - 1;
    };
    return before(size) & ~before(0);
  };
  const unsigned rows = inside(patch.row, patch.image_rows);
  const unsigned columns = inside(patch.column, patch.image_columns);
  const auto cell = [&](int row, int column, int64_t channel) NPU_INLINE_LAMBDA {
    int64_t top = origin + channel + column * patch.channels;
    keep_in_register(top);
    return patch.image + (top + row * row_stride);
  };
  const auto has = [&](int row, int column)
                       NPU_INLINE_LAMBDA { return (rows >> row & columns >> column & 1) != 0; };

  int64_t at = 0;
  if ((rows & columns) == (1U << Size::kSpan) - 1) {
    for (; at + kLanes <= patch.channels; at += kLanes) {
      winograd_input_vector<Size>(
          patch.terms + at, patch.term_stride,
          [&](int row, int column) NPU_INLINE_LAMBDA { return load<F32>(cell(row, column, at)); });
    }
  }
  for (; at < patch.channels; at += kLanes) {
    const int64_t count = patch.channels - at;
    F32 cells[Size::kSpan][Size::kSpan];
    for (int row = 0; row < Size::kSpan; ++row) {
      NPU_UNROLL
      for (int column = 0; column < Size::kSpan; ++column) {
        cells[row][column] = !has(row, column) ? F32{}
                             : count >= kLanes ? load<F32>(cell(row, column, at))
                                               : load_first<F32>(cell(row, column, at), count);
      }
    }
    winograd_input_vector<Size>(patch.terms + at, patch.term_stride,
                                [&](int row, int column)
                                    NPU_INLINE_LAMBDA { return cells[row][column]; });
  }
}

template <class Size>
void winograd_output(const WinogradOutput& shared) {
  const WinogradOutput patch = shared;
  const F32 low = splat<F32>(patch.min);
  const F32 high = splat<F32>(patch.max);
  for (int64_t at = 0; at < patch.channels; at += kLanes) {
    const F32 bias = load<F32>(patch.bias + at);
    F32 cells[Size::kSide][Size::kSide];
    const float* terms = patch.terms + at;
    // The terms are read in order, and so as their own transpose.
    along_both_axes<F32, Size::kSpan, Size::kSide, Size::output>(
        [&](int, int)
            NPU_INLINE_LAMBDA { return load<F32>(take_and_step(terms, patch.term_stride)); },
        [&](int column, int row, F32 sum) NPU_INLINE_LAMBDA { cells[row][column] = sum + bias; });

    const int64_t count = patch.channels - at;
    for (int64_t row = 0; row < patch.rows; ++row) {
      NPU_UNROLL
      for (int column = 0; column < Size::kSide; ++column) {
        if (column >= patch.columns) break;
        const int64_t place = row * patch.row_stride + column * patch.pixel_stride + at;
        F32 sum = cells[row][column];
        if (count >= kLanes) {
          if (patch.addend != nullptr) sum += load<F32>(patch.addend + place);
          store(patch.output + place, clamp(sum, low, high));
        } else {
          if (patch.addend != nullptr) sum += load_first<F32>(patch.addend + place, count);
          store_first(patch.output + place, clamp(sum, low, high), count);
        }
      }
    }
  }
}

template <class Size>
constexpr WinogradMicrokernel describe_winograd(const char* name) {
  return {name, Size::kSide, winograd_weights<Size, F32>, winograd_input<Size>,
          winograd_output<Size>};
}

constexpr WinogradMicrokernel kWinogradSizes[] = {
    describe_winograd<WinogradTwo>("winograd_f32_2x2"),
    describe_winograd<WinogradFour>("winograd_f32_4x4")};

void measure_pixels(const float* input, int64_t pixels, int64_t channels, const float* importance,
                    float* magnitudes) {
  with_lanes_for<kLanes>(channels, [=]<int kCount>() {
    using Floats = Vector<float, kCount>;
    using Bits = Vector<int32_t, kCount>;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const float* in = input + pixel * channels;
      // The bits of magnitudes order as they do, with NaN on top.
      Bits largest{};
      cover<kCount>(channels, [&](int64_t at) {
        const Floats weighted = load<Floats>(in + at) * load<Floats>(importance + at);
        largest = max(largest, bit_cast<Bits>(weighted) & INT32_MAX);
      });
      magnitudes[pixel] = bit_cast<float>(fold_lanes<int32_t, kCount>(largest, kLarger));
    }
  });
}

}  // namespace

constinit const WinogradMicrokernels winograd_family{kLanes, kWinogradSizes, kWinogradSizes + 2,
                                                     measure_pixels};

}  // namespace npu::cpu::NPU_ISA
