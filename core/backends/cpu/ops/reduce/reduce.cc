#include "ir/ops/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <type_traits>

#include "backends/cpu/ops/elementwise/fixed_point_math.h"
#include "backends/cpu/ops/elementwise/real_functions.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Type;

// Some axes of a tensor, with neighbours merged and those of size 1 left out.
class Axes {
 public:
  Axes(const ir::Shape& shape, uint32_t mask) {
    const ir::Shape strides = shape.strides();
    sizes_.push_back(1);
    strides_.push_back(0);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if ((mask >> axis & 1) == 0 || shape[axis] == 1) continue;
      if (sizes_[-1] != 1 && strides_[-1] != shape[axis] * strides[axis]) {
        sizes_.push_back(1);
        strides_.push_back(0);
      }
      sizes_[-1] *= shape[axis];
      strides_[-1] = strides[axis];
    }
    count_ = sizes_.elements();
  }

  int64_t count() const { return count_; }

  // The offset of a position, counted in row-major order.
  int64_t offset(int64_t position) const {
    int64_t offset = 0;
    for (int axis = sizes_.rank() - 1; axis > 0; --axis) {
      offset += position % sizes_[axis] * strides_[axis];
      position /= sizes_[axis];
    }
    return offset + position * strides_[0];
  }

  // Calls visit(offset) at each position, in order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const int64_t length = sizes_[-1];
    const int64_t stride = strides_[-1];
    for (int64_t position = 0; position < count_; position += length) {
      const int64_t start = offset(position);
      for (int64_t index = 0; index < length; ++index) visit(start + index * stride);
    }
  }

  // The tensor as lines along these axes, if they are neighbours and it is not empty.
  std::optional<Lines> lines(int64_t elements) const {
    if (sizes_.rank() > 1 || elements == 0) return std::nullopt;
    const int64_t inner = count_ == 1 ? elements : strides_[0];
    return Lines{elements / count_ / inner, count_, inner};
  }

 private:
  ir::Shape sizes_;
  ir::Shape strides_;
  int64_t count_;
};

Axes reduced_axes_of(const ir::Operands& operands) {
  return {operands.in[0].shape, ir::reduced_axes(operands)};
}

// fold(reduced, kept, input, output, first, end) works out a range of the results.
using Fold = std::function<void(const Axes&, const Axes&, const void*, void*, int64_t, int64_t)>;

Step plan_reference(const ir::Operands& operands, const Fold& fold) {
  const Axes reduced = reduced_axes_of(operands);
  const Axes kept(operands.in[0].shape, ~ir::reduced_axes(operands));
  const auto run = [=](StepContext& context) {
    const auto cycles = static_cast<double>(3 * reduced.count() + 10);
    context.parallel(kept.count(), cycles, [&](int64_t first, int64_t end, int) {
      fold(reduced, kept, context.in(0), context.out(), first, end);
    });
  };
  return named({.run = run}, operands);
}

// Each result is finish(add(...add(add(start, first), second)...)).
template <class T, class Total, class Add, class Finalize>
Step plan_fold(const ir::Operands& operands, Total start, Add add, Finalize finish) {
  return plan_reference(operands, [=](const Axes& reduced, const Axes& kept, const void* input,
                                      void* output, int64_t first, int64_t end) {
    const auto* in = static_cast<const T*>(input);
    for (int64_t result = first; result < end; ++result) {
      const int64_t base = kept.offset(result);
      Total total = start;
      reduced.for_each([&](int64_t offset) { total = add(total, in[base + offset]); });
      static_cast<T*>(output)[result] = static_cast<T>(finish(total));
    }
  });
}

// Turns the sum of some stored values into their quantized sum or mean.
class SumRescaler {
 public:
  SumRescaler(const ir::Operands& operands, int64_t count, bool is_mean)
      : is_short_(count <= INT16_MAX),
        offset_(count * operands.in[0].zero_point()),
        ratio_(double{operands.in[0].scale()} / operands.out[0].scale()),
        multiplier_(Multiplier::of(ratio_)),
        zero_point_(operands.out[0].zero_point()),
        range_(ir::integer_range(operands.out[0].type)) {
    if (!is_mean || count == 0) return;
    ratio_ /= static_cast<double>(count);
    const int shift = std::min(floor_log2(count), 31 + multiplier_.exponent);
    multiplier_ = {static_cast<int32_t>((int64_t{multiplier_.mantissa} << shift) / count),
                   multiplier_.exponent - shift};
  }

  int64_t operator()(int64_t stored_sum) const {
    const int64_t sum = stored_sum - offset_;
    // TFLite's sums overflow past 32 bits, so there it has no answer to agree with.
    const int64_t scaled =
        sum == saturate<32>(sum)
            ? multiplier_.rescale(static_cast<int32_t>(sum))
            : std::llround(std::clamp(static_cast<double>(sum) * ratio_, -0x1p31, 0x1p31));
    return std::clamp(scaled + zero_point_, range_.min, range_.max);
  }

  // The same, in place. Most means shift right and cannot overflow, which leaves no cases.
  void operator()(int64_t* sums, int64_t count) const {
    const SumRescaler copy = *this;
    const int shift = -multiplier_.exponent;
    if (shift <= 0 || !is_short_) {
      std::transform(sums, sums + count, sums, copy);
      return;
    }
    for (int64_t& sum : std::span(sums, count)) {
      const int64_t high = shift_ties_up((sum - copy.offset_) * copy.multiplier_.mantissa, 31);
      const int64_t scaled = (high + (high >> 63) + (int64_t{1} << (shift - 1))) >> shift;
      sum = std::min(std::max(scaled + copy.zero_point_, copy.range_.min), copy.range_.max);
    }
  }

 private:
  bool is_short_;
  int64_t offset_;
  double ratio_;
  Multiplier multiplier_;
  int32_t zero_point_;
  ir::IntegerRange range_;
};

template <class Body>
Step dispatch_summed(Type type, const Body& body) {
  return ir::dispatch<float, uint8_t, int8_t, int16_t, int32_t, int64_t, uint32_t, uint64_t,
                      double>(type, body);
}

// The extremes show when all the terms are equal, as a rounded sum of doubles does not.
struct RealSum {
  double sum = 0;
  double least = INFINITY;
  double most = -INFINITY;
};

// Plain integers wrap, which only unsigned arithmetic may.
template <class T>
Step plan_reference_sum(const ir::Operands& operands, int64_t count, bool is_mean) {
  if constexpr (std::is_floating_point_v<T>) {
    const double divisor = is_mean ? static_cast<double>(count) : 1;
    return plan_fold<T>(
        operands, RealSum{},
        [](RealSum total, double next) {
          return RealSum{total.sum + next, minimum(total.least, next), maximum(total.most, next)};
        },
        [=](RealSum total) {
          return is_mean && total.least == total.most ? total.most : total.sum / divisor;
        });
  } else if constexpr (sizeof(T) >= 4) {
    const int64_t divisor = is_mean ? std::max<int64_t>(count, 1) : 1;
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    return plan_fold<T>(operands, uint64_t{0}, std::plus<uint64_t>(), [=](uint64_t sum) {
      return static_cast<Wide>(sum) / static_cast<Wide>(divisor);
    });
  } else {
    return plan_fold<T>(operands, int64_t{0}, std::plus<int64_t>(),
                        SumRescaler(operands, count, is_mean));
  }
}

template <bool kIsMean>
Step plan_sum(const ir::Operands& operands, const Target& target) {
  const Type type = operands.in[0].type;
  const Axes reduced = reduced_axes_of(operands);
  const int64_t count = reduced.count();
  const std::optional<Lines> lines = reduced.lines(operands.in[0].elements());
  if (target.fast != nullptr && lines && type == Type::kF32) {
    const double scale = kIsMean ? 1 / static_cast<double>(count) : 1;
    return named(plan_float_sums(*lines, scale, *target.fast), operands, target.fast);
  }
  if (target.fast != nullptr && lines && ir::is_8_bit_integer(type)) {
    const SumRescaler finish(operands, count, kIsMean);
    return named(plan_byte_sums(*lines, type, finish, *target.fast), operands, target.fast);
  }
  return dispatch_summed(
      type, [&]<class T>() { return plan_reference_sum<T>(operands, count, kIsMean); });
}

// Each factor brings its own share of the rescaling, which keeps the product within 32 bits.
template <class T>
Step plan_quantized_product(const ir::Operands& operands) {
  const ir::Value& output = operands.out[0];
  const auto count = static_cast<double>(reduced_axes_of(operands).count());
  const Multiplier share = Multiplier::of(
      operands.in[0].scale() / std::pow(double{output.scale()}, 1 / std::max(count, 1.0)));
  const int64_t input_zero = operands.in[0].zero_point();
  const int64_t output_zero = output.zero_point();
  const ir::IntegerRange range = ir::integer_range(output.type);
  const int64_t one = ir::quantize_one(1, output.scale(), output.zero_point(), range);
  using Product = std::optional<int64_t>;
  return plan_fold<T>(
      operands, Product(),
      [=](Product product, T stored) -> Product {
        const int64_t factor = stored - input_zero;
        return product ? share.rescale_wide(*product * factor) : factor;
      },
      [=](Product product) {
        if (!product) return one;
        return std::clamp(share.rescale_wide(*product) + output_zero, range.min, range.max);
      });
}

Step plan_product(const ir::Operands& operands, const Target& /*target*/) {
  return dispatch_summed(operands.in[0].type, [&]<class T>() {
    if constexpr (sizeof(T) < 4) {
      return plan_quantized_product<T>(operands);
    } else {
      using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
      return plan_fold<T>(operands, Total{1}, std::multiplies<Total>(), std::identity());
    }
  });
}

template <class T>
Step plan_reference_extreme(const ir::Operands& operands, bool is_max) {
  using Limits = std::numeric_limits<T>;
  T start = is_max ? Limits::lowest() : Limits::max();
  if constexpr (Limits::has_infinity) start *= Limits::infinity();
  const bool is_predicate = operands.in[0].type == Type::kPred;
  return plan_fold<T>(
      operands, start,
      [=](T best, T next) { return is_max ? maximum(best, next) : minimum(best, next); },
      [=](T best) { return is_predicate ? static_cast<T>(best != 0) : best; });
}

template <bool kIsMax>
Step plan_extreme(const ir::Operands& operands, const Target& target) {
  const Type type = operands.in[0].type;
  const std::optional<Lines> lines = reduced_axes_of(operands).lines(operands.in[0].elements());
  if (target.fast != nullptr && type == Type::kF32 && lines && lines->inner == 1) {
    return named(plan_row_extremes(*lines, kIsMax ? 1 : -1, *target.fast), operands, target.fast);
  }
  if (target.fast != nullptr && lines && (type == Type::kF32 || ir::is_8_bit_integer(type))) {
    return named(plan_extremes(*lines, operands.out[0], kIsMax, *target.fast), operands,
                 target.fast);
  }
  return dispatch_ordered(type,
                          [&]<class T>() { return plan_reference_extreme<T>(operands, kIsMax); });
}

Step plan_reduce(const ir::Operands& operands, const Target& target) {
  // These are in the order of ir::ReduceFunction.
  constexpr StepPlanner kPlanners[] = {plan_sum<true>, plan_sum<false>, plan_product,
                                       plan_extreme<true>, plan_extreme<false>};
  return kPlanners[static_cast<size_t>(operands.attributes<ir::Reduce>().function)](operands,
                                                                                    target);
}

}  // namespace

KernelRows reduce_kernels() { return {{&ir::kReduce, plain<plan_reduce>}}; }

}  // namespace npu::cpu
