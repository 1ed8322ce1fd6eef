// Windows that slide along one axis: their sums, products and extremes, and folding them back.

#include <algorithm>
#include <type_traits>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/engine/stop_watch.h"
#include "backends/cpu/ops/elementwise/real_functions.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"
#include "ir/ops/reduce.h"
#include "ir/ops/window.h"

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

// Adds runs of cells, which lie one after the other, to sums that are `step` apart.
template <class T>
void add_runs(const T* cells, int64_t runs, int64_t run, int64_t step, T* sums) {
  using Several [[gnu::vector_size(16), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;
  constexpr int64_t kCount = sizeof(Several) / sizeof(T);
  for (; runs > 0; --runs, cells += run, sums += step) {
    int64_t at = 0;
    for (; at + kCount <= run; at += kCount)
      *reinterpret_cast<Several*>(sums + at) += *reinterpret_cast<const Several*>(cells + at);
    for (; at < run; ++at) sums[at] += cells[at];
  }
}

template <class T>
void fold_windows(const StepContext& context, const ir::Sweep& sweep, const ir::Shape& windows) {
  const int64_t middle = windows[2];
  const int64_t inner = windows[4];
  const int64_t tap_cells = sweep.output * inner;
  const auto cycles = static_cast<double>(sweep.kernel * (tap_cells + 20) + sweep.input * inner);
  parallel_watched(context, windows[0] * middle, cycles, [&](int64_t line, int, StopWatch& watch) {
    T* sums = context.out<T>() + line * sweep.input * inner;
    const T* cells =
        context.in<T>(0) + (line / middle * sweep.kernel * middle + line % middle) * tap_cells;
    std::fill_n(sums, sweep.input * inner, T{});
    for (int64_t tap = 0; tap < sweep.kernel; ++tap) {
      const auto reaching = [&](int64_t cell) {
        const int64_t distance = std::max<int64_t>(cell - sweep.source(0, tap), 0);
        return std::min(sweep.stride == 1 ? distance : ceil_div(distance, sweep.stride),
                        sweep.output);
      };
      const int64_t first = reaching(0);
      const int64_t count = reaching(sweep.input) - first;
      if (count == 0) continue;
      watch.spend(count * inner);
      const int64_t runs = sweep.stride == 1 ? 1 : count;
      add_runs(cells + tap * middle * tap_cells + first * inner, runs,
               sweep.stride == 1 ? count * inner : inner, sweep.stride * inner,
               sums + sweep.source(first, tap) * inner);
    }
  });
}

Step plan_fold_windows(const ir::Operands& operands, const Target& /*target*/) {
  const ir::Shape windows = operands.in[0].shape;
  const ir::Sweep sweep =
      ir::sweep(operands.attributes<ir::Slide>(), operands.out[0].shape[2], windows[1]);
  const auto fold = ir::dispatch<float, double, uint64_t>(
      operands.in[0].type, []<class T>() { return &fold_windows<T>; });
  return named({.run = [=](StepContext& context) { fold(context, sweep, windows); }}, operands);
}

}  // namespace

KernelRows window_reduce_kernels() {
  return {{&ir::kWindowReduce, plain<plan_window_reduce>},
          {&ir::kFoldWindows, plain<plan_fold_windows>}};
}

}  // namespace npu::cpu
