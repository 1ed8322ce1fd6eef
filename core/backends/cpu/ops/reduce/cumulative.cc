// Running sums and products.

#include <algorithm>

#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/reduce.h"

namespace npu::cpu {
namespace {

// So many neighbouring lines are worth an elementwise microkernel, and are read in order.
constexpr int64_t kLeastVectorLines = 16;
constexpr int64_t kMostLinesAtOnce = 1024;

template <class T>
class Cumulation {
 public:
  Cumulation(const ir::Operands& operands, const Microkernels* fast)
      : options_(operands.attributes<ir::CumulativeSum>()),
        lines_(Lines::of(operands.in[0].shape, ir::single_axis(operands),
                         ir::single_axis(operands) + 1)),
        step_(options_.reverse ? -lines_.inner : lines_.inner),
        start_(options_.reverse ? (lines_.length - 1) * lines_.inner : 0) {
    if (fast == nullptr || lines_.inner < kLeastVectorLines) return;
    combine_ = fast->elementwise.binary(
        options_.multiplies ? ir::BinaryFunction::kMultiply : ir::BinaryFunction::kAdd,
        operands.in[0].type);
  }

  bool is_fast() const { return combine_ != nullptr; }

  void operator()(StepContext& context) const {
    const int64_t width = is_fast() ? std::min(kMostLinesAtOnce, lines_.inner) : 1;
    const int64_t blocks = ceil_div(lines_.inner, width);
    const double cycles = static_cast<double>((16 + width) * lines_.length) / 4 + 10;
    context.parallel(lines_.outer * blocks, cycles, [&](int64_t item, int64_t end, int) {
      int64_t plane = item / blocks * lines_.length * lines_.inner + start_;
      for (int64_t first = item % blocks * width; item < end; ++item) {
        const T* in = context.in<T>(0) + plane + first;
        T* out = context.out<T>() + plane + first;
        is_fast() ? side_by_side(in, out, std::min(width, lines_.inner - first))
                  : one_line(in, out);
        if ((first += width) < lines_.inner) continue;
        first = 0;
        plane += lines_.length * lines_.inner;
      }
    });
  }

 private:
  T neutral() const { return options_.multiplies ? 1 : 0; }

  void one_line(const T* in, T* out) const {
    const ir::CumulativeSum options = options_;
    T total = neutral();
    for (int64_t at = 0, end = lines_.length * step_; at != end; at += step_) {
      const T next = options.multiplies ? total * in[at] : total + in[at];
      out[at] = options.exclusive ? total : next;
      total = next;
    }
  }

  void side_by_side(const T* in, T* out, int64_t width) const {
    const T before = neutral();
    if (options_.exclusive) {
      std::fill_n(out, width, before);
    } else {
      combine_({width, {&before, in}, {0, 1}, out}, ir::kNoActivation);
    }
    const int64_t lag = options_.exclusive ? step_ : 0;
    for (int64_t at = step_, end = lines_.length * step_; at != end; at += step_)
      combine_({width, {out + at - step_, in + at - lag}, {1, 1}, out + at}, ir::kNoActivation);
  }

  ir::CumulativeSum options_;
  Lines lines_;
  // These lead along a line, and to the first of its elements to be taken.
  int64_t step_;
  int64_t start_;
  ElementwiseMicrokernels::Binary combine_ = nullptr;
};

Step plan_cumulative_sum(const ir::Operands& operands, const Target& target) {
  // Integers wrap, which only unsigned arithmetic may.
  ir::Type type = operands.in[0].type;
  if (!ir::is_float(type)) type = ir::bit_width(type) == 32 ? ir::Type::kU32 : ir::Type::kU64;
  return ir::dispatch<float, double, uint32_t, uint64_t>(type, [&]<class T>() {
    const Cumulation<T> cumulation(operands, target.fast);
    return named({.run = cumulation}, operands, cumulation.is_fast() ? target.fast : nullptr);
  });
}

}  // namespace

KernelRows cumulative_kernels() { return {{&ir::kCumulativeSum, plain<plan_cumulative_sum>}}; }

}  // namespace npu::cpu
