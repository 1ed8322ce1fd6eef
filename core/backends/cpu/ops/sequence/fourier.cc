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

// Transforms each column of the spectra of an image's rows, in place.
void transform_columns(StepContext& context, const fft::Transform& down, const Lines& columns) {
  parallel_watched(context, columns.count(), down.cycles(),
                   [&](int64_t column, int thread_index, StopWatch& watch) {
                     auto* work = context.thread_scratch<Complex>(thread_index);
                     Stored* bins = context.out<Stored>() + columns.start(column);
                     down.run([&](int64_t row) { return Complex(bins[row * columns.inner]); }, work,
                              watch);
                     for (int64_t row = 0; row < columns.length; ++row)
                       bins[row * columns.inner] = Stored(work[row]);
                   });
}

// The step calls body(samples, work, results, watch) on each row, and then transforms the columns.
// A signal is an image with one row.
template <class Body>
Step plan_signals(const ir::Operands& operands, int64_t work_elements, double cycles, Body body) {
  const bool of_images = operands.attributes<ir::Fourier>().of_images;
  const auto rows_of = [&](const ir::Value& value) {
    const int axis = value.shape.rank() - 2;
    return Lines::of(value.shape, axis, of_images ? axis + 1 : axis);
  };
  const Lines in = rows_of(operands.in[0]);
  const Lines out = rows_of(operands.out[0]);
  const int64_t row_floats = out.inner * (of_images ? 2 : 1);
  const auto down = out.length > 1 ? std::make_shared<const fft::Transform>(out.length) : nullptr;
  const auto run = [=, body = std::move(body)](StepContext& context) {
    parallel_watched(context, out.outer * out.length, cycles,
                     [&](int64_t item, int thread_index, StopWatch& watch) {
                       const int64_t row = item % out.length;
                       float* results = context.out<float>() + item * row_floats;
                       if (row >= in.length) {
                         std::fill_n(results, row_floats, 0.0F);
                         return;
                       }
                       body(context.in<float>(0) + (item / out.length * in.length + row) * in.inner,
                            context.thread_scratch<Complex>(thread_index), results, watch);
                     });
    if (down) transform_columns(context, *down, out);
  };
  return named(
      {.thread_scratch_bytes = std::max(work_elements, out.length) * int64_t{sizeof(Complex)},
       .run = run},
      operands);
}

Step plan_fourier(const ir::Operands& operands, const Target& /*target*/) {
  const auto options = operands.attributes<ir::Fourier>();
  const int64_t length = ir::fourier_length(operands);
  const int axis = options.of_images ? -1 : -2;
  const int64_t given = operands.in[0].shape[axis];
  const bool is_complex = !options.of_images && operands.in[0].shape[-1] == 2;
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
  const int64_t results = operands.out[0].shape[axis];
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

KernelRows fourier_kernels() { return {{&ir::kFourier, plain<plan_fourier>}}; }

}  // namespace npu::cpu
