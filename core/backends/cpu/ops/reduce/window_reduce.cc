// Sums, products and extremes over windows that slide along one axis.

#include <algorithm>
#include <type_traits>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/elementwise/real_functions.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "ir/ops/reduce.h"

namespace npu::cpu {
namespace {

// Combines each of the results with its cell of the next tap.
template <class T>
void combine_tap(ir::ReduceFunction function, const T* cells, int64_t count, T* results) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto with = [&](auto combine) {
    std::transform(results, results + count, cells, results, combine);
  };
  switch (function) {
    case ir::ReduceFunction::kSum:
      return with(
          [](T a, T b) { return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b)); });
    case ir::ReduceFunction::kProduct:
      return with(
          [](T a, T b) { return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b)); });
    case ir::ReduceFunction::kMax:
      return with([](T a, T b) { return maximum(a, b); });
    default:
      return with([](T a, T b) { return minimum(a, b); });
  }
}

template <class T>
void reduce_windows(const StepContext& context, const ir::WindowReduce& window, const Lines& lines,
                    int64_t windows) {
  // Without a stride, the cells of a tap are neighbours for all the windows.
  const int64_t runs = window.stride == 1 ? 1 : windows;
  const int64_t run = windows / runs * lines.inner;
  parallel_rows(context, lines.outer * runs, run, static_cast<double>(window.size),
                [&](int64_t item, int64_t first, int64_t end) {
                  const T* cells =
                      context.in<T>(0) +
                      (item / runs * lines.length + item % runs * window.stride) * lines.inner +
                      first;
                  T* results = context.out<T>() + item * run + first;
                  std::copy_n(cells, end - first, results);
                  for (int64_t tap = 1; tap < window.size; ++tap) {
                    combine_tap(window.function, cells + tap * window.dilation * lines.inner,
                                end - first, results);
                  }
                });
}

Step plan_window_reduce(const ir::Operands& operands, const Target& /*target*/) {
  const int axis = ir::single_axis(operands);
  const auto reduce =
      ir::dispatch<float, double, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t,
                   uint64_t>(operands.in[0].type, []<class T>() { return &reduce_windows<T>; });
  return named({.run = [reduce, window = operands.attributes<ir::WindowReduce>(),
                        lines = Lines::of(operands.in[0].shape, axis, axis + 1),
                        windows = operands.out[0].shape[axis]](
                           StepContext& context) { reduce(context, window, lines, windows); }},
               operands);
}

}  // namespace

KernelRows window_reduce_kernels() { return {{&ir::kWindowReduce, plain<plan_window_reduce>}}; }

}  // namespace npu::cpu
