#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/engine/row_step.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"
#include "base/arithmetic.h"
#include "base/memory_budget.h"

namespace npu::cpu {
namespace {

// This bounds the time of one call of the microkernel, and so the wait for a cancel.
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

// A band is one row, and its parts are runs of pixels whose windows have the same taps inside the
// image. The input has as many channels as the output.
class FloatDepthwiseRows final : public RowStep {
 public:
  FloatDepthwiseRows(const Convolution& shape, ir::Activation activation, const Microkernels& fast)
      : RowStep(shape.dense_views(4 * shape.output_channels, 4 * shape.output_channels),
                shape.rows),
        shape_(shape),
        activation_(activation),
        fast_(fast),
        runs_(cut_row(shape)) {
    row_taps_.reserve(shape.rows.output);
    for (int64_t row = 0; row < shape.rows.output; ++row) row_taps_.emplace_back(shape.rows, row);
    const int64_t items = std::max<int64_t>(shape.batch * shape.rows.output * std::ssize(runs_), 1);
    grid_ = {.images = shape.batch,
             .rows = shape.rows.output,
             .parts = std::ssize(runs_),
             .cycles = 60 + static_cast<double>(shape.macs()) / 6 / static_cast<double>(items)};
  }

 private:
  bool adapt(const Views& layout) override {
    return layout.out.pixel_stride == 4 * shape_.output_channels;
  }

  void compute(const Views& views, const Band& band, std::byte* /*scratch*/) const override {
    const View& input = views.in[0];
    const int64_t channels = shape_.output_channels;
    const Inside& rows = row_taps_[band.first];
    const int64_t top = shape_.rows.source(band.first, rows.first);
    DepthwiseSpan span{.bias = views.in[2].at<float>(0, 0),
                       .channels = channels,
                       .pixel_stride = shape_.columns.stride * (input.pixel_stride / 4),
                       .row_stride = shape_.rows.dilation * (input.row_stride / 4),
                       .column_stride = shape_.columns.dilation * (input.pixel_stride / 4),
                       .weight_row_stride = shape_.columns.kernel * channels,
                       .min = activation_.min,
                       .max = activation_.max};
    const float* weights = views.in[1].at<float>(0, 0) + rows.first * span.weight_row_stride;
    for (int64_t part = band.first_part; part < band.end_part; ++part) {
      const ColumnRun& run = runs_[part];
      span.rows = run.taps.count > 0 ? rows.count : 0;
      span.columns = run.taps.count;
      span.pixels = run.pixels;
      // A window that lies wholly in the padding reads nothing.
      span.input =
          span.rows > 0
              ? input.at<float>(band.image, top, shape_.columns.source(run.column, run.taps.first))
              : weights;
      span.weights = weights + run.taps.first * channels;
      span.output = views.out.at<float>(band.image, band.first, run.column);
      fast_.float_linear.depthwise(span);
    }
  }

  const Convolution shape_;
  const ir::Activation activation_;
  const Microkernels& fast_;
  const CountedVector<ColumnRun> runs_;
  CountedVector<Inside> row_taps_;
};

}  // namespace

Step plan_float_depthwise(const ir::Operands& operands, const Target& target) {
  if (auto blocked = plan_depthwise_blocks(operands, target)) return *std::move(blocked);
  const Convolution shape(operands);
  const ir::Activation activation = operands.attributes<ir::Linear>().activation;
  Step step = whole_step(std::make_shared<FloatDepthwiseRows>(shape, activation, *target.fast),
                         cat("depthwise_f32_", target.fast->isa), shape.macs());
  const int64_t multiplier = shape.output_channels / shape.input_channels;
  if (multiplier <= 1) return step;

  // A depth multiplier is applied to the whole input first, so the step offers no rows.
  const int64_t inputs = operands.in[0].elements();
  step.scratch_bytes = inputs * multiplier * 4;
  step.run = [=, rows = std::move(step.rows)](StepContext& context) {
    context.parallel(inputs, 4.0 + multiplier, [&](int64_t begin, int64_t end, int) {
      repeat_each(context.in<float>(0) + begin, end - begin, multiplier,
                  context.scratch<float>() + begin * multiplier);
    });
    Views views = rows->views_in(context);
    views.in[0].data = context.scratch();
    rows->run(context, views);
  };
  return step;
}

}  // namespace npu::cpu
