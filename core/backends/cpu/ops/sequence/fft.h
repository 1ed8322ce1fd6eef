#pragma once

// Fast Fourier transforms. The work is in double, since audio models take the logarithm of bins far
// below the loudest.

#include <complex>
#include <cstdint>
#include <vector>

#include "backends/cpu/engine/stop_watch.h"
#include "base/memory_budget.h"

namespace npu::cpu::fft {

using Complex = std::complex<double>;
using Stored = std::complex<float>;

// std::complex's own product stops to look for NaNs.
inline Complex times(const Complex& a, const Complex& b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// Whether no prime factor is too large for a Transform.
bool has_small_factors(int64_t length);

// The complex transform of one length, which has small factors, by decimation in time.
class Transform {
 public:
  explicit Transform(int64_t length);

  int64_t length() const { return std::ssize(reversed_); }
  double cycles() const;
  // exp(-pi * i * index / length), up to an index of `length`.
  const Complex& root(int64_t index) const { return roots_[index]; }

  template <class Sample>
  void run(const Sample& sample, Complex* bins, StopWatch& watch) const {
    for (int64_t index = 0; index < length(); ++index) bins[reversed_[index]] = sample(index);
    int64_t half = 1;
    for (int64_t step = length(); step % 2 == 0; half *= 2, step /= 2) {
      watch.spend(3 * length());
      for (Complex* group = bins; group < bins + length(); group += 2 * half) {
        for (int64_t index = 0; index < half; ++index) {
          const Complex even = group[index];
          const Complex odd = times(group[half + index], roots_[index * step]);
          group[index] = even + odd;
          group[half + index] = even - odd;
        }
      }
    }
    for (const int64_t radix : radices_) {
      watch.spend(radix * length());
      join(radix, half, bins);
      half *= radix;
    }
  }

 private:
  void fill_tables(StopWatch& watch);
  // Makes one transform of every `radix` neighbouring ones of `size` bins.
  void join(int64_t radix, int64_t size, Complex* bins) const;

  std::vector<int64_t> radices_;
  CountedVector<int32_t> reversed_;
  CountedVector<Complex> roots_;
};

// Transforms twice `half.length()` real samples, of which `count` are given and the rest are zero.
// The even ones go in as real parts and the odd ones as imaginary parts, and symmetry parts them.
void transform_real(const Transform& half, const float* in, int64_t count, Complex* work,
                    Stored* bins, StopWatch& watch);

// The transform of any length. One with a large prime factor is a convolution with a chirp, which
// two transforms of a power of 2 carry out (Bluestein's method).
class AnyTransform {
 public:
  explicit AnyTransform(int64_t length);

  int64_t work_elements() const { return inner_.length() + std::ssize(filter_); }
  double cycles() const { return inner_.cycles() * (chirp_.empty() ? 1 : 2); }

  // The bins open the work memory.
  template <class Sample>
  void run(const Sample& sample, Complex* work, StopWatch& watch) const {
    if (chirp_.empty()) return inner_.run(sample, work, watch);
    const int64_t length = std::ssize(chirp_);
    Complex* spectrum = work + inner_.length();
    inner_.run([&](int64_t at) { return at < length ? times(sample(at), chirp_[at]) : Complex(); },
               spectrum, watch);
    inner_.run([&](int64_t at) { return std::conj(times(spectrum[at], filter_[at])); }, work,
               watch);
    for (int64_t at = 0; at < length; ++at) work[at] = times(std::conj(work[at]), chirp_[at]);
  }

 private:
  Transform inner_;
  CountedVector<Complex> chirp_;
  CountedVector<Complex> filter_;
};

}  // namespace npu::cpu::fft
