#include "ir/ops/pool.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/engine/row_step.h"
#include "backends/cpu/ops/image/pool_reference.h"
#include "backends/cpu/ops/movement/strided_copy.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using ir::PoolFunction;
using ir::Type;

// The part of a window that lies inside the image, along one axis. It is never empty.
struct Extent {
  int64_t first;
  int64_t count;
};

Extent extent_at(const ir::Sweep& sweep, int64_t position) {
  const int64_t first = std::max<int64_t>(sweep.source(position, 0), 0);
  return {first, std::min(sweep.source(position, sweep.kernel), sweep.input) - first};
}

// A pool over one axis of space is one over an image with a single row.
struct Geometry {
  Geometry(const ir::Pool& pool, const ir::Shape& input) {
    rows = pool.axes.size() == 2 ? pool.axes[0].sweep_over(input[1]) : ir::sweep({}, 1, 1);
    columns = pool.axes.back().sweep_over(input[-2]);
    images = input[0];
    channels = input[-1];
    counts_padding = pool.function == PoolFunction::kAverageWithPadding;
    is_max = pool.function == PoolFunction::kMax;
    pixels = images * rows.output * columns.output;
  }

  int64_t most_cells() const {
    return std::min(rows.kernel, rows.input) * std::min(columns.kernel, columns.input);
  }

  // Two passes pay where neighbouring windows share most of their columns, and where they spare a
  // single channel its borders; see PoolRows::margin().
  bool is_separable() const {
    if (is_max && channels == 1 && columns.stride == 1 && columns.pad_before > 0) return true;
    return rows.kernel > 3 && columns.kernel > 3 * columns.stride && columns.output > 1;
  }

  ir::Sweep rows{};
  ir::Sweep columns{};
  int64_t images = 0;
  int64_t channels = 0;
  // The output has so many pixels, over the whole batch.
  int64_t pixels = 0;
  bool counts_padding = false;
  bool is_max = false;
};

// A band is one row, and a part is one block of the channels of one pixel.
class PoolRows final : public RowStep {
 public:
  // A separable pool is taken down the columns, into scratch memory, and then along that row.
  PoolRows(const Geometry& geometry, PoolMicrokernels::Pool pool, const PoolBounds& bounds,
           int64_t width, bool is_separable)
      : RowStep(
            {{View::dense(geometry.rows.input, geometry.columns.input, geometry.channels * width)},
             View::dense(geometry.rows.output, geometry.columns.output, geometry.channels * width)},
            geometry.rows),
        geometry_(geometry),
        pool_(pool),
        bounds_(bounds),
        width_(width),
        is_separable_(is_separable) {
    const int64_t bytes = std::min(geometry.channels, kChannelBlock) * width;
    grid_ = {.images = geometry.images,
             .rows = geometry.rows.output,
             .parts = ceil_div(geometry.channels, kChannelBlock) * geometry.columns.output,
             .cycles = static_cast<double>((geometry.most_cells() + 2) * ceil_div(bytes, 16))};
    adapt(layout());
  }

 private:
  bool adapt(const Views& layout) override {
    // The microkernel has one stride for the pixels of both.
    if (layout.in[0].pixel_stride != layout.out.pixel_stride) return false;
    const int64_t cell_stride = layout.in[0].pixel_stride / width_;
    common_ = {.step = geometry_.columns.stride * cell_stride,
               .row_stride = layout.in[0].row_stride / width_,
               .cell_stride = cell_stride};
    scratch_bytes_ =
        is_separable_ ? (geometry_.columns.input + 2 * margin()) * layout.in[0].pixel_stride : 0;
    return true;
  }

  // A maximum is the same if the edges are repeated, and then all the windows of a row are whole.
  // That spares a call for each at the border, which pays if its few channels take less than that.
  int64_t margin() const {
    const bool pays = geometry_.is_max && geometry_.channels * width_ < 32 &&
                      geometry_.columns.kernel <= geometry_.columns.input;
    return is_separable_ && pays ? geometry_.columns.kernel : 0;
  }

  void compute(const Views& views, const Band& band, std::byte* scratch) const override {
    const int64_t columns = geometry_.columns.output;
    for (int64_t part = band.first_part, block = part < columns ? 0 : part / columns;
         part < band.end_part; part = ++block * columns) {
      pool_block(views, band, block * kChannelBlock, part - block * columns,
                 std::min(band.end_part - block * columns, columns), scratch);
    }
  }

  // Computes pixels [first, end) of a row, for the block of channels that starts at `channel`.
  void pool_block(const Views& views, const Band& band, int64_t channel, int64_t first, int64_t end,
                  std::byte* scratch) const {
    const ir::Sweep& columns = geometry_.columns;
    const Extent down = extent_at(geometry_.rows, band.first);
    const int64_t pixel_stride = views.out.pixel_stride;
    const std::byte* input = views.in[0].at(band.image, down.first) + channel * width_;
    std::byte* output = views.out.at(band.image, band.first) + channel * width_;
    Windows windows = common_;
    windows.rows = down.count;
    windows.channels = std::min(kChannelBlock, geometry_.channels - channel);
    if (is_separable_) {
      scratch += margin() * pixel_stride;
      const int64_t left = extent_at(columns, first).first;
      const Extent last = extent_at(columns, end - 1);
      Windows verticals = windows;
      verticals.count = last.first + last.count - left;
      verticals.step = windows.cell_stride;
      PoolBounds unbounded = bounds_;
      unbounded.scale =
          1 / static_cast<double>(geometry_.counts_padding ? geometry_.rows.kernel : down.count);
      unbounded.min = ir::kNoActivation.min;
      unbounded.max = ir::kNoActivation.max;
      pool_windows(verticals, unbounded, input + left * pixel_stride,
                   scratch + left * pixel_stride);
      input = scratch;
      windows.rows = 1;
    }
    if (margin() > 0) {
      const auto repeat = [&](int64_t edge, int64_t from, int64_t to) {
        for (; from < to; ++from)
          copy_row(scratch + from * pixel_stride, scratch + edge * pixel_stride,
                   windows.channels * width_);
      };
      repeat(0, columns.source(first, 0), 0);
      repeat(columns.input - 1, columns.input, columns.source(end - 1, columns.kernel));
      windows.count = end - first;
      windows.columns = columns.kernel;
      return pool_windows(windows, bounds_, input + columns.source(first, 0) * pixel_stride,
                          output + first * pixel_stride);
    }
    const int64_t counted_rows =
        is_separable_ || !geometry_.counts_padding ? windows.rows : geometry_.rows.kernel;
    PoolBounds scaled = bounds_;
    for (int64_t column = first; column < end; column += windows.count) {
      const Extent across = extent_at(columns, column);
      // One call takes all the neighbouring windows that lie wholly inside the row.
      const int64_t room = columns.input - across.first - columns.kernel;
      windows.count =
          across.count == columns.kernel ? std::min(end - column, room / columns.stride + 1) : 1;
      windows.columns = across.count;
      scaled.scale =
          1 / static_cast<double>(counted_rows *
                                  (geometry_.counts_padding ? columns.kernel : across.count));
      pool_windows(windows, scaled, input + across.first * pixel_stride,
                   output + column * pixel_stride);
    }
  }

  // Windows that are one dense pixel apart are one window of all their channels, which fills the
  // vectors however few a pixel has.
  void pool_windows(Windows windows, const PoolBounds& bounds, const std::byte* input,
                    std::byte* output) const {
    if (windows.step == windows.channels && windows.cell_stride == windows.channels) {
      windows.channels *= std::exchange(windows.count, 1);
    }
    pool_(windows, bounds, input, output);
  }

  const Geometry geometry_;
  const PoolMicrokernels::Pool pool_;
  const PoolBounds bounds_;
  const int64_t width_;
  const bool is_separable_;
  Windows common_;
};

Step plan_windows(const Geometry& geometry, PoolMicrokernels::Pool pool, const PoolBounds& bounds,
                  int64_t width, bool is_separable = false) {
  return whole_step(std::make_shared<PoolRows>(geometry, pool, bounds, width, is_separable));
}

bool has_microkernel(const ir::Pool& pool, const ir::Value& output) {
  const bool skips_overhang =
      pool.function == PoolFunction::kAverageWithPadding &&
      std::ranges::any_of(pool.axes, [](const ir::Pool::Axis& axis) { return axis.overhang != 0; });
  return pool.function <= PoolFunction::kAverageWithPadding && !skips_overhang &&
         !pool.axes.empty() && pool.axes.size() <= 3 && pool.has_solid_windows() &&
         output.type != Type::kS16 && output.elements() != 0;
}

// A volume is pooled plane by plane, into scratch memory, and then through its depth.
Step plan_volume(const ir::Operands& operands, const Microkernels& fast) {
  const ir::Value& output = operands.out[0];
  const ir::Shape& input = operands.in[0].shape;
  ir::Pool flat = operands.attributes<ir::Pool>();
  const bool is_max = flat.function == PoolFunction::kMax;
  const bool is_float = output.type == Type::kF32;
  // An average of integers must be rounded only once.
  if (!is_max && !is_float) return {};
  const auto pool = !is_max ? fast.pool.sum_f32 : is_float ? fast.pool.max_f32 : fast.pool.max_8;
  const int64_t width = ir::byte_width(output.type);
  ir::Pool deep = flat;
  deep.axes.resize(1);
  flat.axes.erase(flat.axes.begin());
  const int64_t plane = output.shape.elements(2, 5);
  const auto planes = std::make_shared<PoolRows>(
      Geometry(flat, {input[0] * input[1], input[2], input[3], input[4]}), pool,
      pool_bounds(ir::kNoActivation, output), width, false);
  const auto depths =
      std::make_shared<PoolRows>(Geometry(deep, {input[0], input[1], plane}), pool,
                                 pool_bounds(deep.activation, output), width, false);
  return {.scratch_bytes = input[0] * input[1] * plane * width, .run = [=](StepContext& context) {
            Views first = planes->views_in(context);
            Views second = depths->views_in(context);
            first.out.data = second.in[0].data = context.scratch();
            planes->run(context, first);
            depths->run(context, second);
          }};
}

// The step has no body where only the reference kernel will do.
Step plan_fast(const ir::Operands& operands, const Microkernels& fast) {
  const ir::Value& output = operands.out[0];
  const auto& pool = operands.attributes<ir::Pool>();
  if (!has_microkernel(pool, output)) return {};
  if (pool.axes.size() == 3) return plan_volume(operands, fast);
  const Geometry geometry(pool, operands.in[0].shape);
  const ir::Activation& activation = pool.activation;
  const bool is_float = output.type == Type::kF32;
  const PoolBounds bounds = pool_bounds(activation, output);
  const int64_t width = ir::byte_width(output.type);
  if (pool.function == PoolFunction::kMax) {
    return plan_windows(geometry, is_float ? fast.pool.max_f32 : fast.pool.max_8, bounds, width,
                        geometry.is_separable());
  }

  const Lines image = Lines::of(operands.in[0].shape, 1, output.shape.rank() - 1);
  const bool is_global = geometry.pixels == image.outer &&
                         extent_at(geometry.rows, 0).count == geometry.rows.input &&
                         extent_at(geometry.columns, 0).count == geometry.columns.input;
  if (is_float) {
    return is_global && !geometry.counts_padding && activation == ir::kNoActivation
               ? plan_float_sums(image, 1 / static_cast<double>(image.length), fast)
               : plan_windows(geometry, fast.pool.sum_f32, bounds, width, geometry.is_separable());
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

Step plan_pool(const ir::Operands& operands, const Target& target) {
  if (target.fast != nullptr) {
    Step step = plan_fast(operands, *target.fast);
    if (step.run) return named(std::move(step), operands, target.fast);
  }
  return named(plan_reference_pool(operands), operands);
}

}  // namespace

KernelRows pool_kernels() { return {{&ir::kPool, plain<plan_pool>}}; }

}  // namespace npu::cpu
