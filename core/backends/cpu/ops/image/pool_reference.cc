#include "backends/cpu/ops/image/pool_reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/elementwise/real_functions.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"
#include "ir/ops/pool.h"

namespace npu::cpu {
namespace {

using ir::PoolFunction;

class ReferencePool {
 public:
  explicit ReferencePool(const ir::Operands& operands)
      : pool_(operands.attributes<ir::Pool>()),
        input_(Lines::of(operands.in[0].shape, 1, operands.in[0].shape.rank() - 1)),
        pixels_(operands.out[0].shape.elements(0, operands.out[0].shape.rank() - 1)) {
    for (int axis = 0; axis < std::ssize(pool_.axes); ++axis) {
      sweeps_.push_back(pool_.axes[axis].sweep_over(operands.in[0].shape[axis + 1]));
      most_cells_ *= std::min(sweeps_.back().kernel, sweeps_.back().input);
    }
    if (ir::is_integer(operands.in[0].type) && !pool_.gives_indices()) {
      range_ = pool_.activation.range_in(operands.out[0]);
    }
  }

  template <class T>
  void run(const StepContext& context) const {
    const double cycles = static_cast<double>(most_cells_) * (pool_.power > 2 ? 40 : 2) + 10;
    parallel_rows(context, pixels_, input_.inner, cycles,
                  [&](int64_t pixel, int64_t channel, int64_t end) {
                    const Reach reach = reach_of(pixel);
                    for (; channel < end; channel += kBlock) {
                      const Item item{pixel, channel, std::min(kBlock, end - channel)};
                      if (pool_.function == PoolFunction::kMax || pool_.gives_indices()) {
                        find_largest<T>(context, reach, item);
                      } else {
                        add_up<T>(context, reach, item);
                      }
                    }
                  });
  }

 private:
  static constexpr int64_t kBlock = 64;

  // Some neighbouring channels of an output pixel.
  struct Item {
    int64_t pixel;
    int64_t channel;
    int64_t count;
  };

  // The cells of a window that are inside the image.
  struct Reach {
    int64_t sample = 0;
    std::array<int64_t, limits::kRank> first{};
    std::array<int64_t, limits::kRank> count{};
    // An average is divided by this.
    double divisor = 1;
  };

  Reach reach_of(int64_t pixel) const {
    Reach reach;
    for (int64_t axis = std::ssize(sweeps_) - 1; axis >= 0; --axis) {
      const ir::Sweep& sweep = sweeps_[axis];
      const int64_t start = sweep.source(pixel % sweep.output, 0);
      pixel /= sweep.output;
      const auto taps_before = [&](int64_t cell) {
        return std::min(ceil_div(std::max<int64_t>(cell - start, 0), sweep.dilation), sweep.kernel);
      };
      reach.first[axis] = start + taps_before(0) * sweep.dilation;
      reach.count[axis] = taps_before(sweep.input) - taps_before(0);
      const ir::Slide& slide = pool_.axes[axis].slide;
      const int64_t padded =
          slide.same_padding ? sweep.kernel : taps_before(sweep.input + slide.pad_after);
      reach.divisor *= static_cast<double>(
          pool_.function == PoolFunction::kAverageWithPadding ? padded : reach.count[axis]);
    }
    reach.sample = pixel;
    return reach;
  }

  // Calls body(cell) in row-major order, counting cells within the sample.
  template <class Body>
  void visit(const Reach& reach, const Body& body, size_t axis = 0, int64_t outer = 0) const {
    if (axis == sweeps_.size()) return body(outer);
    const ir::Sweep& sweep = sweeps_[axis];
    for (int64_t tap = 0; tap < reach.count[axis]; ++tap) {
      visit(reach, body, axis + 1, outer * sweep.input + reach.first[axis] + tap * sweep.dilation);
    }
  }

  template <class T>
  const T* cell_at(const StepContext& context, const Reach& reach, const Item& item,
                   int64_t cell) const {
    return context.in<T>(0) + (reach.sample * input_.length + cell) * input_.inner + item.channel;
  }

  template <class T, class Wide>
  T activated(Wide result) const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(std::clamp<int64_t>(result, range_.min, range_.max));
    } else {
      return pool_.activation.apply(static_cast<float>(result));
    }
  }

  template <class T>
  void add_up(const StepContext& context, const Reach& reach, const Item& item) const {
    const bool is_norm = pool_.function == PoolFunction::kNorm;
    const bool squares =
        pool_.function == PoolFunction::kRootMeanSquare || (is_norm && pool_.power == 2);
    const auto power = static_cast<double>(pool_.power);
    std::array<std::conditional_t<std::is_integral_v<T>, int64_t, double>, kBlock> sums{};
    visit(reach, [&](int64_t cell) {
      const T* in = cell_at<T>(context, reach, item, cell);
      for (int64_t at = 0; at < item.count; ++at) {
        if constexpr (std::is_integral_v<T>) {
          sums[at] += in[at];
        } else {
          const double x = in[at];
          sums[at] += squares ? x * x : is_norm ? std::pow(std::abs(x), power) : x;
        }
      }
    });
    const double cells = std::max(reach.divisor, 1.0);
    T* out = context.out<T>() + item.pixel * input_.inner + item.channel;
    for (int64_t at = 0; at < item.count; ++at) {
      const auto sum = sums[at];
      if constexpr (std::is_integral_v<T>) {
        out[at] = activated<T>(divide_ties_away(sum, static_cast<int64_t>(cells)));
      } else {
        out[at] = activated<T>(squares   ? std::sqrt(is_norm ? sum : sum / cells)
                               : is_norm ? std::pow(sum, 1 / power)
                                         : sum / cells);
      }
    }
  }

  template <class T>
  void find_largest(const StepContext& context, const Reach& reach, const Item& item) const {
    using Limits = std::numeric_limits<T>;
    std::array<T, kBlock> largest;
    largest.fill(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
    const int64_t start = item.pixel * input_.inner + item.channel;
    if (pool_.function == PoolFunction::kMax) {
      visit(reach, [&](int64_t cell) {
        const T* in = cell_at<T>(context, reach, item, cell);
        for (int64_t at = 0; at < item.count; ++at) largest[at] = maximum(largest[at], in[at]);
      });
      for (int64_t at = 0; at < item.count; ++at)
        context.out<T>()[start + at] = activated<T>(largest[at]);
      return;
    }
    int64_t* where = context.out<int64_t>() + start;
    std::fill_n(where, item.count, -1);
    visit(reach, [&](int64_t cell) {
      const T* in = cell_at<T>(context, reach, item, cell);
      const int64_t place = pool_.function == PoolFunction::kIndexOfMax ? cell : column_major(cell);
      for (int64_t at = 0; at < item.count; ++at) {
        // The first NaN is the largest.
        if (where[at] >= 0 && (in[at] <= largest[at] || std::isnan(largest[at]))) continue;
        largest[at] = in[at];
        where[at] = (reach.sample * input_.inner + item.channel + at) * input_.length + place;
      }
    });
  }

  int64_t column_major(int64_t cell) const {
    int64_t place = 0;
    for (auto sweep = sweeps_.rbegin(); sweep != sweeps_.rend(); ++sweep) {
      place = place * sweep->input + cell % sweep->input;
      cell /= sweep->input;
    }
    return place;
  }

  ir::Pool pool_;
  Lines input_;
  int64_t pixels_;
  std::vector<ir::Sweep> sweeps_;
  int64_t most_cells_ = 1;
  ir::IntegerRange range_{};
};

}  // namespace

Step plan_reference_pool(const ir::Operands& operands) {
  const auto run = ir::dispatch<float, uint8_t, int8_t, int16_t>(
      operands.in[0].type, []<class T>() { return &ReferencePool::run<T>; });
  return {
      .run = [run, pool = ReferencePool(operands)](StepContext& context) { (pool.*run)(context); }};
}

}  // namespace npu::cpu
