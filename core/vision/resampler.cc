// A band of rows is filtered downwards, transposed, and filtered again by the same microkernel,
// which now works across. So no microkernel knows a pixel format or a tensor's layout: they only
// decide which rows of the transposed band are read and written. Colours are converted after the
// resize, on the fewer pixels. A band is cut into tiles, which stay in the cache between the steps.
//
// Without antialiasing the bytes are OpenCV's, since detectors are trained and judged on those, and
// one level can move an 8-bit model's keypoints by several percent. Its rounding needs the pass
// across to come first, so the two rows around each of the band's are transposed as they are, and
// both passes are made at once.

#include "vision/resampler.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/microkernels/microkernels.h"
#include "base/arithmetic.h"

namespace npu::vision {
namespace {

using cpu::TwoTaps;

constexpr int64_t kBand = cpu::kPixelRun;
// About how much of a source row a tile takes.
constexpr int64_t kTileBytes = 2048;
// Of the frame, for each thread that is worth waking.
constexpr int64_t kLeastPartPixels = 400'000;

void filter_plainly(const cpu::PixelFilter& filter) {
  for (int64_t row = 0; row < filter.count; ++row) {
    const int16_t* weights = filter.weights + row * round_up(filter.taps, 2);
    for (int64_t at = 0; at < filter.length; ++at) {
      int32_t sum = 1 << (cpu::kFilterBits - 1);
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        sum +=
            weights[tap] *
            filter.source[filter.origin + (filter.starts[row] + tap) * filter.source_stride + at];
      }
      filter.target[row * filter.target_stride + at] =
          static_cast<uint8_t>(sum >> cpu::kFilterBits);
    }
  }
}

void blend_plainly(const cpu::PixelBlend& blend) {
  for (int64_t row = 0; row < blend.count; ++row) {
    const TwoTaps& taps = blend.taps[row];
    for (int64_t at = 0; at < kBand; ++at) {
      const auto quarters_from = [&](const uint8_t* source, int weight) {
        const int nearer = source[blend.origin + taps.nearer * blend.source_stride + at];
        const int farther = source[blend.origin + taps.farther * blend.source_stride + at];
        return ((nearer * (TwoTaps::kWhole - taps.share) + farther * taps.share) >> 4) * weight >>
               16;
      };
      const int quarters = quarters_from(blend.sources[0], TwoTaps::kWhole - blend.shares[at]) +
                           quarters_from(blend.sources[1], blend.shares[at]);
      blend.target[row * blend.target_stride + at] = static_cast<uint8_t>((quarters + 2) >> 2);
    }
  }
}

void mix_plainly(const cpu::PixelMix& mix) {
  for (int64_t at = 0; at < mix.count * kBand; ++at) {
    int32_t sum = mix.recipe.bias;
    for (int index = 0; index < 3; ++index) {
      sum += mix.recipe.weights[index] * mix.sources[index][at];
    }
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

bool blends_any(const std::vector<TwoTaps>& taps) {
  return std::ranges::any_of(taps, [](const TwoTaps& each) { return each.share != 0; });
}

// What one thread works in. Lanes past a short band or tile are computed on and then dropped, so it
// starts as zeros.
struct BandMemory {
  // Not a Buffer, whose large blocks come from the system and would fault in for each frame.
  std::unique_ptr<uint8_t[]> bytes;
  uint8_t* rows;
  // The rest are transposed: each byte of a picture's row is a row of kBand bytes.
  uint8_t* columns;
  uint8_t* result;
  // The components before they are mixed, or the columns of the farther rows.
  uint8_t* spare;
};

class Resampler {
 public:
  Resampler(const cpu::Isa& isa, const Frame& frame, const Resampling& resampling)
      : fast_(isa.microkernels),
        plan_(resampling),
        planes_(planes_of(frame)),
        row_bytes_(plan_.across.length * std::ssize(plan_.channels)) {
    for (const ColorChannel channel : plan_.channels) {
      recipes_.push_back(recipe_for(frame, channel));
      mixes_ = mixes_ || copied_component(recipes_.back()) < 0;
    }
    // Colours that are mixed after the resize cannot be OpenCV's in any case.
    if (!plan_.is_antialiased && !mixes_ && planes_.back().components.back().shared_by == 1) {
      pairs_across_ = list_two_taps(frame.width, plan_.across.source, plan_.across.filled);
      pairs_down_ = list_two_taps(frame.height, plan_.down.source, plan_.down.filled);
      // Where pixels are only picked, the filters give the same bytes sooner.
      rounds_as_opencv_ = blends_any(pairs_across_) || blends_any(pairs_down_);
    }
    int64_t widest = row_bytes_;
    for (const Plane& plane : planes_) {
      Tiling& tiling = tilings_.emplace_back();
      if (!rounds_as_opencv_) tiling.down = taps_for(frame.height, plan_.down, plane.shared_by);
      while (!rounds_as_opencv_ && std::ssize(across_) < plane.components.back().shared_by) {
        across_.push_back(taps_for(frame.width, plan_.across, std::ssize(across_) + 1));
      }
      const int64_t filled = plan_.across.filled;
      const int64_t count =
          std::min(ceil_div(tile_of(plane, 0, filled).length, kTileBytes), filled);
      for (int64_t index = 0; index < count; ++index) {
        tiling.tiles.push_back(
            tile_of(plane, index * filled / count, (index + 1) * filled / count));
        widest = std::max(widest, tiling.tiles.back().length);
      }
    }
    band_bytes_ = stride_for(round_up(widest, kBand)) * kBand;
    component_bytes_ = mixes_ ? plan_.across.filled * kBand : 0;
  }

  BandMemory allocate() const {
    const size_t size = 3 * band_bytes_ + (rounds_as_opencv_ ? band_bytes_ : 3 * component_bytes_);
    size_t room = size + kBand;
    auto bytes = std::make_unique<uint8_t[]>(room);
    void* start = bytes.get();
    auto* rows = static_cast<uint8_t*>(std::align(kBand, size, start, room));
    uint8_t* result = rows + 2 * band_bytes_;
    if (plan_.across.filled < plan_.across.length) std::memset(result, plan_.pad, band_bytes_);
    return {std::move(bytes), rows, rows + band_bytes_, result, result + band_bytes_};
  }

  void run(const BandMemory& memory, int64_t first_band, int64_t end_band,
           FunctionRef<void(int64_t, const uint8_t*)> emit) const {
    for (int64_t top = first_band * kBand; top < end_band * kBand; top += kBand) {
      const int64_t rows = std::min(kBand, plan_.down.filled - top);
      for (size_t index = 0; index < planes_.size(); ++index) {
        for (const Tile& tile : tilings_[index].tiles) {
          if (rounds_as_opencv_) {
            blend_tile(memory, planes_[index], tile, std::span(pairs_down_).subspan(top, rows));
            continue;
          }
          filter_down(memory, planes_[index], *tilings_[index].down, tile, top, rows);
          for (const Component& component : planes_[index].components) {
            filter_across(memory, component, tile);
          }
        }
      }
      if (mixes_) mix_colors(memory);
      const int64_t length = round_up(row_bytes_, kBand);
      transpose(memory.result, kBand, length, kBand, memory.rows, stride_for(length));
      for (int64_t row = 0; row < rows; ++row) {
        emit(plan_.down.start + top + row, memory.rows + row * stride_for(length));
      }
    }
  }

 private:
  // The pixels [left, right) of the resized picture, and the bytes of a plane's row that they need.
  struct Tile {
    int64_t left;
    int64_t right;
    int64_t begin;
    int64_t length;
  };
  struct Tiling {
    std::optional<Taps> down;
    std::vector<Tile> tiles;
  };

  // An odd number of cache lines, so that a band's rows fall in different sets.
  static int64_t stride_for(int64_t length) { return length | kBand; }

  Taps taps_for(int64_t pixels, const AxisFit& fit, int64_t shared_by) const {
    const auto divisor = static_cast<double>(shared_by);
    return {ceil_div(pixels, shared_by),
            {fit.source.start / divisor, fit.source.length / divisor},
            fit.filled,
            plan_.is_antialiased};
  }

  // The first and the last in a row that a pixel is made from.
  std::pair<int64_t, int64_t> samples_for(const Component& component, int64_t pixel) const {
    if (rounds_as_opencv_) {
      return std::minmax(pairs_across_[pixel].nearer, pairs_across_[pixel].farther);
    }
    const Taps& taps = across_[component.shared_by - 1];
    return {taps.starts[pixel], taps.starts[pixel] + taps.taps - 1};
  }

  Tile tile_of(const Plane& plane, int64_t left, int64_t right) const {
    int64_t begin = INT64_MAX;
    int64_t end = 0;
    for (const Component& component : plane.components) {
      const int64_t first = samples_for(component, left).first;
      const int64_t last = samples_for(component, right - 1).second;
      begin = std::min(begin, component.offset + first * component.step);
      end = std::max(end, component.offset + last * component.step + 1);
    }
    return {left, right, begin, end - begin};
  }

  void filter(const cpu::PixelFilter& rows) const {
    (fast_ != nullptr && rows.length >= cpu::kPixelRun ? fast_->pixels.filter
                                                       : filter_plainly)(rows);
  }

  void transpose(const uint8_t* from, int64_t from_stride, int64_t rows, int64_t columns,
                 uint8_t* to, int64_t to_stride) const {
    if (fast_ != nullptr) {
      return fast_->pixels.transpose(from, from_stride, rows, columns, to, to_stride);
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        to[column * to_stride + row] = from[row * from_stride + column];
      }
    }
  }

  void filter_down(const BandMemory& memory, const Plane& plane, const Taps& taps, const Tile& tile,
                   int64_t top, int64_t rows) const {
    const int64_t length = round_up(tile.length, kBand);
    filter({plane.data, tile.begin, plane.stride, memory.rows, stride_for(length), tile.length,
            rows, taps.taps, &taps.starts[top], taps.weights_of(top)});
    transpose(memory.rows, stride_for(length), kBand, length, memory.columns, kBand);
  }

  void filter_across(const BandMemory& memory, const Component& component, const Tile& tile) const {
    const Taps& taps = across_[component.shared_by - 1];
    const auto filter_to = [&](uint8_t* target, int64_t stride) {
      filter({memory.columns, (component.offset - tile.begin) * kBand, component.step * kBand,
              target + tile.left * stride, stride, kBand, tile.right - tile.left, taps.taps,
              &taps.starts[tile.left], taps.weights_of(tile.left)});
    };
    if (mixes_) return filter_to(memory.spare + component.index * component_bytes_, kBand);
    for (int64_t channel = 0; channel < std::ssize(recipes_); ++channel) {
      if (copied_component(recipes_[channel]) == component.index) {
        filter_to(result_of(memory, channel), result_stride());
      }
    }
  }

  void blend_tile(const BandMemory& memory, const Plane& plane, const Tile& tile,
                  std::span<const TwoTaps> down) const {
    const int64_t length = round_up(tile.length, kBand);
    const auto transpose_rows = [&](int32_t TwoTaps::*source, uint8_t* columns) {
      for (int64_t row = 0; row < std::ssize(down); ++row) {
        std::memcpy(memory.rows + row * stride_for(length),
                    plane.data + down[row].*source * plane.stride + tile.begin, tile.length);
      }
      transpose(memory.rows, stride_for(length), kBand, length, columns, kBand);
    };
    transpose_rows(&TwoTaps::nearer, memory.columns);
    transpose_rows(&TwoTaps::farther, memory.spare);
    std::array<int16_t, kBand> shares{};
    std::ranges::transform(down, shares.begin(), &TwoTaps::share);
    const auto blend = fast_ != nullptr ? fast_->pixels.blend : blend_plainly;
    for (const Component& component : plane.components) {
      for (int64_t channel = 0; channel < std::ssize(recipes_); ++channel) {
        if (copied_component(recipes_[channel]) != component.index) continue;
        blend({{memory.columns, memory.spare},
               (component.offset - tile.begin) * kBand,
               component.step * kBand,
               result_of(memory, channel) + tile.left * result_stride(),
               result_stride(),
               tile.right - tile.left,
               &pairs_across_[tile.left],
               shares.data()});
      }
    }
  }

  void mix_colors(const BandMemory& memory) const {
    const auto mix = fast_ != nullptr ? fast_->pixels.mix : mix_plainly;
    for (int64_t channel = 0; channel < std::ssize(recipes_); ++channel) {
      mix({{memory.spare, memory.spare + component_bytes_, memory.spare + 2 * component_bytes_},
           result_of(memory, channel),
           result_stride(),
           plan_.across.filled,
           recipes_[channel]});
    }
  }

  int64_t result_stride() const { return plan_.is_planar ? kBand : kBand * std::ssize(recipes_); }
  uint8_t* result_of(const BandMemory& memory, int64_t channel) const {
    return memory.result + channel * (plan_.is_planar ? plan_.across.length : 1) * kBand +
           plan_.across.start * result_stride();
  }

  const cpu::Microkernels* fast_;
  const Resampling& plan_;
  std::vector<Plane> planes_;
  int64_t row_bytes_;
  std::vector<Tiling> tilings_;
  // For components with a sample to each pixel, and then to each pair.
  std::vector<Taps> across_;
  std::vector<cpu::ColorRecipe> recipes_;
  bool mixes_ = false;
  bool rounds_as_opencv_ = false;
  std::vector<TwoTaps> pairs_across_;
  std::vector<TwoTaps> pairs_down_;
  int64_t band_bytes_;
  int64_t component_bytes_;
};

}  // namespace

void resample(const cpu::Isa& isa, cpu::ThreadPool& pool, const Frame& frame,
              const Resampling& resampling, FunctionRef<void(int64_t, const uint8_t*)> emit) {
  if (resampling.across.filled == 0 || resampling.down.filled == 0) return;
  const int64_t bands = ceil_div(resampling.down.filled, kBand);
  const auto pixels =
      static_cast<int64_t>(resampling.across.source.length * resampling.down.source.length);
  const int64_t count =
      std::clamp<int64_t>(pixels / kLeastPartPixels, 1, std::min<int64_t>(bands, pool.threads()));
  const Resampler resampler(isa, frame, resampling);
  // Allocated here, since the pool's threads may not throw.
  std::vector<BandMemory> memories(count);
  for (BandMemory& memory : memories) memory = resampler.allocate();
  RunControl control;
  pool.run(count, control, [&](int64_t part, int) {
    resampler.run(memories[part], part * bands / count, (part + 1) * bands / count, emit);
  });
}

}  // namespace npu::vision
