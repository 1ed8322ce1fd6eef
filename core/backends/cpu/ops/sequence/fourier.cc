#include "ir/ops/fourier.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "backends/cpu/ops/sequence/fft.h"

namespace npu::cpu {
namespace {

using fft::Complex;
using fft::Stored;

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

  void operator()(StepContext& context) const {
    parallel_watched(context, images_ * down_.length(), across_.cycles(),
                     [&](int64_t row, int thread_index, StopWatch& watch) {
                       transform_row(context, row, context.thread_scratch<Complex>(thread_index),
                                     watch);
                     });
    if (down_.length() == 1) return;
    const Lines columns{images_, down_.length(), bins_};
    parallel_watched(context, columns.count(), down_.cycles(),
                     [&](int64_t column, int thread_index, StopWatch& watch) {
                       auto* work = context.thread_scratch<Complex>(thread_index);
                       Stored* bins = context.out<Stored>() + columns.start(column);
                       down_.run([&](int64_t row) { return Complex(bins[row * bins_]); }, work,
                                 watch);
                       for (int64_t row = 0; row < columns.length; ++row)
                         bins[row * bins_] = Stored(work[row]);
                     });
  }

 private:
  void transform_row(const StepContext& context, int64_t output_row, Complex* work,
                     StopWatch& watch) const {
    Stored* bins = context.out<Stored>() + output_row * bins_;
    const int64_t row = output_row % down_.length();
    if (row >= input_[-2] || input_[-1] == 0) {
      std::fill_n(bins, bins_, Stored());
      return;
    }
    const float* in =
        context.in<float>(0) + (output_row / down_.length() * input_[-2] + row) * input_[-1];
    if (bins_ == 1) {
      *bins = *in;
    } else {
      fft::transform_real(across_, in, input_[-1], work, bins, watch);
    }
  }

  ir::Shape input_;
  int64_t images_;
  int64_t bins_;
  fft::Transform across_;
  fft::Transform down_;
};

Step plan_real_fourier(const ir::Operands& operands, const Target& /*target*/) {
  RealFourier fourier(operands);
  const int64_t work_bytes = fourier.work_bytes();
  return named({.thread_scratch_bytes = work_bytes, .run = std::move(fourier)}, operands);
}

// A step that calls body(samples, work, results, watch) on each signal.
template <class Body>
Step plan_signals(const ir::Operands& operands, int64_t work_elements, double cycles, Body body) {
  const int rank = operands.in[0].shape.rank();
  const Lines in = Lines::of(operands.in[0].shape, rank - 2, rank);
  const Lines out = Lines::of(operands.out[0].shape, rank - 2, rank);
  return named({.thread_scratch_bytes = work_elements * int64_t{sizeof(Complex)},
                .run =
                    [=, body = std::move(body)](StepContext& context) {
                      parallel_watched(context, in.outer, cycles,
                                       [&](int64_t signal, int thread_index, StopWatch& watch) {
                                         body(context.in<float>(0) + signal * in.length,
                                              context.thread_scratch<Complex>(thread_index),
                                              context.out<float>() + signal * out.length, watch);
                                       });
                    }},
               operands);
}

Step plan_fourier(const ir::Operands& operands, const Target& /*target*/) {
  const auto options = operands.attributes<ir::Fourier>();
  const int64_t length = ir::fourier_length(operands);
  const int64_t given = operands.in[0].shape[-2];
  const bool is_complex = operands.in[0].shape[-1] == 2;
  if (options.one_sided && !options.inverse && length % 2 == 0 && fft::has_small_factors(length)) {
    const auto half = std::make_shared<const fft::Transform>(length / 2);
    return plan_signals(operands, half->length(), half->cycles(),
                        [=](const float* in, Complex* work, float* out, StopWatch& watch) {
                          fft::transform_real(*half, in, given, work,
                                              reinterpret_cast<Stored*>(out), watch);
                        });
  }

  // An inverse is the conjugate of the transform of the conjugates.
  const double sign = options.inverse ? -1 : 1;
  const double scale = options.inverse ? 1 / static_cast<double>(length) : 1;
  const bool gives_reals = options.one_sided && options.inverse;
  const int64_t results = operands.out[0].shape[-2];
  // Shared, since each copy of the tables would count against the memory limit.
  const auto transform = std::make_shared<const fft::AnyTransform>(length);
  const auto body = [=](const float* in, Complex* work, float* out, StopWatch& watch) {
    const auto sample = [&](int64_t index) {
      const bool is_mirrored = gives_reals && 2 * index > length;
      if (is_mirrored) index = length - index;
      if (index >= given) return Complex();
      return is_complex ? Complex(in[2 * index], in[2 * index + 1] * (is_mirrored ? -sign : sign))
                        : Complex(in[index]);
    };
    transform->run(sample, work, watch);
    if (!is_complex) {
      // As in fft::transform_real. With the sign below, these come out as +0.
      work[0].imag(0 * sign);
      if (length % 2 == 0) work[length / 2].imag(0 * sign);
    }
    for (const Complex& result : std::span(work, results)) {
      *out++ = static_cast<float>(result.real() * scale);
      if (!gives_reals) *out++ = static_cast<float>(result.imag() * scale * sign);
    }
  };
  return plan_signals(operands, transform->work_elements(), transform->cycles(), body);
}

}  // namespace

KernelRows fourier_kernels() {
  return {{&ir::kRealFourier, plain<plan_real_fourier>}, {&ir::kFourier, plain<plan_fourier>}};
}

}  // namespace npu::cpu
