#include "backends/cpu/microkernels/fixed_point.h"

#include <cmath>

namespace npu::cpu {

Multiplier Multiplier::of(double ratio) {
  // A product of float scales can overflow, and then saturates every result but zero.
  if (std::isnan(ratio) || ratio == 0) return {};
  int exponent = 0;
  const double fraction = std::frexp(std::clamp(ratio, -0x1p60, 0x1p60), &exponent);
  auto mantissa = static_cast<int64_t>(fraction * 0x1p31 + std::copysign(0.5, fraction));
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  if (exponent < -31) return {};
  return {static_cast<int32_t>(mantissa), exponent};
}

}  // namespace npu::cpu
