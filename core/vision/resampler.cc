// A band of rows is filtered downwards, transposed, and filtered again by the same microkernel,
// which now works across. So no microkernel knows a pixel format or a tensor's layout: they only
// decide which rows of the transposed band are read and written. Colours are converted after the
// resize, on the fewer pixels.

#include "vision/resampler.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "backends/cpu/kernels/microkernels.h"
#include "base/arithmetic.h"

namespace npu::vision {
namespace {

constexpr int64_t kBand = cpu::kPixelRun;
// The rows that are transposed at once, while they are still in the cache.
constexpr int64_t kSlice = 16;

void filter_plainly(const cpu::PixelFilter& filter) {
  for (int64_t row = 0; row < filter.count; ++row) {
    const int16_t* weights = filter.weights + row * round_up(filter.taps, 2);
    for (int64_t at = 0; at < filter.length; ++at) {
      int32_t sum = 1 << (cpu::kFilterBits - 1);
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        sum += weights[tap] * filter.source[(filter.starts[row] + tap) * filter.source_stride + at];
      }
      filter.target[row * filter.target_stride + at] =
          static_cast<uint8_t>(sum >> cpu::kFilterBits);
    }
  }
}

void mix_plainly(const cpu::PixelMix& mix) {
  for (int64_t at = 0; at < mix.count * kBand; ++at) {
    int32_t sum = mix.recipe.bias;
    for (int index = 0; index < 3; ++index)
      sum += mix.recipe.weights[index] * mix.sources[index][at];
    mix.target[at / kBand * mix.target_stride + at % kBand] =
        static_cast<uint8_t>(std::clamp(sum >> cpu::kMixBits, 0, 255));
  }
}

// The component that a recipe only copies, or -1.
int copied_component(const cpu::ColorRecipe& recipe) {
  if (std::ranges::count(recipe.weights, 0) != 2) return -1;
  const auto* one = std::ranges::find(recipe.weights, 1 << cpu::kMixBits);
  return one == std::end(recipe.weights) ? -1 : static_cast<int>(one - recipe.weights);
}

Taps taps_for(int64_t pixels, const AxisFit& fit, int64_t shared_by) {
  const auto divisor = static_cast<double>(shared_by);
  return {ceil_div(pixels, shared_by),
          {fit.source.start / divisor, fit.source.length / divisor},
          fit.filled};
}

class Resampler {
 public:
  Resampler(const cpu::Isa& isa, const Frame& frame, const Resampling& resampling)
      : fast_(isa.microkernels),
        plan_(resampling),
        planes_(planes_of(frame)),
        row_bytes_(plan_.across.length * std::ssize(plan_.channels)) {
    for (const Channel channel : plan_.channels) {
      recipes_.push_back(recipe_for(frame, channel));
      mixes_ = mixes_ || copied_component(recipes_.back()) < 0;
    }
    int64_t widest = row_bytes_;
    for (const Plane& plane : planes_) {
      Window window{taps_for(frame.height, plan_.down, plane.shared_by)};
      for (const Component& component : plane.components) {
        while (std::ssize(across_) < component.shared_by) {
          across_.push_back(taps_for(frame.width, plan_.across, std::ssize(across_) + 1));
        }
        const Taps& taps = across_[component.shared_by - 1];
        window.begin = std::min(window.begin, component.offset + taps.first * component.step);
        window.end = std::max(window.end, component.offset + taps.last * component.step + 1);
      }
      widest = std::max(widest, window.end - window.begin);
      windows_.push_back(std::move(window));
    }
    // An odd number of cache lines, so that a slice's rows fall in different sets.
    slice_stride_ = round_up(widest, kBand) | kBand;
    component_bytes_ = mixes_ ? plan_.across.filled * kBand : 0;
    size_t size = slice_stride_ * kSlice + (widest + row_bytes_) * kBand + 3 * component_bytes_;
    // Not a Buffer, whose large blocks come from the system and fault on each page for each frame.
    size_t room = size + kBand;
    scratch_ = std::make_unique_for_overwrite<uint8_t[]>(room);
    void* start = scratch_.get();
    slice_ = static_cast<uint8_t*>(std::align(kBand, size, start, room));
    columns_ = slice_ + slice_stride_ * kSlice;
    result_ = columns_ + widest * kBand;
    components_ = result_ + row_bytes_ * kBand;
    if (plan_.across.filled < plan_.across.length)
      std::memset(result_, plan_.pad, row_bytes_ * kBand);
    // A first band that is short leaves lanes unwritten, which are computed on and then dropped.
    if (plan_.down.filled < kBand) std::memset(columns_, 0, widest * kBand);
  }

  void run(FunctionRef<void(int64_t, const uint8_t*)> emit) const {
    for (int64_t top = 0; top < plan_.down.filled; top += kBand) {
      const int64_t rows = std::min(kBand, plan_.down.filled - top);
      for (size_t index = 0; index < planes_.size(); ++index) {
        filter_down(planes_[index], windows_[index], top, rows);
        for (const Component& component : planes_[index].components) {
          filter_across(component, windows_[index]);
        }
      }
      if (mixes_) mix_colors();
      for (int64_t row = 0; row < rows; row += kSlice) {
        transpose(result_ + row, kBand, row_bytes_, kSlice, slice_, slice_stride_);
        for (int64_t line = 0; line < std::min(kSlice, rows - row); ++line) {
          emit(plan_.down.start + top + row + line, slice_ + line * slice_stride_);
        }
      }
    }
  }

 private:
  // What is read of a plane: rows by `down`, and of each the bytes [begin, end).
  struct Window {
    Taps down;
    int64_t begin = INT64_MAX;
    int64_t end = 0;
  };

  void filter(const cpu::PixelFilter& rows) const {
    (fast_ != nullptr && rows.length >= cpu::kPixelRun ? fast_->pixels.filter
                                                       : filter_plainly)(rows);
  }

  void transpose(const uint8_t* from, int64_t from_stride, int64_t rows, int64_t columns,
                 uint8_t* to, int64_t to_stride) const {
    if (fast_ != nullptr) {
      return fast_->copy.transpose(reinterpret_cast<const std::byte*>(from),
                                   reinterpret_cast<std::byte*>(to),
                                   {{}, {columns, 1, to_stride}, {rows, from_stride, 1}, 1});
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        to[column * to_stride + row] = from[row * from_stride + column];
      }
    }
  }

  void filter_down(const Plane& plane, const Window& window, int64_t top, int64_t rows) const {
    const Taps& taps = window.down;
    const int64_t length = window.end - window.begin;
    for (int64_t row = 0; row < rows; row += kSlice) {
      const int64_t count = std::min(kSlice, rows - row);
      filter({plane.data + taps.first * plane.stride + window.begin, plane.stride, slice_,
              slice_stride_, length, count, taps.taps, &taps.starts[top + row],
              taps.weights_of(top + row)});
      transpose(slice_, slice_stride_, count, length, columns_ + row, kBand);
    }
  }

  void filter_across(const Component& component, const Window& window) const {
    const Taps& taps = across_[component.shared_by - 1];
    const int64_t first = component.offset + taps.first * component.step - window.begin;
    const auto filter_to = [&](uint8_t* target, int64_t stride) {
      filter({columns_ + first * kBand, component.step * kBand, target, stride, kBand,
              plan_.across.filled, taps.taps, taps.starts.data(), taps.weights.data()});
    };
    if (mixes_) return filter_to(components_ + component.index * component_bytes_, kBand);
    for (int64_t channel = 0; channel < std::ssize(recipes_); ++channel) {
      if (copied_component(recipes_[channel]) == component.index) {
        filter_to(result_of(channel), result_stride());
      }
    }
  }

  void mix_colors() const {
    const auto mix = fast_ != nullptr ? fast_->pixels.mix : mix_plainly;
    for (int64_t channel = 0; channel < std::ssize(recipes_); ++channel) {
      mix({{components_, components_ + component_bytes_, components_ + 2 * component_bytes_},
           result_of(channel),
           result_stride(),
           plan_.across.filled,
           recipes_[channel]});
    }
  }

  int64_t result_stride() const { return plan_.is_planar ? kBand : kBand * std::ssize(recipes_); }
  uint8_t* result_of(int64_t channel) const {
    return result_ + channel * (plan_.is_planar ? plan_.across.length : 1) * kBand +
           plan_.across.start * result_stride();
  }

  const cpu::Microkernels* fast_;
  const Resampling& plan_;
  std::vector<Plane> planes_;
  int64_t row_bytes_;
  std::vector<Window> windows_;
  // For components with a sample to each pixel, and then to each pair.
  std::vector<Taps> across_;
  std::vector<cpu::ColorRecipe> recipes_;
  bool mixes_ = false;

  std::unique_ptr<uint8_t[]> scratch_;
  int64_t slice_stride_;
  int64_t component_bytes_;
  uint8_t* slice_;
  // These three are transposed: each byte of a picture's row is a row of kBand bytes.
  uint8_t* columns_;
  uint8_t* components_;
  uint8_t* result_;
};

}  // namespace

void resample(const cpu::Isa& isa, const Frame& frame, const Resampling& resampling,
              FunctionRef<void(int64_t, const uint8_t*)> emit) {
  Resampler(isa, frame, resampling).run(emit);
}

}  // namespace npu::vision
