#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/elementwise/quantized_binary.h"
#include "backends/cpu/ops/elementwise/real_functions.h"

namespace npu::cpu {
namespace {

using ir::Type;
using Function = ir::Binary::Function;
using enum ir::BinaryFunction;

template <class T>
T float_function(Function function, T a, T b) {
  switch (function) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return a / b;
    case kMaximum:
      return maximum(b, a);
    case kMinimum:
      return minimum(b, a);
    case kSquaredDifference:
      return (a - b) * (a - b);
    case kPrelu:
      return a >= 0 ? a : a * b;
    case kFloorDivide:
      return static_cast<T>(std::floor(double{a} / b));
    case kFloorModulo: {
      const T rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case kRemainder:
      return std::fmod(a, b);
    case kPower:
      return static_cast<T>(std::pow(double{a}, double{b}));
    default:
      return static_cast<T>(std::atan2(double{a}, double{b}));
  }
}

uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

// Wide is int64_t or uint64_t. The caller keeps the low `bits` bits, so results wrap round.
template <class Wide>
uint64_t integer_function(Function function, int bits, Wide a, Wide b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (function) {
    case kAdd:
      return x + y;
    case kSubtract:
      return x - y;
    case kMultiply:
      return x * y;
    case kMaximum:
      return std::max(a, b);
    case kMinimum:
      return std::min(a, b);
    case kSquaredDifference:
      return (x - y) * (x - y);
    case kPrelu:
      return std::cmp_less(a, 0) ? x * y : x;
    case kPower:
      return power(x, y);
    case kAnd:
      return x & y;
    case kOr:
      return x | y;
    case kXor:
      return x ^ y;
    case kShiftRight:
      return a >> std::clamp<Wide>(b, 0, bits - 1);
    case kShiftOutRight:
      return y < static_cast<uint64_t>(bits) ? a >> y : a >> (bits - 1) >> 1;
    case kShiftOutLeft:
      return y < static_cast<uint64_t>(bits) ? x << y : 0;
    default:
      break;
  }
  // The CPU traps on both. A zero was refused already, unless the caller has since overwritten it.
  if (b == 0 || std::cmp_equal(b, -1)) {
    return function == kFloorModulo || function == kRemainder ? 0 : -x;
  }
  const Wide rest = a % b;
  if (function == kRemainder) return rest;
  const bool rounds_down =
      function != kDivide && rest != 0 && std::cmp_less(rest, 0) != std::cmp_less(b, 0);
  if (function == kFloorModulo) return rounds_down ? rest + b : rest;
  return a / b - (rounds_down ? 1 : 0);
}

std::complex<float> complex_function(Function function, std::complex<float> a,
                                     std::complex<float> b) {
  if (function == kMultiply) return a * b;
  return function == kAdd ? a + b : a - b;
}

template <class T>
void compare_strip(const Strip& strip, Function function) {
  zip_strip<T, uint8_t>(strip, [&](T a, T b) { return compare(function, a, b); });
}

std::function<void(const Strip&)> plain_binary(const ir::Binary& binary, Type type) {
  const Function function = binary.function;
  if (type == Type::kPred) {
    return [function](const Strip& strip) {
      // Any byte but 0 is true.
      zip_strip<uint8_t, uint8_t>(strip, [&](bool a, bool b) {
        if (function == kAnd || function == kOr) return function == kAnd ? a && b : a || b;
        return (a == b) == (function == kEqual);
      });
    };
  }
  if (type == Type::kC64) {
    return [function](const Strip& strip) {
      using T = std::complex<float>;
      zip_strip<T, T>(strip, [&](T a, T b) { return complex_function(function, a, b); });
    };
  }
  if (ir::is_float(type)) {
    return [binary, type](const Strip& strip) {
      ir::dispatch<float, double>(type, [&]<class T>() {
        if (binary.is_comparison()) return compare_strip<T>(strip, binary.function);
        zip_strip<T, T>(strip, [&](T a, T b) {
          const T result = float_function(binary.function, a, b);
          return std::min<T>(std::max<T>(result, binary.activation.min), binary.activation.max);
        });
      });
    };
  }
  return [binary, type, bounds = IntegerBounds(binary.activation, type)](const Strip& strip) {
    dispatch_integer(type, [&]<class T>() {
      if (binary.is_comparison()) return compare_strip<T>(strip, binary.function);
      using Wide = std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>;
      zip_strip<T, T>(strip, [&](Wide a, Wide b) {
        return bounds.apply(static_cast<T>(integer_function(binary.function, sizeof(T) * 8, a, b)));
      });
    });
  };
}

Elementwise::Forbidden forbidden_operands(Function function, Type type) {
  if (ir::is_integer(type) && (function == kDivide || function == kFloorDivide ||
                               function == kFloorModulo || function == kRemainder)) {
    return {1, {0, 0}, "and an integer cannot be divided by that"};
  }
  if (ir::is_signed_integer(type) && function == kPower) {
    return {1, {INT64_MIN, -1}, "and an integer cannot be raised to a negative power"};
  }
  return {};
}

// The squares and cubes in exported normalizations and activations, which pow is slow to work out.
std::optional<Elementwise> small_power(const ir::Value& exponent, const Microkernels& fast) {
  if (!exponent.data || exponent.elements() != 1) return std::nullopt;
  const float count = *exponent.data->data<float>();
  if (count != 2 && count != 3) return std::nullopt;
  const auto raise = count == 2 ? fast.elementwise.float_square : fast.elementwise.float_cube;
  return Elementwise{elementwise_name("power", Type::kF32, &fast), 0.4, raise};
}

Elementwise binary_function(const ir::Operands& operands, const Target& target) {
  const auto& binary = operands.attributes<ir::Binary>();
  const Type type = operands.in[0].type;
  if (ir::computes_quantized(operands.in[0]) && depends_on_scales(operands)) {
    return quantized_binary(operands, target);
  }
  const char* name = name_of(binary.function);
  // Only the microkernels for floats clamp.
  if (target.fast != nullptr && (type == Type::kF32 || binary.activation == ir::kNoActivation)) {
    if (binary.function == kPower && type == Type::kF32) {
      if (auto fast = small_power(operands.in[1], *target.fast)) return std::move(*fast);
    }
    if (const auto fast = target.fast->elementwise.binary(binary.function, type)) {
      return {
          elementwise_name(name, type, target.fast), 0.5,
          [fast, activation = binary.activation](const Strip& strip) { fast(strip, activation); }};
    }
  }
  return {elementwise_name(name, type, nullptr), 15, plain_binary(binary, type),
          forbidden_operands(binary.function, type)};
}

std::unique_ptr<Kernel> make_binary(const ir::Operands& operands, const Target& target) {
  return make_elementwise_kernel(binary_function(operands, target));
}

template <int kWidth>
void select_strip(const Strip& strip) {
  const auto* conditions = static_cast<const uint8_t*>(strip.in[0]);
  auto* out = static_cast<std::byte*>(strip.out);
  for (int64_t i = 0; i < strip.count; ++i) {
    const int chosen = conditions[i * strip.step[0]] != 0 ? 1 : 2;
    const auto* from = static_cast<const std::byte*>(strip.in[chosen]);
    std::memmove(out + i * kWidth, from + i * strip.step[chosen] * kWidth, kWidth);
  }
}

std::unique_ptr<Kernel> make_select(const ir::Operands& operands, const Target& target) {
  const Type type = operands.out[0].type;
  const int64_t width = ir::byte_width(type);
  if (const auto fast = target.fast != nullptr ? target.fast->elementwise.select(width) : nullptr) {
    return make_elementwise_kernel({elementwise_name("select", type, target.fast), 0.5, fast});
  }
  const auto select = width == 1   ? select_strip<1>
                      : width == 2 ? select_strip<2>
                      : width == 4 ? select_strip<4>
                                   : select_strip<8>;
  return make_elementwise_kernel({elementwise_name("select", type, nullptr), 3, select});
}

}  // namespace

KernelRows binary_kernels() { return {{&ir::kBinary, make_binary}, {&ir::kSelect, make_select}}; }

}  // namespace npu::cpu
