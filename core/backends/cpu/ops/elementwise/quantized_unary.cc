#include "backends/cpu/ops/elementwise/quantized_unary.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/ops/elementwise/fixed_point_math.h"
#include "backends/cpu/ops/elementwise/real_functions.h"

namespace npu::cpu {
namespace {

using enum ir::UnaryFunction;

struct UnaryScales {
  float in;
  float out;
};

// Rounds away from zero. The limit is beyond every quantized type, and NaN becomes 0.
int64_t to_steps(float steps) {
  return std::isnan(steps) ? 0 : std::lround(std::clamp(steps, -0x1p20F, 0x1p20F));
}

// TFLite's tables take the logarithm of what is not positive as the lowest output, and its inverse
// root as the highest.
float tabulated(const ir::Unary& unary, float x, const ir::Value& output) {
  if (x > 0 || (unary.function != kLog && unary.function != kRsqrt)) return real_function(unary, x);
  const ir::IntegerRange range = ir::integer_range(output.type);
  const int64_t end = unary.function == kLog ? range.min : range.max;
  return static_cast<float>(end - output.zero_point()) * output.scale();
}

IntegerFunction rounded_real(const ir::Unary& unary, float input_scale, const ir::Value& output) {
  return [=, inverse = 1 / output.scale()](int64_t x) {
    return to_steps(tabulated(unary, input_scale * static_cast<float>(x), output) * inverse);
  };
}

// s16: straight lines between 513 points, each moved to share the error with the middle of its
// line.
IntegerFunction interpolated(const ir::Unary& unary, UnaryScales scales, const ir::Value& output) {
  constexpr int kLines = 512;
  const float first = scales.in * INT16_MIN;
  const float last = scales.in * INT16_MAX;
  const float spacing = (last - first) / kLines;
  const float inverse = 65536 / (scales.out * INT16_MAX - scales.out * INT16_MIN);
  const auto steps_at = [&](float x) { return tabulated(unary, x, output) * inverse; };
  std::array<int16_t, kLines + 1> points{};
  for (int line = 0; line < kLines; ++line) {
    const float x = first + static_cast<float>(line) * spacing;
    const float start = std::round(steps_at(x));
    const float end = steps_at(first + static_cast<float>(line + 1) * spacing);
    const float error = std::round((end + start) / 2) - std::round(steps_at(x + spacing / 2));
    const float point = std::isfinite(error) ? start - std::round(error / 2) : start;
    points[line] = static_cast<int16_t>(saturate<16>(to_steps(point)));
  }
  points[kLines] = static_cast<int16_t>(saturate<16>(to_steps(steps_at(last))));
  return [points](int64_t x) {
    const int64_t line = (x >> 7) + kLines / 2;
    return points[line] + shift_ties_up((points[line + 1] - points[line]) * (x & 127), 7);
  };
}

// s16 logistic and tanh, from one table of the logistic function at steps of 1/24.
IntegerFunction sigmoid_16(bool is_tanh, float input_scale) {
  const auto curve = [](double step) { return 65536 / (1 + std::exp(-step / 24)); };
  std::array<uint16_t, 257> points{};
  for (int step = 0; step < 255; ++step) {
    const double bulge = 2 * curve(step + 0.5) - curve(step) - curve(step + 1);
    points[step] = static_cast<uint16_t>(std::lround(curve(step) + bulge / 4));
  }
  points[255] = points[256] = UINT16_MAX;

  const int power = power_of_two(input_scale).value_or(0);
  const bool snaps = power == -12 || (is_tanh && power == -11);
  double ratio = 12288 * (snaps ? std::ldexp(1.0, power) : double{input_scale});
  int shift = 0;
  for (; ratio <= 16383.5 && shift < 31; ++shift) ratio *= 2;
  const auto factor = static_cast<int64_t>(std::min(ratio, 0x1p31));

  return [=](int64_t x) {
    const int64_t position = shift_ties_up(x * factor, shift);
    const int bits = is_tanh ? 8 : 9;
    // Written without branches, which data would defeat.
    const int64_t step = std::min<int64_t>(std::abs(position) >> bits, 255);
    const int64_t along = std::abs(position) & ((1 << bits) - 1);
    const int64_t exact = (points[step] << bits) + along * (points[step + 1] - points[step]);
    const int64_t level = std::min<int64_t>(
        is_tanh ? shift_ties_up(exact, 8) - 32768 : shift_ties_up(exact, 10), INT16_MAX);
    const int64_t middle = is_tanh ? 0 : 16384;
    return middle + (level - middle) * (position >> 63 | 1);
  };
}

// x times a gate that rises from 0 to 1 across [-3, 3], in 16-bit fractions.
IntegerFunction hard_swish_8(Multiplier result, float input_scale) {
  const Multiplier slope = Multiplier::of(input_scale / 128 / (3.0F / 32768));
  return [=](int64_t x) {
    constexpr auto times = multiply_fractions<16>;
    const int64_t fine = x * 128;
    int64_t gate = 0;
    if (slope.exponent > 0) {
      const int64_t raised = saturate<16>(fine << std::min(slope.exponent - 1, 16));
      gate = saturate<16>(2 * times(raised, slope.mantissa_16()));
    } else {
      gate = shift_ties_away(times(fine, slope.mantissa_16()), -slope.exponent);
    }
    const int64_t gated = (gate + 32768) / 2 * times(fine, result.mantissa_16()) / 32768;
    return shift_ties_away(gated, -result.exponent);
  };
}

IntegerFunction rsqrt_8(UnaryScales scales) {
  const Multiplier result = Multiplier::of(0x1p-20 / (std::sqrt(scales.in) * scales.out));
  return [=](int64_t x) {
    if (x <= 0) return INT16_MAX;
    Multiplier root = fixed_inverse_root(x);
    root.exponent += 20;
    return result.rescale(root.rescale(1));
  };
}

}  // namespace

IntegerFunction quantized_unary(const ir::Unary& unary, const ir::Value& input,
                                const ir::Value& output) {
  const UnaryScales scales{input.scale(), output.scale()};
  const Multiplier ratio = Multiplier::of(scales.in / scales.out);
  const bool is_8_bit = ir::is_8_bit_integer(input.type);
  const bool is_symmetric_16 = !is_8_bit && input.zero_point() == 0 && output.zero_point() == 0;
  switch (unary.function) {
    case kClamp:
      return [ratio, range = unary.bounds.range_in(output), zero = output.zero_point()](int64_t x) {
        const int64_t rescaled = ratio.rescale(static_cast<int32_t>(x));
        return std::min(std::max(rescaled, range.min - zero), range.max - zero);
      };
    case kAbs:
      return [ratio](int64_t x) { return ratio.rescale(static_cast<int32_t>(std::abs(x))); };
    case kLeakyRelu:
      return [ratio, leak = Multiplier::of(scales.in * unary.alpha / scales.out)](int64_t x) {
        return (x >= 0 ? ratio : leak).rescale(static_cast<int32_t>(x));
      };
    case kHardSwish: {
      const Multiplier result = Multiplier::of(scales.in / 128 / scales.out);
      if (is_8_bit && result.exponent <= 0) return hard_swish_8(result, scales.in);
      break;
    }
    case kLogistic:
    case kTanh:
      if (is_symmetric_16 && power_of_two(scales.out) == -15) {
        return sigmoid_16(unary.function == kTanh, scales.in);
      }
      break;
    case kRsqrt:
      if (is_8_bit) return rsqrt_8(scales);
      [[fallthrough]];
    case kExp:
    case kLog:
      if (is_symmetric_16) return interpolated(unary, scales, output);
      break;
    default:
      break;
  }
  return rounded_real(unary, scales.in, output);
}

std::optional<int> power_of_two(float scale) {
  const double power = std::log2(double{scale});
  if (std::fabs(power - std::round(power)) >= 1e-3) return std::nullopt;
  return static_cast<int>(std::lround(power));
}

}  // namespace npu::cpu
