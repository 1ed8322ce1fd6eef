// Nearest and linear resizing of one axis, or of two neighbours, goes to the kernels for images.
// Anything else takes a pass for each axis, driven by a table of weighted cells.

#include "ir/ops/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/image/interpolate.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using ir::Resize;

// Returns the fraction that a scale stands for: the ratio of the sizes if that rounds to it, and
// otherwise the simplest fraction that does, as 3/5 for 0.6.
std::pair<double, double> as_fraction(const ir::ResizedAxis& along) {
  std::pair<double, double> fraction(along.output, along.input);
  std::pair<double, double> last(1, 0);
  std::pair<double, double> before(0, 1);
  // The convergents of its continued fraction, of which the last is the scale itself.
  for (double above = along.scale, below = 1;
       static_cast<float>(fraction.first / fraction.second) != along.scale && below != 0;) {
    const double rest = std::fmod(above, below);
    const double term = std::round((above - rest) / below);
    fraction = {term * last.first + before.first, term * last.second + before.second};
    before = std::exchange(last, fraction);
    above = std::exchange(below, rest);
  }
  return fraction;
}

// How output cells map to input cells along one axis. The arithmetic is TFLite's, to the bit.
class TfliteSampling {
 public:
  TfliteSampling(const Resize::Tflite& options, const ir::ResizedAxis& along)
      : options_(options), input_(along.input), output_(along.output) {
    const int64_t end = options_.align_corners && output_ > 1 ? 1 : 0;
    step_ = static_cast<float>(input_ - end) / static_cast<float>(output_ - end);
    fixed_step_ = (((input_ - end) << kTapBits) + (output_ - end) / 2) / (output_ - end);
  }

  Tap nearest(int64_t cell) const {
    const float place =
        (static_cast<float>(cell) + (options_.half_pixel_centers ? 0.5F : 0)) * step_;
    const int32_t source = held(options_.align_corners ? std::round(place) : std::floor(place));
    return {source, source, 0, 0};
  }

  Tap in_float(int64_t cell) const {
    const auto index = static_cast<float>(cell);
    const float place =
        options_.half_pixel_centers ? std::fma(index + 0.5F, step_, -0.5F) : index * step_;
    const float low = std::max(std::floor(place), 0.0F);
    return {held(low), held(std::ceil(place)), place - low, 0};
  }

  Tap in_fixed_point(int64_t cell) const {
    constexpr int64_t kOne = 1 << kTapBits;
    const int64_t centring = options_.half_pixel_centers ? fixed_step_ / 2 - kOne / 2 : 0;
    const int64_t place = std::max<int64_t>(cell * fixed_step_ + centring, 0);
    return {held(place / kOne), held(ceil_div(place, kOne)), 0, static_cast<int32_t>(place % kOne)};
  }

  CountedVector<Tap> taps(Tap (TfliteSampling::*tap)(int64_t) const) const {
    CountedVector<Tap> all(output_);
    for (int64_t cell = 0; cell < output_; ++cell) all[cell] = (this->*tap)(cell);
    return all;
  }

 private:
  template <class Number>
  int32_t held(Number cell) const {
    return static_cast<int32_t>(std::clamp<int64_t>(static_cast<int64_t>(cell), 0, input_ - 1));
  }

  Resize::Tflite options_;
  int64_t input_;
  int64_t output_;
  float step_;
  int64_t fixed_step_;
};

class AxisFilter {
 public:
  AxisFilter(const Resize& options, const ir::ResizedAxis& along)
      : options_(options),
        along_(along),
        scale_(as_fraction(along)),
        narrowing_(options.antialias ? std::min(along.scale, 1.0F) : 1) {}

  const ir::ResizedAxis& along() const { return along_; }

  bool changes_nothing() const {
    return along_.input == along_.output && along_.scale == 1 && along_.start == 0 &&
           along_.end == 1;
  }

  bool fits_taps() const {
    return options_.placement != Resize::Placement::kCrop && terms_each() <= 2;
  }

  CountedVector<Tap> taps(ir::Type type) const {
    if (options_.tflite) {
      const auto tap = options_.filter == ir::Filter::kNearest ? &TfliteSampling::nearest
                       : ir::is_signed_integer(type)           ? &TfliteSampling::in_fixed_point
                                                               : &TfliteSampling::in_float;
      return TfliteSampling(*options_.tflite, along_).taps(tap);
    }
    CountedVector<Tap> all(along_.output);
    for (int64_t cell = 0; cell < along_.output; ++cell) {
      if (options_.filter == ir::Filter::kNearest) {
        all[cell] = {nearest(cell), nearest(cell), 0, 0};
        continue;
      }
      const float at = std::clamp(place(cell), 0.0F, last());
      all[cell] = {held(std::floor(at)), held(std::ceil(at)), at - std::floor(at), 0};
    }
    return all;
  }

  int64_t terms_each() const {
    if (options_.filter == ir::Filter::kNearest) return 1;
    const double radius = options_.filter == ir::Filter::kLinear ? 1 : 2;
    return 2 * static_cast<int64_t>(std::ceil(radius / narrowing_));
  }

  CountedVector<WeightedCell> terms() const {
    const int64_t each = terms_each();
    CountedVector<WeightedCell> all(along_.output * each);
    for (int64_t cell = 0; cell < along_.output; ++cell) {
      if (!is_outside(cell)) weigh(cell, std::span(all).subspan(cell * each, each));
    }
    return all;
  }

  bool is_outside(int64_t cell) const {
    return options_.placement == Resize::Placement::kCrop &&
           !(place(cell) >= 0 && place(cell) <= last());
  }

 private:
  float last() const { return static_cast<float>(along_.input - 1); }
  int32_t held(double cell) const {
    return static_cast<int32_t>(std::clamp(cell, 0.0, static_cast<double>(along_.input - 1)));
  }

  // Returns where an output cell lies in the input, at a scale of `times` over `per`.
  template <class Real>
  Real place(int64_t cell, Real times, Real per) const {
    constexpr Real kHalf = 0.5;
    const auto index = static_cast<Real>(cell);
    const auto last = static_cast<Real>(along_.input - 1);
    const auto output = static_cast<Real>(along_.output);
    const auto unscaled = [&](Real distance) { return distance * per / times; };
    switch (options_.placement) {
      case Resize::Placement::kCentres:
        return unscaled(index + kHalf) - kHalf;
      case Resize::Placement::kSymmetricCentres:
        return unscaled(index + kHalf - output / 2) + last / 2;
      case Resize::Placement::kCentresOrFirst:
        return output > 1 ? unscaled(index + kHalf) - kHalf : 0;
      case Resize::Placement::kShiftedCentres:
        return unscaled(index + kHalf);
      case Resize::Placement::kLeadingEdges:
        return unscaled(index);
      case Resize::Placement::kCorners:
        return output > 1 ? index * last / (output - 1) : 0;
      case Resize::Placement::kCrop:
        break;
    }
    // The region's bounds are floats, so the place is known no better than a float.
    const double share = output > 1 ? double{index} / (output - 1) : 0.5;
    return static_cast<float>((along_.start * (1 - share) + along_.end * share) * last);
  }

  // In float, which gives the weights that other runtimes interpolate with.
  float place(int64_t cell) const { return place<float>(cell, along_.scale, 1); }

  // One division of whole or half numbers lands exactly on a tie if there is one, and else not.
  int32_t nearest(int64_t cell) const {
    return held(rounded(place<double>(cell, scale_.first, scale_.second)));
  }

  double rounded(double at) const {
    switch (options_.rounding) {
      case Resize::Rounding::kTiesDown:
        return std::ceil(at - 0.5);
      case Resize::Rounding::kTiesUp:
        return std::round(at);
      case Resize::Rounding::kDown:
        return std::floor(at);
      case Resize::Rounding::kUp:
        return std::ceil(at);
      case Resize::Rounding::kUpIfShrinking:
        break;
    }
    return along_.scale < 1 ? std::ceil(at) : std::floor(at);
  }

  void weigh(int64_t output_cell, std::span<WeightedCell> terms) const {
    if (options_.filter == ir::Filter::kNearest) {
      terms[0] = {nearest(output_cell), 1};
      return;
    }
    const float at = place(output_cell);
    double cell = std::floor(at) + 1 - static_cast<double>(terms.size()) / 2;
    double total = 0;
    for (WeightedCell& term : terms) {
      const double distance = (cell - at) * narrowing_;
      const double weight = options_.excludes_outside && held(cell) != cell ? 0
                            : options_.filter == ir::Filter::kLinear
                                ? std::max(1 - std::abs(distance), 0.0)
                                : cubic_weight(distance, options_.cubic_slope);
      term = {held(cell++), static_cast<float>(weight)};
      total += weight;
    }
    for (WeightedCell& term : terms) term.weight = static_cast<float>(term.weight / total);
  }

  Resize options_;
  ir::ResizedAxis along_;
  std::pair<double, double> scale_;
  double narrowing_;
};

struct AxisPass {
  // These describe the pass's input.
  Lines lines;
  int64_t output;
  int64_t terms_each;
  CountedVector<WeightedCell> terms;
  // The cells of the finished output that a crop fills.
  Lines finished;
  CountedVector<int64_t> outside;

  void copy(const StepContext& context, int64_t width, const std::byte* in, std::byte* out) const {
    const int64_t bytes = lines.inner * width;
    parallel_rows(
        context, lines.outer * output, bytes, 0.5, [&](int64_t cell, int64_t first, int64_t end) {
          const int64_t source = cell / output * lines.length + terms[cell % output].cell;
          std::memcpy(out + cell * bytes + first, in + source * bytes + first, end - first);
        });
  }

  void sum(const StepContext& context, const Microkernels* fast, const float* in,
           float* out) const {
    const int64_t blocks = ceil_div(lines.inner, kChannelBlock);
    const int64_t vectors = ceil_div(std::min(lines.inner, kChannelBlock), 8);
    const auto cycles = static_cast<double>((terms_each + 1) * 2 * vectors);
    parallel_rows(context, lines.outer * blocks, output, cycles,
                  [&](int64_t item, int64_t first, int64_t end) {
                    const int64_t line = item / blocks;
                    const int64_t channel = item % blocks * kChannelBlock;
                    sum_cells(fast,
                              {&terms[first * terms_each], terms_each, end - first,
                               std::min(kChannelBlock, lines.inner - channel), lines.inner},
                              in + line * lines.length * lines.inner + channel,
                              out + (line * output + first) * lines.inner + channel);
                  });
  }

  void fill_outside(const StepContext& context, float fill) const {
    const int64_t count = std::ssize(outside);
    parallel_rows(context, finished.outer * count, finished.inner, 1,
                  [&](int64_t item, int64_t first, int64_t end) {
                    const int64_t cell = item / count * output + outside[item % count];
                    std::fill_n(context.out<float>() + cell * finished.inner + first, end - first,
                                fill);
                  });
  }
};

Step plan_axis_passes(const ir::Operands& operands, std::vector<AxisFilter> filters,
                      const Microkernels* fast) {
  // What shrinks goes first, so nothing in between is larger than both the input and the output.
  // Among equals the later axis does, whose cells are the shortest.
  std::ranges::sort(filters, {}, [](const AxisFilter& filter) {
    const ir::ResizedAxis& along = filter.along();
    return along.output < along.input ? along.axis - limits::kRank : limits::kRank - along.axis;
  });
  const int64_t width = ir::byte_width(operands.in[0].type);
  ir::Shape shape = operands.in[0].shape;
  std::vector<AxisPass> passes;
  // Passes write to two buffers in turn, and the last to the output.
  std::array<int64_t, 2> bytes{};
  for (const AxisFilter& filter : filters) {
    const int axis = filter.along().axis;
    AxisPass pass{Lines::of(shape, axis, axis + 1), filter.along().output, filter.terms_each(),
                  filter.terms(), Lines::of(operands.out[0].shape, axis, axis + 1)};
    for (int64_t cell = 0; cell < pass.output; ++cell) {
      if (filter.is_outside(cell)) pass.outside.push_back(cell);
    }
    shape[axis] = pass.output;
    if (&filter != &filters.back()) {
      int64_t& buffer = bytes[passes.size() % 2];
      buffer = std::max(buffer, round_up(shape.elements() * width, kAlignment));
    }
    passes.push_back(std::move(pass));
  }
  const float fill = operands.attributes<Resize>().fill;
  return {.scratch_bytes = bytes[0] + bytes[1],
          .run = [=, passes = std::move(passes)](StepContext& context) {
            const std::byte* in = context.in(0);
            for (size_t number = 0; number < passes.size(); ++number) {
              const AxisPass& pass = passes[number];
              std::byte* out = number + 1 == passes.size()
                                   ? context.out()
                                   : context.scratch() + (number % 2 == 0 ? 0 : bytes[0]);
              if (pass.terms_each == 1) {
                pass.copy(context, width, in, out);
              } else {
                pass.sum(context, fast, reinterpret_cast<const float*>(in),
                         reinterpret_cast<float*>(out));
              }
              in = out;
            }
            for (const AxisPass& pass : passes) pass.fill_outside(context, fill);
          }};
}

Step plan_resize(const ir::Operands& operands, const Target& target) {
  if (operands.out[0].elements() == 0) return named({.run = [](StepContext&) {}}, operands);
  const auto& options = operands.attributes<Resize>();
  std::vector<AxisFilter> filters;
  for (const ir::ResizedAxis& along : ir::resized_axes(operands)) {
    AxisFilter filter(options, along);
    // TFLite's interpolation rounds along both axes, even one that keeps its size.
    if (options.tflite || !filter.changes_nothing()) filters.push_back(std::move(filter));
  }
  if (filters.empty()) return view_step(operands);
  std::ranges::sort(filters, {}, [](const AxisFilter& filter) { return filter.along().axis; });

  const ir::ResizedAxis first = filters.front().along();
  const ir::ResizedAxis last = filters.back().along();
  if (last.axis - first.axis > 1 || !std::ranges::all_of(filters, &AxisFilter::fits_taps)) {
    return named(plan_axis_passes(operands, std::move(filters), target.fast), operands,
                 target.fast);
  }
  const bool has_rows = filters.size() == 2;
  const Lines image = Lines::of(operands.in[0].shape, first.axis, last.axis + 1);
  const ir::Type type = operands.in[0].type;
  TapGrid grid{{type, {image.outer, has_rows ? first.input : 1, last.input, image.inner}},
               has_rows ? filters.front().taps(type) : CountedVector<Tap>(1),
               filters.back().taps(type)};
  if (options.filter == ir::Filter::kNearest) return plan_nearest_taps(std::move(grid));
  const Microkernels* fast = type == ir::Type::kS16 ? nullptr : target.fast;
  return named(plan_bilinear_taps(std::move(grid), fast), operands, fast);
}

}  // namespace

KernelRows resize_kernels() { return {{&ir::kResize, plain<plan_resize>}}; }

}  // namespace npu::cpu
