#pragma once

#include <cstdint>

#include "backends/cpu/microkernels/fixed_point.h"

namespace npu::cpu {

// What a function of two quantized inputs needs. Below, a and b have lost their zero points, and
// R(x, m) is m.rescale(x). The result gains its zero point, and is held to [min, max].
//   sum                 R(R(a << shift, first) +- R(b << shift, second), result)
//   squared difference  R((R(a << shift, first) - R(b << shift, second))^2, result)
//   product             R(a * b, result)
//   PReLU               a >= 0 ? R(a, first) : R(a * b, result)
struct QuantizedPair {
  int32_t first_zero_point;
  int32_t second_zero_point;
  int32_t result_zero_point;
  int32_t min;
  int32_t max;
  int shift;
  Multiplier first;
  Multiplier second;
  Multiplier result;

  // A sum is close to (stored a * first + stored b * second + offset) >> shift, which costs a third
  // as much. They can differ only next to a rounding boundary, where no bit of `margin` is set in
  // the number being shifted. With no bits in `margin` the estimate is never trusted.
  struct Estimate {
    int32_t first;
    int32_t second;
    int32_t offset;
    int shift;
    int32_t margin;
  } estimate;
};

}  // namespace npu::cpu
