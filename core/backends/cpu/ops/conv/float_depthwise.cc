#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"
#include "base/arithmetic.h"
#include "base/memory_budget.h"

namespace npu::cpu {
namespace {

// Bounds the time of one call of the microkernel, and so the wait for a cancel.
constexpr int64_t kMostSpanMacs = 1 << 20;

// The taps of a window that lie inside the image.
struct Inside {
  int64_t first = 0;
  int64_t count = 0;

  Inside(const ir::Sweep& sweep, int64_t position) {
    const int64_t start = sweep.source(position, 0);
    const auto taps_before = [&](int64_t cell) {
      return std::min(ceil_div(std::max<int64_t>(cell - start, 0), sweep.dilation), sweep.kernel);
    };
    count = taps_before(sweep.input) - taps_before(0);
    if (count > 0) first = taps_before(0);
  }
  bool operator==(const Inside&) const = default;
};

struct ColumnRun {
  int64_t column;
  int64_t pixels;
  Inside taps;
};

CountedVector<ColumnRun> cut_row(const Convolution& shape) {
  const int64_t most =
      kMostSpanMacs / (shape.rows.kernel * shape.columns.kernel * shape.output_channels);
  CountedVector<ColumnRun> runs;
  for (int64_t column = 0; column < shape.columns.output; ++column) {
    const Inside taps(shape.columns, column);
    if (runs.empty() || runs.back().taps != taps || runs.back().pixels >= most) {
      runs.push_back({column, 0, taps});
    }
    ++runs.back().pixels;
  }
  return runs;
}

}  // namespace

Step plan_float_depthwise(const ir::Operands& operands, const Target& target) {
  if (auto blocked = plan_depthwise_blocks(operands, target)) return *std::move(blocked);
  const Convolution shape(operands);
  const CountedVector<ColumnRun> runs = cut_row(shape);
  CountedVector<Inside> row_taps;
  row_taps.reserve(shape.rows.output);
  for (int64_t row = 0; row < shape.rows.output; ++row) row_taps.emplace_back(shape.rows, row);
  const int64_t channels = shape.output_channels;
  const int64_t multiplier = channels / shape.input_channels;
  const int64_t inputs = operands.in[0].elements();
  const ir::Activation activation = operands.attributes<ir::Linear>().activation;
  const DepthwiseSpan common{.channels = channels,
                             .pixel_stride = shape.columns.stride * channels,
                             .row_stride = shape.rows.dilation * shape.columns.input * channels,
                             .column_stride = shape.columns.dilation * channels,
                             .weight_row_stride = shape.columns.kernel * channels,
                             .min = activation.min,
                             .max = activation.max};
  const auto depthwise = target.fast->float_linear.depthwise;

  const auto compute = [=](const StepContext& context, const float* input, int64_t image,
                           int64_t row, const ColumnRun& run) {
    const int64_t line = image * shape.rows.output + row;
    const Inside& rows = row_taps[row];
    DepthwiseSpan span = common;
    span.rows = run.taps.count > 0 ? rows.count : 0;
    span.columns = run.taps.count;
    span.pixels = run.pixels;
    const int64_t cell = image * shape.input_pixels() +
                         shape.rows.source(row, rows.first) * shape.columns.input +
                         shape.columns.source(run.column, run.taps.first);
    span.input = span.rows > 0 ? input + cell * channels : input;
    span.weights =
        context.in<float>(1) + (rows.first * shape.columns.kernel + run.taps.first) * channels;
    span.bias = context.in<float>(2);
    span.output = context.out<float>() + (line * shape.columns.output + run.column) * channels;
    depthwise(span);
  };
  const int64_t across = std::ssize(runs);
  const int64_t items = shape.batch * shape.rows.output * across;
  const double cycles =
      60 + static_cast<double>(shape.macs()) / 6 / static_cast<double>(std::max<int64_t>(items, 1));
  return {.kernel = cat("depthwise_f32_", target.fast->isa),
          .macs = shape.macs(),
          .scratch_bytes = multiplier > 1 ? inputs * multiplier * 4 : 0,
          .run = [=](StepContext& context) {
            const float* input = context.in<float>(0);
            if (multiplier > 1) {
              context.parallel(inputs, 4.0 + multiplier, [&](int64_t begin, int64_t end, int) {
                repeat_each(input + begin, end - begin, multiplier,
                            context.scratch<float>() + begin * multiplier);
              });
              input = context.scratch<float>();
            }
            context.parallel(items, cycles, [&](int64_t begin, int64_t end, int) {
              // Counted rather than divided out: on a small image the divisions took half the time.
              int64_t at = begin % across;
              int64_t row = begin / across % shape.rows.output;
              int64_t image = begin / across / shape.rows.output;
              for (int64_t item = begin; item < end; ++item) {
                compute(context, input, image, row, runs[at]);
                if (++at < across) continue;
                at = 0;
                if (++row < shape.rows.output) continue;
                row = 0;
                ++image;
              }
            });
          }};
}

}  // namespace npu::cpu
