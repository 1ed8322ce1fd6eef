#pragma once

#include <algorithm>
#include <limits>

#include "ir/fields.h"
#include "ir/value.h"

namespace npu::ir {

// A clamp on an operator's result, in real units: every activation that fuses is one.
struct Activation {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  float min = -kInfinity;
  float max = kInfinity;

  bool operator==(const Activation&) const = default;
  // NaN passes through.
  float apply(float value) const { return std::min(std::max(value, min), max); }
  // The stored values that an integer result is held to.
  IntegerRange range_in(const Value& result) const;
};
NPU_FIELDS(Activation, min, max)

inline constexpr Activation kNoActivation;
inline constexpr Activation kRelu{0, Activation::kInfinity};
inline constexpr Activation kRelu6{0, 6};
inline constexpr Activation kReluMinus1To1{-1, 1};

}  // namespace npu::ir
