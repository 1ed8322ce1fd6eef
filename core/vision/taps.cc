#include "vision/taps.h"

#include <algorithm>
#include <cmath>

namespace npu::vision {

Taps::Taps(int64_t size, Extent extent, int64_t count, bool is_antialiased) : starts(count) {
  const double scale = extent.length / static_cast<double>(count);
  const double radius = is_antialiased ? std::max(scale, 1.0) : 1.0;
  const auto centre = [&](int64_t index) {
    return extent.start + (static_cast<double>(index) + 0.5) * scale - 0.5;
  };
  // Samples [begin, end) are those nearer to the centre than the radius.
  std::vector<int64_t> ends(count);
  for (int64_t index = 0; index < count; ++index) {
    starts[index] = std::max(static_cast<int32_t>(std::floor(centre(index) - radius)) + 1, 0);
    ends[index] = std::min(static_cast<int64_t>(std::ceil(centre(index) + radius)), size);
    taps = std::max(taps, ends[index] - starts[index]);
  }

  const int64_t padded = taps + taps % 2;
  weights.resize(count * padded);
  std::vector<double> sums(taps);
  for (int64_t index = 0; index < count; ++index) {
    const int64_t start = std::min<int64_t>(starts[index], size - taps);
    starts[index] = static_cast<int32_t>(start);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      total += std::max(radius - std::abs(static_cast<double>(start + tap) - centre(index)), 0.0);
      sums[tap] = total;
    }
    // Rounding the running sum, and not each weight, makes them add up exactly.
    const double to_halves = (2 << cpu::kFilterBits) / total;
    int before = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int sum = (static_cast<int>(sums[tap] * to_halves) + 1) / 2;
      weights[index * padded + tap] = static_cast<int16_t>(sum - before);
      before = sum;
    }
  }
}

std::vector<cpu::TwoTaps> list_two_taps(int64_t size, Extent extent, int64_t count) {
  using cpu::TwoTaps;
  // OpenCV divides twice, and keeps the place as a float. Both decide how a weight rounds.
  const double step = 1 / (static_cast<double>(count) / extent.length);
  const auto inside = [&](float sample) {
    return static_cast<int32_t>(std::clamp(sample, 0.0F, static_cast<float>(size - 1)));
  };
  std::vector<TwoTaps> taps(count);
  for (int64_t index = 0; index < count; ++index) {
    const auto place =
        static_cast<float>(extent.start + (static_cast<double>(index) + 0.5) * step - 0.5);
    const float before = std::floor(place);
    const auto share = static_cast<int16_t>(std::lrint((place - before) * TwoTaps::kWhole));
    const auto rest = static_cast<int16_t>(TwoTaps::kWhole - share);
    taps[index] = share <= rest ? TwoTaps{inside(before), inside(before + 1), share}
                                : TwoTaps{inside(before + 1), inside(before), rest};
    if (taps[index].share == 0) taps[index].farther = taps[index].nearer;
  }
  return taps;
}

}  // namespace npu::vision
