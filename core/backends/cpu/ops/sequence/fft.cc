#include "backends/cpu/ops/sequence/fft.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>

#include "backends/cpu/engine/folding_time.h"
#include "backends/cpu/ops/elementwise/fixed_point_math.h"

namespace npu::cpu::fft {
namespace {

constexpr int64_t kLargestRadix = 31;

// The odd prime factors up to kLargestRadix, and then what is left of the odd part if that is
// not 1.
std::vector<int64_t> odd_factors(int64_t length) {
  std::vector<int64_t> factors;
  length >>= std::countr_zero(static_cast<uint64_t>(length));
  for (int64_t factor = 3; factor <= kLargestRadix; factor += 2) {
    for (; length % factor == 0; length /= factor) factors.push_back(factor);
  }
  if (length > 1) factors.push_back(length);
  return factors;
}

// A long transform's tables take seconds, and are made while planning.
void make_tables(FunctionRef<void(StopWatch&)> work) {
  FoldingTime::spend([&](RunControl& control) {
    StopWatch::over(control, true, work);
    control.check();
  });
}

}  // namespace

bool has_small_factors(int64_t length) {
  const std::vector<int64_t> factors = odd_factors(length);
  return factors.empty() || factors.back() <= kLargestRadix;
}

Transform::Transform(int64_t length)
    : radices_(odd_factors(length)),
      reversed_(length),
      roots_(radices_.empty() ? length + 1 : 2 * length) {
  make_tables([&](StopWatch& watch) { fill_tables(watch); });
}

void Transform::fill_tables(StopWatch& watch) {
  for (int64_t index = 0; index < length(); ++index) {
    watch.spend(300);
    int64_t size = length();
    for (int64_t rest = index, stage = std::ssize(radices_) - 1; rest > 0; --stage) {
      const int64_t radix = stage >= 0 ? radices_[stage] : 2;
      size /= radix;
      reversed_[index] += static_cast<int32_t>(rest % radix * size);
      rest /= radix;
    }
  }
  for (int64_t index = 0; index < std::ssize(roots_); ++index) {
    watch.spend(100);
    const double turn = static_cast<double>(index) / static_cast<double>(length());
    roots_[index] = std::polar(1.0, -std::numbers::pi * turn);
  }
}

double Transform::cycles() const {
  return static_cast<double>(length() * (3 * floor_log2(length()) + 15));
}

void Transform::join(int64_t radix, int64_t size, Complex* bins) const {
  const int64_t step = 2 * length() / (radix * size);
  std::array<Complex, kLargestRadix> parts;
  for (Complex* group = bins; group < bins + length(); group += radix * size) {
    for (int64_t index = 0; index < size; ++index) {
      Complex total = parts[0] = group[index];
      for (int64_t part = 1; part < radix; ++part) {
        total += parts[part] = times(group[part * size + index], roots_[part * index * step]);
      }
      group[index] = total;
      // Opposite parts and opposite bins have conjugate roots, so each pair shares its products.
      for (int64_t bin = 1; 2 * bin < radix; ++bin) {
        Complex even = parts[0];
        Complex odd;
        for (int64_t part = 1, turn = bin; 2 * part < radix; ++part) {
          const Complex& root = roots_[turn * size * step];
          even += (parts[part] + parts[radix - part]) * root.real();
          odd += (parts[part] - parts[radix - part]) * root.imag();
          turn += turn + bin < radix ? bin : bin - radix;
        }
        const Complex turned(-odd.imag(), odd.real());
        group[bin * size + index] = even + turned;
        group[(radix - bin) * size + index] = even - turned;
      }
    }
  }
}

void transform_real(const Transform& half, const float* in, int64_t count, Complex* work,
                    Stored* bins, StopWatch& watch) {
  const auto sample = [=](int64_t index) { return index < count ? in[index] : 0.0F; };
  half.run([&](int64_t index) { return Complex(sample(2 * index), sample(2 * index + 1)); }, work,
           watch);
  for (int64_t bin = 0; bin <= half.length(); ++bin) {
    const Complex here = work[bin < half.length() ? bin : 0];
    const Complex mirror = std::conj(work[bin > 0 ? half.length() - bin : 0]);
    const Complex odd = times(here - mirror, half.root(bin));
    bins[bin] = Stored((here + mirror + Complex(odd.imag(), -odd.real())) * 0.5);
  }
  // These two are real, and a trace of rounding would turn a phase of pi into -pi.
  bins[0].imag(0);
  bins[half.length()].imag(0);
}

AnyTransform::AnyTransform(int64_t length)
    : inner_(has_small_factors(length)
                 ? length
                 : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length)))) {
  const int64_t size = inner_.length();
  if (size == length) return;
  chirp_.reserve(length);
  for (int64_t index = 0; index < length; ++index) {
    const auto turn = static_cast<double>(index * index % (2 * length));
    chirp_.push_back(std::polar(1.0, -std::numbers::pi * turn / static_cast<double>(length)));
  }
  filter_.resize(size);
  const auto tap = [&](int64_t index) {
    const int64_t distance = std::min(index, size - index);
    return distance < length ? std::conj(chirp_[distance]) / static_cast<double>(size) : Complex();
  };
  make_tables([&](StopWatch& watch) { inner_.run(tap, filter_.data(), watch); });
}

}  // namespace npu::cpu::fft
