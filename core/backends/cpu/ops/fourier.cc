// The work is in double, since audio models take the logarithm of bins far below the loudest.

#include "ir/ops/fourier.h"

#include <algorithm>
#include <complex>
#include <numbers>
#include <vector>

#include "backends/cpu/fixed_point_math.h"
#include "backends/cpu/ops/fold.h"

namespace npu::cpu {
namespace {

using Complex = std::complex<double>;
using Stored = std::complex<float>;

// std::complex's own product stops to look for NaNs.
Complex times(const Complex& a, const Complex& b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// The complex transform of one length, a power of 2, by decimation in time.
class Transform {
 public:
  explicit Transform(int64_t length) : reversed_(length), roots_(length + 1) {
    for (int64_t index = 1; index < length; ++index) {
      reversed_[index] = static_cast<int32_t>(reversed_[index / 2] / 2 + index % 2 * (length / 2));
    }
    for (int64_t index = 0; index <= length; ++index) {
      const double turn = static_cast<double>(index) / static_cast<double>(length);
      roots_[index] = std::polar(1.0, -std::numbers::pi * turn);
    }
  }

  int64_t length() const { return std::ssize(reversed_); }
  double cycles() const { return static_cast<double>(length() * (3 * floor_log2(length()) + 15)); }
  // exp(-pi * i * index / length), up to an index of `length`.
  const Complex& root(int64_t index) const { return roots_[index]; }

  template <class Sample>
  void run(const Sample& sample, Complex* bins) const {
    for (int64_t index = 0; index < length(); ++index) bins[reversed_[index]] = sample(index);
    for (int64_t half = 1, step = length(); half < length(); half *= 2, step /= 2) {
      for (Complex* group = bins; group < bins + length(); group += 2 * half) {
        for (int64_t index = 0; index < half; ++index) {
          const Complex even = group[index];
          const Complex odd = times(group[half + index], roots_[index * step]);
          group[index] = even + odd;
          group[half + index] = even - odd;
        }
      }
    }
  }

 private:
  std::vector<int32_t> reversed_;
  std::vector<Complex> roots_;
};

// Transforms twice `half.length()` real samples, of which `count` are given and the rest are zero.
// The even ones go in as real parts and the odd ones as imaginary parts, and symmetry parts them.
void transform_real(const Transform& half, const float* in, int64_t count, Complex* work,
                    Stored* bins) {
  const auto sample = [=](int64_t index) { return index < count ? in[index] : 0.0F; };
  half.run([&](int64_t index) { return Complex(sample(2 * index), sample(2 * index + 1)); }, work);
  const int64_t wrap = half.length() - 1;
  for (int64_t bin = 0; bin <= half.length(); ++bin) {
    const Complex here = work[bin & wrap];
    const Complex mirror = std::conj(work[-bin & wrap]);
    const Complex odd = times(here - mirror, half.root(bin));
    bins[bin] = Stored((here + mirror + Complex(odd.imag(), -odd.real())) * 0.5);
  }
}

class RealFourier {
 public:
  explicit RealFourier(const ir::Operands& operands)
      : input_(operands.in[0].shape),
        images_(input_.elements(0, input_.rank() - 2)),
        bins_(operands.out[0].shape[-1]),
        across_(std::max<int64_t>(bins_ - 1, 1)),
        down_(operands.out[0].shape[-2]) {}

  int64_t work_bytes() const {
    return std::max(across_.length(), down_.length()) * int64_t{sizeof(Complex)};
  }

  void operator()(Frame& frame) const {
    frame.parallel(images_ * down_.length(), across_.cycles(),
                   [&](int64_t row, int64_t end, int lane) {
                     for (; row < end; ++row)
                       transform_row(frame, row, frame.lane_scratch<Complex>(lane));
                   });
    if (down_.length() == 1) return;
    const Lines columns{images_, down_.length(), bins_};
    frame.parallel(columns.count(), down_.cycles(), [&](int64_t column, int64_t end, int lane) {
      auto* work = frame.lane_scratch<Complex>(lane);
      for (; column < end; ++column) {
        Stored* bins = frame.out<Stored>() + columns.start(column);
        down_.run([&](int64_t row) { return Complex(bins[row * bins_]); }, work);
        for (int64_t row = 0; row < columns.length; ++row) bins[row * bins_] = Stored(work[row]);
      }
    });
  }

 private:
  void transform_row(const Frame& frame, int64_t output_row, Complex* work) const {
    Stored* bins = frame.out<Stored>() + output_row * bins_;
    const int64_t row = output_row % down_.length();
    if (row >= input_[-2] || input_[-1] == 0) {
      std::fill_n(bins, bins_, Stored());
      return;
    }
    const float* in =
        frame.in<float>(0) + (output_row / down_.length() * input_[-2] + row) * input_[-1];
    if (bins_ == 1) {
      *bins = *in;
    } else {
      transform_real(across_, in, input_[-1], work, bins);
    }
  }

  ir::Shape input_;
  int64_t images_;
  int64_t bins_;
  Transform across_;
  Transform down_;
};

Step plan_real_fourier(const ir::Operands& operands, const Target& /*target*/) {
  RealFourier fourier(operands);
  const int64_t work_bytes = fourier.work_bytes();
  return named({.lane_scratch_bytes = work_bytes, .run = std::move(fourier)}, operands);
}

}  // namespace

KernelRows fourier_kernels() { return {{&ir::kRealFourier, plain<plan_real_fourier>}}; }

}  // namespace npu::cpu
