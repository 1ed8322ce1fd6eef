// The work is in double, since audio models take the logarithm of bins far below the loudest.

#include "ir/ops/fourier.h"

#include <algorithm>
#include <array>
#include <bit>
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

// The complex transform of one length, by decimation in time. No prime factor of the length is
// above kLargestRadix.
class Transform {
 public:
  explicit Transform(int64_t length)
      : radices_(odd_factors(length)),
        reversed_(length),
        roots_(radices_.empty() ? length + 1 : 2 * length) {
    for (int64_t index = 0; index < length; ++index) {
      int64_t size = length;
      for (int64_t rest = index, stage = std::ssize(radices_) - 1; rest > 0; --stage) {
        const int64_t radix = stage >= 0 ? radices_[stage] : 2;
        size /= radix;
        reversed_[index] += static_cast<int32_t>(rest % radix * size);
        rest /= radix;
      }
    }
    for (int64_t index = 0; index < std::ssize(roots_); ++index) {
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
    int64_t half = 1;
    for (int64_t step = length(); step % 2 == 0; half *= 2, step /= 2) {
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
      join(radix, half, bins);
      half *= radix;
    }
  }

 private:
  // Makes one transform of every `radix` neighbouring ones of `size` bins.
  void join(int64_t radix, int64_t size, Complex* bins) const {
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

  std::vector<int64_t> radices_;
  std::vector<int32_t> reversed_;
  std::vector<Complex> roots_;
};

// Transforms twice `half.length()` real samples, of which `count` are given and the rest are zero.
// The even ones go in as real parts and the odd ones as imaginary parts, and symmetry parts them.
void transform_real(const Transform& half, const float* in, int64_t count, Complex* work,
                    Stored* bins) {
  const auto sample = [=](int64_t index) { return index < count ? in[index] : 0.0F; };
  half.run([&](int64_t index) { return Complex(sample(2 * index), sample(2 * index + 1)); }, work);
  for (int64_t bin = 0; bin <= half.length(); ++bin) {
    const Complex here = work[bin < half.length() ? bin : 0];
    const Complex mirror = std::conj(work[bin > 0 ? half.length() - bin : 0]);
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

bool has_small_factors(int64_t length) {
  const std::vector<int64_t> factors = odd_factors(length);
  return factors.empty() || factors.back() <= kLargestRadix;
}

// The transform of any length. One with a large prime factor is a convolution with a chirp, which
// two transforms of a power of 2 carry out (Bluestein's method).
class AnyTransform {
 public:
  explicit AnyTransform(int64_t length)
      : inner_(has_small_factors(length)
                   ? length
                   : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length)))) {
    const int64_t size = inner_.length();
    if (size == length) return;
    for (int64_t index = 0; index < length; ++index) {
      const auto turn = static_cast<double>(index * index % (2 * length));
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * turn / static_cast<double>(length)));
    }
    filter_.resize(size);
    const auto tap = [&](int64_t index) {
      const int64_t distance = std::min(index, size - index);
      return distance < length ? std::conj(chirp_[distance]) / static_cast<double>(size)
                               : Complex();
    };
    inner_.run(tap, filter_.data());
  }

  int64_t work_elements() const { return inner_.length() + std::ssize(filter_); }
  double cycles() const { return inner_.cycles() * (chirp_.empty() ? 1 : 2); }

  // The bins open the work memory.
  template <class Sample>
  void run(const Sample& sample, Complex* work) const {
    if (chirp_.empty()) return inner_.run(sample, work);
    const int64_t length = std::ssize(chirp_);
    Complex* spectrum = work + inner_.length();
    inner_.run([&](int64_t at) { return at < length ? times(sample(at), chirp_[at]) : Complex(); },
               spectrum);
    inner_.run([&](int64_t at) { return std::conj(times(spectrum[at], filter_[at])); }, work);
    for (int64_t at = 0; at < length; ++at) work[at] = times(std::conj(work[at]), chirp_[at]);
  }

 private:
  Transform inner_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

// A step that calls body(samples, work, results) on each signal.
template <class Body>
Step plan_signals(const ir::Operands& operands, int64_t work_elements, double cycles, Body body) {
  const int rank = operands.in[0].shape.rank();
  const Lines in = Lines::of(operands.in[0].shape, rank - 2, rank);
  const Lines out = Lines::of(operands.out[0].shape, rank - 2, rank);
  return named({.lane_scratch_bytes = work_elements * int64_t{sizeof(Complex)},
                .run =
                    [=, body = std::move(body)](Frame& frame) {
                      frame.parallel(in.outer, cycles, [&](int64_t signal, int64_t end, int lane) {
                        for (; signal < end; ++signal) {
                          body(frame.in<float>(0) + signal * in.length,
                               frame.lane_scratch<Complex>(lane),
                               frame.out<float>() + signal * out.length);
                        }
                      });
                    }},
               operands);
}

Step plan_fourier(const ir::Operands& operands, const Target& /*target*/) {
  const auto options = operands.attributes<ir::Fourier>();
  const int64_t length = ir::fourier_length(operands);
  const int64_t given = operands.in[0].shape[-2];
  const bool is_complex = operands.in[0].shape[-1] == 2;
  if (options.one_sided && !options.inverse && length % 2 == 0 && has_small_factors(length)) {
    const Transform half(length / 2);
    return plan_signals(operands, half.length(), half.cycles(),
                        [=](const float* in, Complex* work, float* out) {
                          transform_real(half, in, given, work, reinterpret_cast<Stored*>(out));
                        });
  }

  // An inverse is the conjugate of the transform of the conjugates.
  const double sign = options.inverse ? -1 : 1;
  const double scale = options.inverse ? 1 / static_cast<double>(length) : 1;
  const bool gives_reals = options.one_sided && options.inverse;
  const int64_t results = operands.out[0].shape[-2];
  const AnyTransform transform(length);
  const auto body = [=](const float* in, Complex* work, float* out) {
    const auto sample = [&](int64_t index) {
      const bool is_mirrored = gives_reals && 2 * index > length;
      if (is_mirrored) index = length - index;
      if (index >= given) return Complex();
      return is_complex ? Complex(in[2 * index], in[2 * index + 1] * (is_mirrored ? -sign : sign))
                        : Complex(in[index]);
    };
    transform.run(sample, work);
    for (const Complex& result : std::span(work, results)) {
      *out++ = static_cast<float>(result.real() * scale);
      if (!gives_reals) *out++ = static_cast<float>(result.imag() * scale * sign);
    }
  };
  return plan_signals(operands, transform.work_elements(), transform.cycles(), body);
}

}  // namespace

KernelRows fourier_kernels() {
  return {{&ir::kRealFourier, plain<plan_real_fourier>}, {&ir::kFourier, plain<plan_fourier>}};
}

}  // namespace npu::cpu
