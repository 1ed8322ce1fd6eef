#pragma once

// What the operators that work along axes share, the fast sums and maxima above all.

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "ir/ops/activation.h"

namespace npu::cpu {

// A tensor seen as [outer, length, inner], to be worked on along the middle.
struct Lines {
  int64_t outer;
  int64_t length;
  int64_t inner;

  // The middle is axes [first, last).
  static Lines of(const ir::Shape& shape, int first, int last) {
    return {shape.elements(0, first), shape.elements(first, last),
            shape.elements(last, shape.rank())};
  }
  int64_t count() const { return outer * inner; }
  // Returns where a line starts. Its elements are `inner` apart.
  int64_t start(int64_t line) const { return line / inner * length * inner + line % inner; }
};

// This is ir::dispatch over the types that are ranked. Predicates are the bytes that they are.
template <class Body>
auto dispatch_ordered(ir::Type type, const Body& body) {
  return ir::dispatch<float, uint8_t, int8_t, int16_t, int32_t, int64_t, uint64_t, double>(
      type == ir::Type::kPred ? ir::Type::kU8 : type, body);
}

// An integer that sorts as the value does. NaNs, which would break the sort, go on top.
template <class T>
int64_t sort_key(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return INT64_MAX;
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    const int64_t magnitude = std::bit_cast<Bits>(std::abs(value));
    return value < 0 ? -magnitude : magnitude;
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return static_cast<int64_t>(value) ^ INT64_MIN;
  } else {
    return value;
  }
}

// Names a step after its operator, and after its type and microkernels if it uses any.
Step named(Step step, const ir::Operands& operands, const Microkernels* fast = nullptr);

// A step that calls body(input, output, length) on each row, which is the last axis.
template <class In, class Out, class Body>
Step plan_rows(const ir::Operands& operands, double element_cycles, const Body& body) {
  const ir::Shape& shape = operands.in[0].shape;
  const int64_t rows = shape.elements(0, shape.rank() - 1);
  const int64_t length = shape[-1];
  return {.run = [=](StepContext& context) {
    const double cycles = element_cycles * static_cast<double>(length) + 50;
    context.parallel(rows, cycles, [&](int64_t row, int64_t end, int) {
      for (; row < end; ++row) {
        body(context.in<In>(0) + row * length, context.out<Out>() + row * length, length);
      }
    });
  }};
}

// Channels in one item of work: whole blocks of vectors, whatever their width.
inline constexpr int64_t kChannelBlock = 256;

inline uint8_t sign_flip(ir::Type type) { return type == ir::Type::kS8 ? kSignFlip : 0; }

PoolBounds pool_bounds(const ir::Activation& activation, const ir::Value& output);

// These take lines that are not empty, and leave the step's name to the caller.

Step plan_float_sums(const Lines& lines, double scale, const Microkernels& fast);

// `finish` turns the sums of stored values into results, in place.
using SumFinisher = std::function<void(int64_t* sums, int64_t count)>;
Step plan_byte_sums(const Lines& lines, ir::Type type, SumFinisher finish,
                    const Microkernels& fast);

// Finds the maximum of each f32 row if `sign` is 1, and the minimum if it is -1.
Step plan_row_extremes(const Lines& lines, float sign, const Microkernels& fast);

// Finds the maxima or the minima of f32 or 8-bit lines.
Step plan_extremes(const Lines& lines, const ir::Value& output, bool is_max,
                   const Microkernels& fast);

}  // namespace npu::cpu
