#include "ir/ops/sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/engine/stop_watch.h"
#include "backends/cpu/ops/elementwise/real_functions.h"
#include "backends/cpu/ops/image/interpolate.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"

namespace npu::cpu {
namespace {

using Outside = ir::SampleGrid::Outside;

// Folds a place back and forth into [low, high].
float mirrored(float place, float low, float high) {
  if (place >= low && place <= high) return place;
  if (high <= low) return low;
  const float folded = std::fmod(std::abs(place - low), 2 * (high - low));
  return low + std::min(folded, 2 * (high - low) - folded);
}

class GridSampler {
 public:
  GridSampler(const ir::Operands& operands, const Microkernels* fast)
      : options_(operands.attributes<ir::SampleGrid>()),
        input_(operands.in[0].shape),
        axes_(input_.rank() - 2),
        output_(Lines::of(operands.out[0].shape, 1, axes_ + 1)),
        taps_(options_.filter == ir::Filter::kNearest  ? 1
              : options_.filter == ir::Filter::kLinear ? 2
                                                       : 4),
        fast_(fast) {}

  void operator()(StepContext& context) const {
    const int64_t channels = output_.inner;
    const int64_t image = input_.elements(1, input_.rank());
    const double cycles = std::pow(taps_, axes_) * (static_cast<double>(channels) / 6 + 5) + 50;
    context.parallel(output_.outer * output_.length, cycles, [&](int64_t cell, int64_t end, int) {
      Terms terms;
      for (; cell < end; ++cell) {
        const float* place = context.in<float>(1) + cell * axes_;
        const int64_t count = weigh_inside(place, terms) ? 4 : weigh(place, terms);
        // Vectors of fewer than four lanes add as the plain loop does, and are slower.
        sum_cells(channels < 4 ? nullptr : fast_, {terms.data(), count, 1, channels, channels},
                  context.in<float>(0) + (output_.outer > 1 ? cell / output_.length * image : 0),
                  context.out<float>() + cell * channels);
      }
    });
  }

 private:
  static constexpr int kMostTaps = 4;
  using Terms = std::array<WeightedCell, size_t{kMostTaps} * kMostTaps * kMostTaps>;

  float in_cells(float fraction, int64_t size) const {
    if (options_.is_in_cells) return fraction;
    return options_.align_corners ? (fraction + 1) / 2 * static_cast<float>(size - 1)
                                  : ((fraction + 1) * static_cast<float>(size) - 1) / 2;
  }

  // Gives what weigh() would for the usual sample: bilinear, with all four cells in the image.
  bool weigh_inside(const float* place, Terms& terms) const {
    if (axes_ != 2 || taps_ != 2) return false;
    const auto across = static_cast<int32_t>(input_[2]);
    const float y = in_cells(place[1], input_[1]);
    const float x = in_cells(place[0], across);
    if (!(y >= 0 && x >= 0 && y < static_cast<float>(input_[1] - 1) &&
          x < static_cast<float>(across - 1)))
      return false;
    const auto row = static_cast<int32_t>(y);
    const auto column = static_cast<int32_t>(x);
    const auto weight = [](int32_t cell, float at) {
      return 1 - std::abs(static_cast<float>(cell) - at);
    };
    for (int32_t down = 0; down < 2; ++down) {
      const int32_t cell = (row + down) * across + column;
      terms[2 * down] = {cell, weight(row + down, y) * weight(column, x)};
      terms[2 * down + 1] = {cell + 1, weight(row + down, y) * weight(column + 1, x)};
    }
    return true;
  }

  // Returns how many terms there are.
  int64_t weigh(const float* place, Terms& terms) const {
    terms[0] = {0, 1};
    int64_t count = 1;
    for (int axis = 1; axis <= axes_; ++axis) {
      const auto size = static_cast<int32_t>(input_[axis]);
      std::array<WeightedCell, kMostTaps> taps;
      const int64_t found = weigh_axis(place[axes_ - axis], size, taps.data());
      // Backwards, since the products take the place of the terms.
      for (int64_t term = count - 1; term >= 0; --term) {
        const WeightedCell outer = terms[term];
        for (int64_t tap = 0; tap < found; ++tap) {
          terms[term * found + tap] = {outer.cell * size + taps[tap].cell,
                                       outer.weight * taps[tap].weight};
        }
      }
      count *= found;
    }
    return count;
  }

  // Leaves out the cells that count as zero. A place that is not a number has no others.
  int64_t weigh_axis(float fraction, int32_t size, WeightedCell* taps) const {
    const auto last = static_cast<float>(size - 1);
    const float margin = options_.align_corners ? 0 : 0.5F;
    float place = in_cells(fraction, size);
    if (options_.outside == Outside::kMirror) {
      place = mirrored(place, -margin, last + margin);
    } else {
      place = std::clamp(place, -float{kMostTaps}, last + kMostTaps);
    }
    if (std::isnan(place)) return 0;

    const int before = (taps_ - 1) / 2;
    float cell =
        taps_ == 1 ? std::nearbyint(place) : std::floor(place) - static_cast<float>(before);
    int64_t found = 0;
    for (int tap = 0; tap < taps_; ++tap, ++cell) {
      if (options_.outside == Outside::kZero && (cell < 0 || cell > last)) continue;
      const float source =
          options_.outside == Outside::kMirror ? mirrored(cell, -margin, last + margin) : cell;
      taps[found++] = {
          static_cast<int32_t>(std::clamp<int64_t>(static_cast<int64_t>(source), 0, size - 1)),
          taps_ == 1   ? 1
          : taps_ == 2 ? 1 - std::abs(cell - place)
                       : static_cast<float>(cubic_weight(cell - place, -0.75))};
    }
    return found;
  }

  ir::SampleGrid options_;
  ir::Shape input_;
  int axes_;
  Lines output_;
  int taps_;
  const Microkernels* fast_;
};

// The samples of one bin along one axis.
class BinSamples {
 public:
  BinSamples(const ir::AlignRegions& options, float from, float to, int64_t bin, int64_t bins,
             int64_t size)
      : size_(size) {
    const float offset = options.half_pixel ? 0.5F : 0;
    const float start = from * options.scale - offset;
    const float extent = to * options.scale - offset - start;
    width_ = (options.half_pixel ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins);
    start_ = start + static_cast<float>(bin) * width_;
    count_ = options.samples > 0 ? static_cast<float>(options.samples)
                                 : std::max(std::ceil(width_), 0.0F);
  }

  float count() const { return count_; }

  // The two cells about a sample. They weigh nothing if it is more than a cell outside.
  std::array<WeightedCell, 2> taps(int64_t sample) const {
    const float place = start_ + (static_cast<float>(sample) + 0.5F) * width_ / count_;
    if (!(place >= -1 && place <= static_cast<float>(size_))) return {};
    const double inside = std::clamp<double>(place, 0, static_cast<double>(size_ - 1));
    const auto low = static_cast<int32_t>(inside);
    const auto weight = static_cast<float>(inside - low);
    return {{{low, 1 - weight}, {std::min(low + 1, static_cast<int32_t>(size_ - 1)), weight}}};
  }

 private:
  int64_t size_;
  float start_;
  float width_;
  float count_;
};

class RegionAligner {
 public:
  RegionAligner(const ir::Operands& operands, const Microkernels* fast)
      : options_(operands.attributes<ir::AlignRegions>()),
        input_(operands.in[0].shape),
        regions_(operands.out[0].shape[0]),
        fast_(fast) {}

  int64_t thread_scratch_bytes() const { return input_[3] * int64_t{sizeof(float)}; }

  void operator()(StepContext& context) const {
    const int64_t bins = options_.rows * options_.columns;
    const double cycles = most_samples(context) * (static_cast<double>(input_[3]) + 60) + 100;
    parallel_watched(context, regions_ * bins, cycles,
                     [&](int64_t bin, int thread_index, StopWatch& watch) {
                       pool(context, bin / bins, bin % bins, thread_index, watch);
                     });
  }

 private:
  // A bin's cost comes from data, so it is bounded.
  static constexpr float kMostSamples = 1 << 20;

  std::array<BinSamples, 2> samples_of(const StepContext& context, int64_t region,
                                       int64_t bin) const {
    const float* box = context.in<float>(1) + 4 * region;
    return {
        BinSamples(options_, box[1], box[3], bin / options_.columns, options_.rows, input_[1]),
        BinSamples(options_, box[0], box[2], bin % options_.columns, options_.columns, input_[2])};
  }

  // Checks the regions on the way.
  float most_samples(const StepContext& context) const {
    float most = 0;
    for (int64_t region = 0; region < regions_; ++region) {
      const int64_t sample = context.in<int64_t>(2)[region];
      if (sample < 0 || sample >= input_[0]) {
        fail(ErrorKind::kInvalidInput, "region ", region, " is in sample ", sample,
             ", and the batch has ", input_[0]);
      }
      const auto [down, across] = samples_of(context, region, 0);
      const float count = std::max(down.count(), 1.0F) * std::max(across.count(), 1.0F);
      if (!(count <= kMostSamples)) {
        fail(ErrorKind::kInvalidInput, "region ", region, " needs ", count,
             " samples in a bin, and the limit is ", int64_t{1 << 20});
      }
      most = std::max(most, count);
    }
    return most;
  }

  void pool(const StepContext& context, int64_t region, int64_t bin, int thread_index,
            StopWatch& watch) const {
    const int64_t channels = input_[3];
    const float* image =
        context.in<float>(0) + context.in<int64_t>(2)[region] * input_.elements(1, 4);
    float* out =
        context.out<float>() + (region * options_.rows * options_.columns + bin) * channels;
    const std::array<BinSamples, 2> samples = samples_of(context, region, bin);
    const auto rows = static_cast<int64_t>(samples[0].count());
    const auto columns = static_cast<int64_t>(samples[1].count());
    const float share = options_.takes_max ? 1 : 1 / static_cast<float>(rows * columns);

    std::array<WeightedCell, 64> terms;
    int64_t count = 0;
    bool is_first = true;
    const auto flush = [&] {
      watch.spend(count * (channels + 20));
      if (options_.takes_max) {
        take_largest({terms.data(), terms.data() + count}, image, is_first, out);
      } else {
        float* sums = is_first ? out : context.thread_scratch<float>(thread_index);
        sum_cells(channels < 4 ? nullptr : fast_, {terms.data(), count, 1, channels, channels},
                  image, sums);
        if (!is_first) std::transform(out, out + channels, sums, out, std::plus());
      }
      count = 0;
      is_first = false;
    };
    for (int64_t down = 0; down < rows && columns > 0; ++down) {
      const std::array<WeightedCell, 2> row_taps = samples[0].taps(down);
      for (int64_t across = 0; across < columns; ++across) {
        if (count == std::ssize(terms)) flush();
        const std::array<WeightedCell, 2> column_taps = samples[1].taps(across);
        for (const WeightedCell& row : row_taps) {
          for (const WeightedCell& column : column_taps) {
            terms[count++] = {static_cast<int32_t>(row.cell * input_[2] + column.cell),
                              row.weight * column.weight * share};
          }
        }
      }
    }
    flush();
  }

  void take_largest(std::span<const WeightedCell> terms, const float* image, bool is_first,
                    float* out) const {
    const int64_t channels = input_[3];
    if (is_first) {
      std::fill_n(out, channels, terms.empty() ? 0 : -std::numeric_limits<float>::infinity());
    }
    for (const WeightedCell& term : terms) {
      const float* cell = image + term.cell * channels;
      for (int64_t at = 0; at < channels; ++at) out[at] = maximum(out[at], cell[at] * term.weight);
    }
  }

  ir::AlignRegions options_;
  ir::Shape input_;
  int64_t regions_;
  const Microkernels* fast_;
};

Step plan_sample_grid(const ir::Operands& operands, const Target& target) {
  return named({.run = GridSampler(operands, target.fast)}, operands, target.fast);
}

Step plan_align_regions(const ir::Operands& operands, const Target& target) {
  const RegionAligner aligner(operands, target.fast);
  return named({.thread_scratch_bytes = aligner.thread_scratch_bytes(), .run = aligner}, operands,
               target.fast);
}

}  // namespace

KernelRows sample_kernels() {
  return {
      {&ir::kSampleGrid, plain<plan_sample_grid>},
      {&ir::kAlignRegions, plain<plan_align_regions>},
  };
}

}  // namespace npu::cpu
