#include "ir/difference.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "base/text.h"

namespace npu::ir {
namespace {

// Of the elements that are finite on both sides.
struct Errors {
  // The root mean square.
  double typical = 0;
  double largest = 0;
  size_t worst = 0;
};

Errors measure_errors(std::span<const float> got, std::span<const float> expected) {
  Errors errors;
  for (size_t at = 0; at < got.size(); ++at) {
    const double error = std::abs(double{got[at]} - expected[at]);
    if (!std::isfinite(error)) continue;
    if (error > errors.largest) errors.worst = at;
    errors.largest = std::max(errors.largest, error);
    errors.typical += error * error / static_cast<double>(got.size());
  }
  errors.typical = std::sqrt(errors.typical);
  return errors;
}

// Of the finite elements.
struct Spread {
  float least = INFINITY;
  float most = -INFINITY;
  double deviation = 0;
};

Spread measure_spread(std::span<const float> values) {
  Spread spread;
  double sum = 0;
  double squares = 0;
  double count = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    spread.least = std::min(spread.least, value);
    spread.most = std::max(spread.most, value);
    sum += value;
    squares += double{value} * value;
    ++count;
  }
  if (count == 0) return {0, 0, 0};
  spread.deviation = std::sqrt(std::max(squares / count - std::pow(sum / count, 2), 0.0));
  return spread;
}

}  // namespace

void nudge(const Value& input, std::span<float> reals) {
  if (!input.is_quantized() && !is_float(input.type)) return;
  const Spread spread = measure_spread(reals);
  const float step = input.is_quantized() ? std::ranges::min(input.quantization.scales)
                                          : (spread.most - spread.least) / 255;
  for (size_t at = 0; at < reals.size(); ++at)
    reals[at] += step * (static_cast<float>(random_bits(0, at) % 3) - 1);
}

std::string find_difference(const Value& output, std::span<const float> got,
                            std::span<const float> expected, std::span<const float> nudged) {
  // The typical error may be this share of the values' standard deviation, and the largest this
  // share of their range.
  constexpr double kTypicalShare = 0.25;
  constexpr double kLargestShare = 0.4;
  constexpr double kNudges = 2;
  constexpr double kSteps = 2;
  // An NPU may compute floats in halves.
  constexpr double kFloatPrecision = 2e-3;

  const auto describe = [&](size_t at) {
    return cat("element ", at, " is ", got[at], " for ", expected[at]);
  };
  for (size_t at = 0; at < got.size(); ++at) {
    const bool is_same =
        got[at] == expected[at] || (std::isnan(got[at]) && std::isnan(expected[at]));
    if (!is_same && !(std::isfinite(got[at]) && std::isfinite(expected[at]))) return describe(at);
  }
  const Errors errors = measure_errors(got, expected);
  const Errors noise =
      nudged.size() == expected.size() ? measure_errors(nudged, expected) : Errors();
  const auto [least, most, deviation] = measure_spread(expected);
  const double rounding = output.is_quantized()
                              ? kSteps * std::ranges::max(output.quantization.scales)
                              : kFloatPrecision * std::max({most, -least, 1e-3F});
  if (errors.largest >
      std::max({kLargestShare * (most - least), 4 * rounding, kNudges * noise.largest})) {
    return cat(describe(errors.worst), ", among values from ", least, " to ", most);
  }
  if (errors.typical <= std::max({kTypicalShare * deviation, rounding, kNudges * noise.typical}))
    return "";
  return cat("its elements are typically ", static_cast<float>(errors.typical),
             " off, and have a standard deviation of ", static_cast<float>(deviation));
}

}  // namespace npu::ir
