#pragma once

// What the elementwise functions mean for real numbers: the float reference, and the source of
// quantized tables.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/ops/elementwise.h"

namespace npu::cpu {

// As std::max and std::min, but a NaN on either side gives NaN.
template <class T>
T maximum(T a, T b) {
  return std::isnan(b) ? b : std::max(a, b);
}
template <class T>
T minimum(T a, T b) {
  return std::isnan(b) ? b : std::min(a, b);
}

// C libraries differ in the last bit of their float functions. Worked out in double and then
// rounded, a result is the same everywhere in all but about one case in 2^28.
template <class T>
T real_function(const ir::Unary& unary, T x) {
  using enum ir::UnaryFunction;
  const double wide = x;
  const auto rounded = [](double result) { return static_cast<T>(result); };
  switch (unary.function) {
    case kClamp:
      return std::min<T>(std::max<T>(x, unary.bounds.min), unary.bounds.max);
    case kAbs:
      return std::fabs(x);
    case kNegate:
      return -x;
    case kSign:
      return std::isnan(x) ? x : static_cast<T>((x > 0 ? 1 : 0) - (x < 0 ? 1 : 0));
    case kSquare:
      return x * x;
    case kSqrt:
      return std::sqrt(x);
    case kRsqrt:
      return 1 / std::sqrt(x);
    case kExp:
      return rounded(std::exp(wide));
    case kLog:
      return rounded(std::log(wide));
    case kSin:
      return rounded(std::sin(wide));
    case kCos:
      return rounded(std::cos(wide));
    case kTanh:
      return rounded(std::tanh(wide));
    case kErf:
      return rounded(std::erf(wide));
    case kLogistic:
      // Below this the exponential would overflow a float, and the result is still above 0.
      return x < -80 ? rounded(std::exp(wide)) : 1 / (1 + rounded(std::exp(-wide)));
    case kHardSwish:
      return x * (std::min<T>(std::max<T>(x + 3, 0), 6) / 6);
    case kLeakyRelu:
      return x > 0 ? x : x * unary.alpha;
    case kElu:
      return x < 0 ? unary.alpha * rounded(std::expm1(wide)) : x;
    case kGelu:
      return x / 2 * rounded(std::erfc(double{x * (-std::numbers::sqrt2_v<T> / 2)}));
    case kGeluTanh: {
      const T inner = rounded(std::numbers::sqrt2 * std::numbers::inv_sqrtpi) *
                      (x + rounded(0.044715) * x * x * x);
      return x / 2 * (1 + rounded(std::tanh(double{inner})));
    }
    case kSilu:
      return rounded(wide / (1 + std::exp(-wide)));
    case kSoftplus:
      return rounded(std::max(wide, 0.0) + std::log1p(std::exp(-std::fabs(wide))));
    case kFloor:
      return std::floor(x);
    case kCeil:
      return std::ceil(x);
    case kRound:
      return std::nearbyint(x);
    case kExpm1:
      return rounded(std::expm1(wide));
    case kLog1p:
      return rounded(std::log1p(wide));
    case kTan:
      return rounded(std::tan(wide));
    case kAsin:
      return rounded(std::asin(wide));
    case kAcos:
      return rounded(std::acos(wide));
    case kAtan:
      return rounded(std::atan(wide));
    case kSinh:
      return rounded(std::sinh(wide));
    case kCosh:
      return rounded(std::cosh(wide));
    case kAsinh:
      return rounded(std::asinh(wide));
    case kAcosh:
      return rounded(std::acosh(wide));
    case kAtanh:
      return rounded(std::atanh(wide));
    default:
      return x;
  }
}

}  // namespace npu::cpu
