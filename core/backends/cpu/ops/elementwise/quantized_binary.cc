#include "backends/cpu/ops/elementwise/quantized_binary.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/microkernels/elementwise/quantized_pair.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/elementwise/fixed_point_math.h"
#include "backends/cpu/ops/elementwise/quantized_unary.h"

namespace npu::cpu {
namespace {

using Function = ir::Binary::Function;
using enum ir::BinaryFunction;

struct Scales {
  float first;
  float second;
  float result;
};

// Brings both inputs to steps of one fine scale, which is returned.
double share_scale(QuantizedPair& pair, Scales scales, int shift) {
  const double shared = 2.0 * std::max(scales.first, scales.second);
  pair.shift = shift;
  pair.first = Multiplier::of(scales.first / shared);
  pair.second = Multiplier::of(scales.second / shared);
  return std::ldexp(shared, -shift);
}

// Each input is only shifted right, with ties going away from zero. A multiplier does just that to
// a doubled input, since its first rounding then has nothing to drop.
bool use_shifts(QuantizedPair& pair, Scales scales) {
  const auto first = power_of_two(scales.first);
  const auto second = power_of_two(scales.second);
  const auto result = power_of_two(scales.result);
  if (!first || !second || !result || std::max(*first, *second) != *result) return false;
  pair.shift = 1;
  pair.first = Multiplier::of(std::ldexp(0.5, *first - *result));
  pair.second = Multiplier::of(std::ldexp(0.5, *second - *result));
  pair.result = Multiplier::of(1);
  return true;
}

// Prepares the quick estimate of an 8-bit sum. `fine_step` is the shared scale in steps of the
// result.
QuantizedPair::Estimate estimate_sum(const QuantizedPair& pair, double first, double second,
                                     double fine_step) {
  // The factors get as many fraction bits as leave the sum, a half and the margin within 31 bits.
  const double reach = 255 * (std::fabs(first) + std::fabs(second));
  if (reach > 0x1p16) return {};
  const int shift = std::min(29 - std::ilogb(std::max(reach, 1.0)), 24);
  const int64_t one = int64_t{1} << shift;
  // Each rounded factor is off by a half, times at most 255. The exact sum is off by less than a
  // fine step for each of its three rescalings, and one more covers its multipliers' own errors.
  const auto error = static_cast<uint64_t>(256 + std::ceil(std::ldexp(4 * fine_step, shift)));
  const auto doubt = static_cast<int64_t>(std::bit_ceil(2 * error));
  if (doubt >= one) return {};
  const int64_t first_factor = std::llround(std::ldexp(first, shift));
  const int64_t second_factor = std::llround(std::ldexp(second, shift));
  const int64_t offset = (one + doubt) / 2 - first_factor * pair.first_zero_point -
                         second_factor * pair.second_zero_point;
  return {static_cast<int32_t>(first_factor), static_cast<int32_t>(second_factor),
          static_cast<int32_t>(offset), shift, static_cast<int32_t>(one - doubt)};
}

void prepare_sum(QuantizedPair& pair, const ir::Binary& binary, Scales scales, bool is_8_bit) {
  if (!is_8_bit && binary.shifts_power_of_two_scales && use_shifts(pair, scales)) return;
  const double fine_step = share_scale(pair, scales, is_8_bit ? 20 : 15) / scales.result;
  pair.result = Multiplier::of(fine_step);
  if (!is_8_bit) return;
  const double sign = binary.function == kAdd ? 1 : -1;
  pair.estimate = estimate_sum(pair, double{scales.first} / scales.result,
                               sign * scales.second / scales.result, fine_step);
}

QuantizedPair prepare(const ir::Operands& operands) {
  const auto& binary = operands.attributes<ir::Binary>();
  const ir::Value& output = operands.out[0];
  const Scales scales{operands.in[0].scale(), operands.in[1].scale(), output.scale()};
  const bool is_8_bit = ir::is_8_bit_integer(operands.in[0].type);
  QuantizedPair pair{operands.in[0].zero_point(), operands.in[1].zero_point(), output.zero_point()};
  if (binary.is_comparison()) {
    pair.max = 1;
    pair.shift = 8;
    pair.first = Multiplier::of(scales.first);
    pair.second = Multiplier::of(scales.second);
    return pair;
  }
  const ir::IntegerRange range = binary.activation.range_in(output);
  pair.min = static_cast<int32_t>(range.min);
  pair.max = static_cast<int32_t>(range.max);
  if (binary.function == kAdd || binary.function == kSubtract) {
    prepare_sum(pair, binary, scales, is_8_bit);
  } else if (binary.function == kSquaredDifference) {
    const double shared = share_scale(pair, scales, is_8_bit ? 7 : 0);
    pair.result = Multiplier::of(shared * shared / scales.result);
  } else if (binary.function == kDivide) {
    pair.result = Multiplier::of(scales.first / (scales.second * scales.result));
  } else {
    pair.first = Multiplier::of(scales.first / scales.result);
    pair.result = Multiplier::of(scales.first * scales.second / scales.result);
  }
  return pair;
}

// Divides by way of the divisor's reciprocal, with both numbers shifted to fill 32 bits.
int32_t quotient(int32_t dividend, int32_t divisor, Multiplier result) {
  if (divisor == 0) return dividend == 0 ? 0 : (dividend > 0 ? INT32_MAX : INT32_MIN);
  if (divisor < 0) {
    dividend = -dividend;
    divisor = -divisor;
  }
  const int divisor_bits = std::bit_width(static_cast<uint32_t>(divisor));
  const int64_t fraction = (int64_t{divisor} << (32 - divisor_bits)) - (int64_t{1} << 31);
  const auto reciprocal =
      static_cast<int32_t>(saturate<32>(2 * fixed_half_reciprocal<32>(fraction)));
  const int headroom = __builtin_clrsb(dividend);
  result.exponent = std::max(result.exponent - (divisor_bits - 1) - headroom, -62);
  return result.rescale(Multiplier{reciprocal, headroom}.rescale(dividend));
}

// Between integers that have lost their zero points.
int32_t combine(Function function, const QuantizedPair& pair, int32_t a, int32_t b) {
  if (function == kDivide) return quotient(a, b, pair.result);
  if (function == kPrelu && a >= 0) return pair.first.rescale(a);
  if (function == kMultiply || function == kPrelu) return pair.result.rescale(a * b);
  const int32_t first = pair.first.rescale(a << pair.shift);
  const int32_t second = pair.second.rescale(b << pair.shift);
  if (function == kAdd) return pair.result.rescale(first + second);
  if (function == kSubtract) return pair.result.rescale(first - second);
  if (function != kSquaredDifference) return compare(function, first, second) ? 1 : 0;
  return pair.result.rescale((first - second) * (first - second));
}

Elementwise apply_pair(Function function, ir::Type type, const QuantizedPair& pair,
                       const Target& target) {
  if (target.fast != nullptr) {
    if (const auto fast = target.fast->scaled.binary(function, type)) {
      return {elementwise_name(name_of(function), type, target.fast), 0.7,
              [fast, pair](const Strip& strip) { fast(strip, pair); }};
    }
  }
  return {elementwise_name(name_of(function), type, nullptr), 30, [=](const Strip& strip) {
            // A comparison's inputs are 8 bits wide here, as its result is.
            ir::dispatch<int8_t, uint8_t, int16_t>(type, [&]<class T>() {
              zip_strip<T, T>(strip, [&](int32_t a, int32_t b) {
                const int64_t result =
                    combine(function, pair, a - pair.first_zero_point, b - pair.second_zero_point);
                return std::min<int64_t>(
                    std::max<int64_t>(result + pair.result_zero_point, pair.min), pair.max);
              });
            });
          }};
}

}  // namespace

bool depends_on_scales(const ir::Operands& operands) {
  const auto& binary = operands.attributes<ir::Binary>();
  if (binary.is_comparison()) return ir::is_8_bit_integer(operands.in[0].type);
  return binary.function != kMaximum && binary.function != kMinimum;
}

Elementwise quantized_binary(const ir::Operands& operands, const Target& target) {
  return apply_pair(operands.attributes<ir::Binary>().function, operands.in[0].type,
                    prepare(operands), target);
}

Elementwise fixed_point_sum(const ir::QuantizedBinary& sum, ir::Type type, const Target& target) {
  QuantizedPair pair{sum.a.zero_point, sum.b.zero_point, sum.result.zero_point};
  pair.min = static_cast<int32_t>(sum.range.min);
  pair.max = static_cast<int32_t>(sum.range.max);
  prepare_sum(pair, {kAdd}, {sum.a.scale, sum.b.scale, sum.result.scale}, true);
  return apply_pair(kAdd, type, pair, target);
}

}  // namespace npu::cpu
