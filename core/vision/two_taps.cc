#include "vision/two_taps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "backends/cpu/microkernels/pixels.h"

namespace npu::vision {
namespace {

// Compilers make one vector instruction of this.
int16_t high_product(int16_t a, int16_t b) { return static_cast<int16_t>(a * b >> 16); }

// In 128ths of a level, rounded down. `pull` is the farther one's weight out of -65536, which fits
// 16 bits even for a half.
int16_t blend_pair(uint8_t nearer, uint8_t farther, int16_t pull) {
  const auto start = static_cast<int16_t>(nearer << 7);
  const auto gap = static_cast<int16_t>(start - (farther << 7));
  return static_cast<int16_t>(start + high_product(gap, pull));
}

}  // namespace

std::vector<TwoTaps> list_two_taps(int64_t size, Extent extent, int64_t count) {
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

void blend_corners(const CornerBlend& blend) {
  std::array<int16_t, cpu::kPixelRun> nearer_weights{};
  std::array<int16_t, cpu::kPixelRun> farther_weights{};
  for (size_t row = 0; row < blend.down.size(); ++row) {
    farther_weights[row] = blend.down[row].share;
    nearer_weights[row] = static_cast<int16_t>(TwoTaps::kWhole - blend.down[row].share);
  }
  uint8_t* target = blend.target;
  for (const TwoTaps& taps : blend.across) {
    const int64_t first = blend.origin + taps.nearer * blend.source_stride;
    const int64_t second = blend.origin + taps.farther * blend.source_stride;
    const auto pull = static_cast<int16_t>(taps.share * (-65536 / TwoTaps::kWhole));
    // The compiler uses vectors only if it sees that the sources are not written.
    std::array<uint8_t, cpu::kPixelRun> levels;
    for (int64_t row = 0; row < cpu::kPixelRun; ++row) {
      const auto quarters_from = [&](const uint8_t* band, int16_t weight) {
        return high_product(blend_pair(band[first + row], band[second + row], pull), weight);
      };
      const auto quarters =
          static_cast<uint16_t>(quarters_from(blend.nearer, nearer_weights[row]) +
                                quarters_from(blend.farther, farther_weights[row]) + 2);
      levels[row] = static_cast<uint8_t>(quarters >> 2);
    }
    std::memcpy(target, levels.data(), levels.size());
    target += blend.target_stride;
  }
}

}  // namespace npu::vision
