#include "backends/cpu/ops/conv/winograd_guard.h"

#include <algorithm>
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

// The magnitudes of four neighbouring pixels, or of the windows that start at them.
using FourPixels = float __attribute__((vector_size(16)));

// The map of magnitudes has the padding, and room to read four windows from the last column.
int64_t map_rows(const Convolution& shape) { return shape.rows.output + 2; }
int64_t map_columns(const Convolution& shape) { return shape.columns.output + 5; }

FourPixels larger(FourPixels a, FourPixels b) { return a > b ? a : b; }

}  // namespace

std::optional<WinogradGuard> WinogradGuard::for_weights(const ir::Value& weights,
                                                        const WinogradMicrokernels& kernels) {
  if (ir::has_exact_filter(weights, 0)) return std::nullopt;
  const int64_t depth = weights.shape[3];
  std::vector<int32_t> largest(depth);
  for (int64_t first = 0; first < weights.elements(); first += depth) {
    const auto* bits = weights.data->data<int32_t>() + first;
    for (int64_t k = 0; k < depth; ++k) largest[k] = std::max(largest[k], bits[k] & INT32_MAX);
  }
  const auto top = std::bit_cast<float>(std::ranges::max(largest));
  if (!(top > 0 && top <= kLargestWinogradWeight)) return std::nullopt;
  std::vector<float> importance(depth);
  std::ranges::transform(largest, importance.begin(), [&](int32_t bits) {
    return std::max(std::bit_cast<float>(bits) / top * kMostImportance, 1.0F);
  });
  return WinogradGuard(kernels, std::move(importance));
}

int64_t WinogradGuard::scratch_bytes(const Convolution& shape) {
  return shape.batch * map_rows(shape) * map_columns(shape) * int64_t{sizeof(float)};
}

void WinogradGuard::measure(const StepContext& context, const Convolution& shape) const {
  const int64_t rows = map_rows(shape);
  const int64_t left = shape.columns.pad_before;
  const double cycles = static_cast<double>(shape.depth) / 8 + 4;
  parallel_rows(context, shape.batch * rows, map_columns(shape), cycles,
                [&](int64_t line, int64_t first, int64_t end) {
                  float* magnitudes = context.scratch<float>() + line * map_columns(shape);
                  std::fill(magnitudes + first, magnitudes + end, 0.0F);
                  const int64_t row = shape.rows.source(line % rows, 0);
                  first = std::max(first, left);
                  end = std::min(end, left + shape.columns.input);
                  if (!shape.rows.is_inside(row) || first >= end) return;
                  const int64_t pixel =
                      (line / rows * shape.rows.input + row) * shape.columns.input + first - left;
                  kernels_->measure_pixels(context.in<float>(0) + pixel * shape.depth, end - first,
                                           shape.depth, importance_.data(), magnitudes + first);
                });
}

bool WinogradGuard::admits(const StepContext& context, const Convolution& shape, int64_t side,
                           int64_t image, int64_t row, int64_t column) {
  const int64_t rows = std::min(side, shape.rows.output - row);
  const int64_t columns = std::min(side, shape.columns.output - column);
  const float* line =
      context.scratch<float>() + (image * map_rows(shape) + row) * map_columns(shape) + column;
  // For each column of windows. A NaN gets into the total, whatever it does to the others.
  FourPixels most{};
  FourPixels total{};
  FourPixels least = kLargestMagnitude - FourPixels{};
  FourPixels above[2] = {};
  for (int64_t y = 0; y < rows + 2; ++y, line += map_columns(shape)) {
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

}  // namespace npu::cpu
