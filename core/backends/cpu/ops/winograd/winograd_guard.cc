#include "backends/cpu/ops/winograd/winograd_guard.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "backends/cpu/engine/loops.h"
#include "ir/ops/linear.h"

namespace npu::cpu {
namespace {

// How many times the mean pixel of any window the largest pixel of the patch may be. Below 9, a
// lone outlier is refused even where all the windows hold it.
constexpr float kMostSpread = 8;
// The product of these two is far enough below the largest float that no sum of terms overflows.
constexpr float kLargestWinogradWeight = 0x1p30F;
constexpr float kLargestMagnitude = 0x1p70F;
// Importance runs from 1 up, so that no input but zero measures as zero.
constexpr float kMostImportance = 0x1p20F;
constexpr int64_t kMeasures = 2;
// A filter hardly reads a channel whose weights are this small beside its largest.
constexpr float kNegligibleWeight = 0x1p-10F;

// The magnitudes of four neighbouring pixels, or of the windows that start at them.
using FourPixels = float __attribute__((vector_size(16)));

// Each measure's map of magnitudes has the padding, and room to read four windows from the last
// column.
int64_t map_rows(const Convolution& shape) { return shape.rows.output + 2; }
int64_t map_columns(const Convolution& shape) { return shape.columns.output + 5; }

FourPixels larger(FourPixels a, FourPixels b) { return a > b ? a : b; }

// The largest weight of one filter for each input channel, and for each tap. They are the bits of
// magnitudes, which order as the magnitudes do, with NaN on top.
struct FilterProfile {
  FilterProfile(const int32_t* weights, int64_t depth) : channels(depth) {
    for (int32_t& tap : taps) {
      for (int64_t k = 0; k < depth; ++k) {
        channels[k] = std::max(channels[k], weights[k] & INT32_MAX);
        tap = std::max(tap, weights[k] & INT32_MAX);
      }
      weights += depth;
    }
  }

  float largest() const { return std::bit_cast<float>(std::ranges::max(taps)); }
  // Such a filter reads a mask among features, say, or a row of the window. The pixels' magnitudes
  // say little about the part that it reads.
  bool is_partial() const {
    const auto negligible = std::bit_cast<int32_t>(largest() * kNegligibleWeight);
    const auto unread =
        std::ranges::count_if(channels, [=](int32_t bits) { return bits <= negligible; });
    return std::ranges::min(taps) == 0 || 2 * unread >= std::ssize(channels);
  }

  std::vector<int32_t> channels;
  std::array<int32_t, 9> taps{};
};

// `line` is the patch's first pixel in a map of magnitudes.
bool is_even(const float* line, int64_t stride, int64_t rows, int64_t columns) {
  // These have a lane for each column of windows. A NaN gets into the total, whatever it does to
  // the others.
  FourPixels most{};
  FourPixels total{};
  FourPixels least = kLargestMagnitude - FourPixels{};
  FourPixels above[2] = {};
  for (int64_t y = 0; y < rows + 2; ++y, line += stride) {
    FourPixels cells[3];
    for (int x = 0; x < 3; ++x) std::memcpy(&cells[x], line + x, sizeof(FourPixels));
    const FourPixels sum = cells[0] + cells[1] + cells[2];
    const FourPixels window = above[0] + above[1] + sum;
    most = larger(most, larger(cells[0], larger(cells[1], cells[2])));
    total += sum;
    if (y >= 2) least = window < least ? window : least;
    above[0] = std::exchange(above[1], sum);
  }
  float largest = 0;
  float least_window = kLargestMagnitude;
  for (int64_t x = 0; x < columns; ++x) {
    if (!(total[x] <= kLargestMagnitude)) return false;
    largest = std::max<float>(largest, most[x]);
    least_window = std::min<float>(least_window, least[x]);
  }
  return 9 * largest <= kMostSpread * least_window;
}

}  // namespace

std::optional<WinogradGuard> WinogradGuard::for_weights(const ir::Value& weights,
                                                        const WinogradMicrokernels& kernels) {
  if (ir::has_exact_filter(weights, 0)) return std::nullopt;
  const int64_t depth = weights.shape[3];
  std::vector<float> importance(kMeasures * depth, 1);
  for (int64_t filter = 0; filter < weights.shape[0]; ++filter) {
    const FilterProfile profile(weights.data->data<int32_t>() + filter * 9 * depth, depth);
    const float top = profile.largest();
    if (top == 0) continue;
    if (!(top <= kLargestWinogradWeight) || profile.is_partial()) return std::nullopt;
    for (int64_t k = 0; k < depth; ++k) {
      const float share = std::bit_cast<float>(profile.channels[k]) / top;
      importance[depth + k] = std::max(importance[depth + k], share * kMostImportance);
    }
  }
  return WinogradGuard(kernels, std::move(importance));
}

int64_t WinogradGuard::scratch_bytes(const Convolution& shape) {
  return shape.batch * map_rows(shape) * kMeasures * map_columns(shape) * int64_t{sizeof(float)};
}

// The maps' rows alternate, so that the second measure finds the pixels in the first-level cache.
void WinogradGuard::measure(const StepContext& context, const Convolution& shape) const {
  const int64_t rows = map_rows(shape);
  const int64_t left = shape.columns.pad_before;
  const double cycles = static_cast<double>(shape.depth) / 4 + 8;
  const auto measure_part = [&](int64_t line, int64_t first, int64_t end) {
    float* magnitudes = context.scratch<float>() + line * kMeasures * map_columns(shape);
    const int64_t row = shape.rows.source(line % rows, 0);
    const int64_t from = std::max(first, left);
    const int64_t count = std::min(end, left + shape.columns.input) - from;
    const int64_t pixel =
        (line / rows * shape.rows.input + row) * shape.columns.input + from - left;
    for (int64_t measure = 0; measure < kMeasures; ++measure, magnitudes += map_columns(shape)) {
      std::fill(magnitudes + first, magnitudes + end, 0.0F);
      if (!shape.rows.is_inside(row) || count <= 0) continue;
      kernels_->measure_pixels(context.in<float>(0) + pixel * shape.depth, count, shape.depth,
                               &importance_[measure * shape.depth], magnitudes + from);
    }
  };
  parallel_rows(context, shape.batch * rows, map_columns(shape), cycles, measure_part);
}

bool WinogradGuard::admits(const StepContext& context, const Convolution& shape, int64_t side,
                           int64_t image, int64_t row, int64_t column) {
  const int64_t rows = std::min(side, shape.rows.output - row);
  const int64_t columns = std::min(side, shape.columns.output - column);
  const int64_t stride = kMeasures * map_columns(shape);
  const float* line = context.scratch<float>() + (image * map_rows(shape) + row) * stride + column;
  return is_even(line, stride, rows, columns) &&
         is_even(line + map_columns(shape), stride, rows, columns);
}

}  // namespace npu::cpu
