#include <complex>
#include <utility>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/elementwise/quantized_unary.h"
#include "backends/cpu/ops/elementwise/real_functions.h"

namespace npu::cpu {
namespace {

using ir::Type;
using enum ir::UnaryFunction;

template <class T>
T integer_function(ir::Unary::Function function, IntegerBounds bounds, T x) {
  const auto bits = static_cast<uint64_t>(x);
  const bool is_negative = std::cmp_less(x, 0);
  switch (function) {
    case kClamp:
      return bounds.apply(x);
    case kAbs:
      return static_cast<T>(is_negative ? -bits : bits);
    case kNegate:
      return static_cast<T>(-bits);
    case kSign:
      return static_cast<T>(is_negative ? -1 : (x != 0 ? 1 : 0));
    default:
      return static_cast<T>(bits * bits);
  }
}

float complex_function(ir::Unary::Function function, std::complex<float> z) {
  if (function != kMagnitude) return function == kRealPart ? z.real() : z.imag();
  // In double the squares cannot overflow, and it is many times faster than hypot.
  return static_cast<float>(std::sqrt(double{z.real()} * z.real() + double{z.imag()} * z.imag()));
}

std::function<void(const Strip&)> plain_unary(const ir::Unary& unary, Type type) {
  if (type == Type::kPred) {
    return [](const Strip& strip) { map_strip<uint8_t, uint8_t>(strip, std::logical_not<>()); };
  }
  if (type == Type::kC64) {
    return [function = unary.function](const Strip& strip) {
      map_strip<std::complex<float>, float>(
          strip, [&](std::complex<float> z) { return complex_function(function, z); });
    };
  }
  if (ir::is_float(type)) {
    return [unary, type](const Strip& strip) {
      ir::dispatch<float, double>(type, [&]<class T>() {
        map_strip<T, T>(strip, [&](T x) { return real_function(unary, x); });
      });
    };
  }
  return [function = unary.function, type,
          bounds = IntegerBounds(unary.bounds, type)](const Strip& strip) {
    dispatch_integer(type, [&]<class T>() {
      map_strip<T, T>(strip, [&](T x) { return integer_function(function, bounds, x); });
    });
  };
}

std::unique_ptr<Kernel> make_unary(const ir::Operands& operands, const Target& target) {
  const auto& unary = operands.attributes<ir::Unary>();
  const ir::Value& input = operands.in[0];
  const char* name = name_of(unary.function);
  if (ir::computes_quantized(input)) {
    Elementwise mapped =
        map_integers(name, operands, target, quantized_unary(unary, input, operands.out[0]));
    if (unary.function == kSqrt || unary.function == kRsqrt) {
      mapped.forbidden = {0,
                          {INT64_MIN, input.zero_point() - 1},
                          "which stands for a negative number and has no root"};
    }
    return make_elementwise_kernel(std::move(mapped));
  }
  if (target.fast != nullptr && input.type == Type::kPred) {
    return make_elementwise_kernel({elementwise_name(name, input.type, target.fast), 0.1,
                                    target.fast->elementwise.negate_preds});
  }
  if (target.fast != nullptr && input.type == Type::kF32) {
    if (const auto fast = target.fast->float_unary.choose(unary.function)) {
      return make_elementwise_kernel({elementwise_name(name, input.type, target.fast),
                                      unary.function <= kSquare ? 0.4 : 1.2,
                                      [fast, unary](const Strip& strip) { fast(strip, unary); }});
    }
  }
  return make_elementwise_kernel(
      {elementwise_name(name, input.type, nullptr), 30, plain_unary(unary, input.type)});
}

}  // namespace

KernelRows unary_kernels() { return {{&ir::kUnary, make_unary}}; }

}  // namespace npu::cpu
