#include "ir/ops/pool.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "backends/cpu/ops/elementwise/real_functions.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using ir::Type;

enum class Kind { kAverage, kMax, kL2 };

// The part of a window that lies inside the image, along one axis. It is never empty.
struct Extent {
  int64_t first;
  int64_t count;
};

Extent extent_at(const ir::Sweep& sweep, int64_t position) {
  const int64_t first = std::max<int64_t>(sweep.source(position, 0), 0);
  return {first, std::min(sweep.source(position, sweep.kernel), sweep.input) - first};
}

struct Geometry {
  explicit Geometry(const ir::Operands& operands) {
    const auto& pool = operands.attributes<ir::Pool>();
    const ir::Shape& input = operands.in[0].shape;
    rows = ir::sweep(pool.window.rows, input[1], pool.rows);
    columns = ir::sweep(pool.window.columns, input[2], pool.columns);
    channels = input[3];
    counts_padding = pool.counts_padding;
    pixels = operands.out[0].shape.elements(0, 3);
  }

  int64_t most_cells() const {
    return std::min(rows.kernel, rows.input) * std::min(columns.kernel, columns.input);
  }

  // What an average divides by.
  int64_t counted_cells(const Windows& windows) const {
    return counts_padding ? rows.kernel * columns.kernel : windows.rows * windows.columns;
  }

  // The window of an output pixel, and up to `most` in all that are like it along the row.
  // `start` becomes its offset in the input.
  Windows windows_at(int64_t pixel, int64_t most, int64_t& start) const {
    const int64_t row = pixel / columns.output;
    const int64_t column = pixel % columns.output;
    const Extent down = extent_at(rows, row % rows.output);
    const Extent across = extent_at(columns, column);
    const int64_t image_row = row / rows.output * rows.input + down.first;
    start = (image_row * columns.input + across.first) * channels;
    const int64_t room = columns.input - across.first - columns.kernel;
    return {.count = across.count == columns.kernel ? std::min(most, room / columns.stride + 1) : 1,
            .step = columns.stride * channels,
            .rows = down.count,
            .columns = across.count,
            .row_stride = columns.input * channels,
            .cell_stride = channels,
            .channels = channels};
  }

  ir::Sweep rows{};
  ir::Sweep columns{};
  int64_t channels = 0;
  // Of the output, over the whole batch.
  int64_t pixels = 0;
  bool counts_padding = false;
};

int64_t divide_ties_away(int64_t sum, int64_t count) {
  return (sum + (sum < 0 ? -count : count) / 2) / count;
}

template <class T>
auto pool_window(Kind kind, const Windows& window, int64_t counted_cells, const T* in) {
  using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  Total sum = 0;
  Total largest =
      std::is_integral_v<T> ? Total{INT32_MIN} : -std::numeric_limits<Total>::infinity();
  for (int64_t row = 0; row < window.rows; ++row) {
    for (int64_t column = 0; column < window.columns; ++column) {
      const auto value = Total{in[row * window.row_stride + column * window.cell_stride]};
      sum += kind == Kind::kL2 ? value * value : value;
      largest = maximum(largest, value);
    }
  }
  if (kind == Kind::kMax) return largest;
  const auto cells = static_cast<Total>(counted_cells);
  if constexpr (std::is_integral_v<T>) {
    return divide_ties_away(sum, cells);
  } else {
    return kind == Kind::kL2 ? std::sqrt(sum / cells) : sum / cells;
  }
}

template <class T>
Step plan_reference(Kind kind, const ir::Operands& operands) {
  const Geometry geometry(operands);
  const ir::Activation activation = operands.attributes<ir::Pool>().activation;
  ir::IntegerRange range{};
  if constexpr (std::is_integral_v<T>) range = activation.range_in(operands.out[0]);
  return {.run = [=](StepContext& context) {
    const auto cycles = static_cast<double>(3 * geometry.most_cells() + 60);
    context.parallel(
        geometry.pixels * geometry.channels, cycles, [&](int64_t at, int64_t end, int) {
          for (; at < end; ++at) {
            int64_t start = 0;
            const Windows window = geometry.windows_at(at / geometry.channels, 1, start);
            const auto value = pool_window(kind, window, geometry.counted_cells(window),
                                           context.in<T>(0) + start + at % window.channels);
            if constexpr (std::is_integral_v<T>) {
              context.out<T>()[at] = static_cast<T>(std::clamp(value, range.min, range.max));
            } else {
              context.out<T>()[at] = activation.apply(static_cast<float>(value));
            }
          }
        });
  }};
}

Step plan_windows(const Geometry& geometry, PoolMicrokernels::Pool pool, const PoolBounds& bounds,
                  int64_t width) {
  return {.run = [=](StepContext& context) {
    const int64_t blocks = ceil_div(geometry.channels, kChannelBlock);
    const int64_t bytes = std::min(geometry.channels, kChannelBlock) * width;
    const auto cycles = static_cast<double>((geometry.most_cells() + 2) * ceil_div(bytes, 16));
    context.parallel(blocks * geometry.pixels, cycles, [&](int64_t item, int64_t end, int) {
      while (item < end) {
        const int64_t channel = item / geometry.pixels * kChannelBlock;
        const int64_t pixel = item % geometry.pixels;
        int64_t start = 0;
        Windows windows = geometry.windows_at(pixel, end - item, start);
        windows.channels = std::min(kChannelBlock, geometry.channels - channel);
        PoolBounds scaled = bounds;
        scaled.scale = 1 / static_cast<double>(geometry.counted_cells(windows));
        pool(windows, scaled, context.in(0) + (start + channel) * width,
             context.out() + (pixel * geometry.channels + channel) * width);
        item += windows.count;
      }
    });
  }};
}

// A step without a body, where only the reference kernel will do.
Step plan_fast(Kind kind, const ir::Operands& operands, const Microkernels& fast) {
  const ir::Value& output = operands.out[0];
  if (kind == Kind::kL2 || output.type == Type::kS16 || output.elements() == 0) return {};
  const Geometry geometry(operands);
  const ir::Activation& activation = operands.attributes<ir::Pool>().activation;
  const bool is_float = output.type == Type::kF32;
  const PoolBounds bounds = pool_bounds(activation, output);
  const int64_t width = ir::byte_width(output.type);
  if (kind == Kind::kMax) {
    return plan_windows(geometry, is_float ? fast.pool.max_f32 : fast.pool.max_8, bounds, width);
  }

  const Lines image = Lines::of(operands.in[0].shape, 1, 3);
  const bool is_global = geometry.pixels == image.outer &&
                         extent_at(geometry.rows, 0).count == geometry.rows.input &&
                         extent_at(geometry.columns, 0).count == geometry.columns.input;
  if (is_float) {
    return is_global && !geometry.counts_padding && activation == ir::kNoActivation
               ? plan_float_sums(image, 1 / static_cast<double>(image.length), fast)
               : plan_windows(geometry, fast.pool.sum_f32, bounds, width);
  }
  if (geometry.most_cells() <= kMostAveragedCells) {
    return plan_windows(geometry, fast.pool.average_8, bounds, width);
  }
  if (!is_global) return {};
  const auto finish = [image, range = activation.range_in(output)](int64_t* sums, int64_t count) {
    for (int64_t& sum : std::span(sums, count)) {
      sum = std::clamp(divide_ties_away(sum, image.length), range.min, range.max);
    }
  };
  return plan_byte_sums(image, output.type, finish, fast);
}

template <Kind kKind>
Step plan_pool(const ir::Operands& operands, const Target& target) {
  if (target.fast != nullptr) {
    Step step = plan_fast(kKind, operands, *target.fast);
    if (step.run) return named(std::move(step), operands, target.fast);
  }
  return named(
      ir::dispatch<float, uint8_t, int8_t, int16_t>(
          operands.in[0].type, [&]<class T>() { return plan_reference<T>(kKind, operands); }),
      operands);
}

}  // namespace

KernelRows pool_kernels() {
  return {
      {&ir::kAveragePool, plain<plan_pool<Kind::kAverage>>},
      {&ir::kMaxPool, plain<plan_pool<Kind::kMax>>},
      {&ir::kL2Pool, plain<plan_pool<Kind::kL2>>},
  };
}

}  // namespace npu::cpu
