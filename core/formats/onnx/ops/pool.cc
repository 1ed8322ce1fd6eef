#include "ir/ops/pool.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/onnx/operators.h"
#include "formats/onnx/window.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"

namespace npu::onnx {
namespace {

using ir::PoolFunction;

// Rounding the output's size up lets the last window hang over the end, so long as it starts before
// the padding does.
int64_t ceiling_overhang(ir::Pool::Axis axis, int64_t input) {
  if (axis.slide.same_padding) return 0;
  const int64_t span = axis.sweep_over(ir::kDynamic).span(1);
  const int64_t overhang =
      std::clamp<int64_t>(span - 1 - axis.slide.pad_after, 0, axis.slide.stride - 1);
  const int64_t room = input + axis.slide.pad_before + axis.slide.pad_after - span;
  const bool fits_exactly = input != ir::kDynamic && room >= 0 && room % axis.slide.stride == 0;
  return fits_exactly ? 0 : overhang;
}

ir::Pool read_pool(const NodeReader& reader, PoolFunction function) {
  const Integers sizes = reader.get_integers("kernel_shape");
  const auto count = static_cast<int>(sizes.size());
  require(count >= 1 && count <= limits::kRank - 2, "its kernel_shape is ", sizes);
  const ir::Shape& input = reader.shape(reader.input(0));
  require(compatible(input, ir::Shape::dynamic(count + 2)), "its input must have ", count + 2,
          " dimensions, got ", input);
  const std::vector<ir::Slide> slides = read_slides(reader, count);
  ir::Pool pool{.function = function, .allows_empty_windows = true};
  for (int index = 0; index < count; ++index) {
    require(sizes[index] >= 1, "its kernel_shape is ", sizes);
    ir::Pool::Axis axis{slides[index], sizes[index]};
    if (reader.get_flag("ceil_mode")) {
      axis.overhang = ceiling_overhang(axis, input.has_rank() ? input[index + 2] : ir::kDynamic);
    }
    pool.axes.push_back(axis);
  }
  return pool;
}

Id pool_input(NodeReader& reader, const ir::Pool& pool) {
  const int rank = static_cast<int>(pool.axes.size()) + 2;
  const Id x = reader.channels_last(reader.input(0), rank);
  return reader.channels_first(reader.compute(ir::kPool, {x}, pool), rank);
}

void import_max_pool(NodeReader& reader) {
  ir::Pool pool = read_pool(reader, PoolFunction::kMax);
  reader.give(pool_input(reader, pool));
  if (!reader.wants_output(1)) return;
  pool.function = reader.get_flag("storage_order") ? PoolFunction::kColumnMajorIndexOfMax
                                                   : PoolFunction::kIndexOfMax;
  reader.give(pool_input(reader, pool), 1);
}

void import_average_pool(NodeReader& reader) {
  ir::Pool pool = read_pool(reader, PoolFunction::kAverage);
  const bool pads = std::ranges::any_of(pool.axes, [](const ir::Pool::Axis& axis) {
    return axis.slide.same_padding || axis.slide.pad_before != 0 || axis.slide.pad_after != 0;
  });
  if (pads && reader.get_flag("count_include_pad"))
    pool.function = PoolFunction::kAverageWithPadding;
  require_support(reader.type(reader.input(0)) == Type::kF32, "the type of its input is ",
                  reader.type(reader.input(0)), ", not f32");
  reader.give(pool_input(reader, pool));
}

// It was a float in opset 1.
int64_t read_power(const NodeReader& reader) {
  if (reader.opset() > 1 || reader.has_integer("p")) return reader.get_integer("p", 2);
  const float power = reader.get_real("p", 2);
  require_support(power == std::floor(power) && std::abs(power) < 1e6, "its p is ", power);
  return static_cast<int64_t>(power);
}

void import_lp_pool(NodeReader& reader) {
  ir::Pool pool = read_pool(reader, PoolFunction::kNorm);
  pool.power = read_power(reader);
  reader.give(pool_input(reader, pool));
}

Id reduce_space(Emitter& emit, ReduceFunction function, Id x) {
  require(emit.rank(x) >= 2, "its input must have at least 2 dimensions, got ", emit.shape(x));
  Integers axes(emit.rank(x) - 2);
  std::iota(axes.begin(), axes.end(), 2);
  return emit.reduce(function, x, axes, true);
}

template <ReduceFunction kFunction>
void import_global_pool(NodeReader& reader) {
  reader.give(reduce_space(reader, kFunction, reader.input(0)));
}

void import_global_lp_pool(NodeReader& reader) {
  const auto power = static_cast<double>(read_power(reader));
  require(power >= 1, "its power is ", power);
  const auto raise = [&](Id x, double exponent) {
    return reader.binary(BinaryFunction::kPower, x, reader.scalar(exponent, reader.type(x)));
  };
  const Id powers = raise(reader.unary(UnaryFunction::kAbs, reader.input(0)), power);
  reader.give(raise(reduce_space(reader, ReduceFunction::kSum, powers), 1 / power));
}

void import_max_unpool(NodeReader& reader) {
  const Id x = reader.input(0);
  Id sizes = reader.optional_input(2);
  if (sizes == ir::kAbsent) {
    Integers strides{1, 1};
    Integers extras{0, 0};
    for (const ir::Pool::Axis& axis : read_pool(reader, PoolFunction::kMax).axes) {
      const ir::Sweep sweep = axis.sweep_over(ir::kDynamic);
      strides.push_back(sweep.stride);
      extras.push_back(sweep.span(0) - axis.slide.pad_before - axis.slide.pad_after);
    }
    sizes = reader.plus(reader.times(reader.shape_of(x), reader.integers(strides)),
                        reader.integers(extras));
  }
  const Id zeros = reader.broadcast(reader.scalar(0, reader.type(x)), sizes);
  const Id filled =
      reader.compute(ir::kScatter,
                     {reader.reshape(zeros, {-1}), reader.reshape(reader.input(1), {-1, 1}),
                      reader.reshape(x, {-1})},
                     ir::Scatter{});
  reader.give(reader.reshape_to(filled, sizes));
}

}  // namespace

OperatorRows pool_operators() {
  return {
      {"AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       "", import_average_pool},
      {"GlobalAveragePool", "", "", import_global_pool<ReduceFunction::kMean>},
      {"GlobalLpPool", "p", "", import_global_lp_pool},
      {"GlobalMaxPool", "", "", import_global_pool<ReduceFunction::kMax>},
      {"LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides", "", import_lp_pool},
      {"MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", "",
       import_max_pool},
      {"MaxUnpool", "kernel_shape pads strides", "", import_max_unpool},
  };
}

}  // namespace npu::onnx
