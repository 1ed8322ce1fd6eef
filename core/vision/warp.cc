// The upright box around the region is first resized to about the tensor's scale, which does the
// antialiasing and the colours. The tensor is then sampled from that, so for a quarter turn its
// pixels are merely moved.

#include "vision/warp.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/buffer.h"
#include "vision/placement.h"

namespace npu::vision {
namespace {

double step_of(const AxisFit& fit) { return fit.source.length / static_cast<double>(fit.filled); }

// One axis of the upright box. `share` is how much of each of the region's axes lies along it.
AxisFit upright_axis(const Resampling& turned, double centre, Point share) {
  const double length = share.x * turned.across.source.length + share.y * turned.down.source.length;
  const double scale = std::hypot(share.x / step_of(turned.across), share.y / step_of(turned.down));
  const double most = 2.0 * static_cast<double>(turned.across.filled + turned.down.filled);
  const int64_t count = std::llround(std::clamp(length * scale, 1.0, most));
  return {{centre - length / 2, length}, count, 0, count};
}

// The two samples around a place, and the share of the second out of 256.
struct Neighbours {
  Neighbours(double place, int64_t count) {
    const auto halves =
        static_cast<int64_t>(std::clamp(place - 0.5, 0.0, static_cast<double>(count - 1)) * 512);
    const int64_t fine = (halves + 1) / 2;
    first = fine / 256;
    second = std::min(first + 1, count - 1);
    share = static_cast<int>(fine % 256);
  }
  int blend(int a, int b) const { return a * (256 - share) + b * share; }

  int64_t first;
  int64_t second;
  int share;
};

}  // namespace

void resample_turned(const cpu::Isa& isa, cpu::ThreadPool& pool, const Frame& frame,
                     const Resampling& resampling, double angle,
                     FunctionRef<void(int64_t, const uint8_t*)> emit) {
  const Rotation rotation(angle);
  const AxisFit& across = resampling.across;
  const AxisFit& down = resampling.down;
  const Point centre = rotation.apply(
      {across.source.start + across.source.length / 2, down.source.start + down.source.length / 2});
  const Point share{std::abs(rotation.cosine), std::abs(rotation.sine)};
  const AxisFit box_x = upright_axis(resampling, centre.x, share);
  const AxisFit box_y = upright_axis(resampling, centre.y, {share.y, share.x});

  const int64_t channels = std::ssize(resampling.channels);
  const int64_t stride = box_x.length * channels;
  const Buffer upright(stride * box_y.length);
  auto* const pixels = upright.data<uint8_t>();
  std::memset(pixels, resampling.pad, upright.size());
  Resampling resizing = resampling;
  resizing.across = clip_to_frame(box_x, frame.width);
  resizing.down = clip_to_frame(box_y, frame.height);
  resizing.is_planar = false;
  resample(isa, pool, frame, resizing, [&](int64_t row, const uint8_t* levels) {
    std::memcpy(pixels + row * stride, levels, stride);
  });

  const Point scale{1 / step_of(box_x), 1 / step_of(box_y)};
  const Point step{step_of(across), step_of(down)};
  const int64_t pixel_step = resampling.is_planar ? 1 : channels;
  const int64_t channel_step = resampling.is_planar ? across.length : 1;
  std::vector<uint8_t> levels(across.length * channels, resampling.pad);
  for (int64_t row = 0; row < down.filled; ++row) {
    for (int64_t column = 0; column < across.filled; ++column) {
      const Point place =
          rotation.apply({across.source.start + (static_cast<double>(column) + 0.5) * step.x,
                          down.source.start + (static_cast<double>(row) + 0.5) * step.y});
      const Neighbours x((place.x - box_x.source.start) * scale.x, box_x.length);
      const Neighbours y((place.y - box_y.source.start) * scale.y, box_y.length);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const auto along = [&](int64_t line) {
          const uint8_t* samples = pixels + line * stride + channel;
          return x.blend(samples[x.first * channels], samples[x.second * channels]);
        };
        levels[(across.start + column) * pixel_step + channel * channel_step] =
            static_cast<uint8_t>((y.blend(along(y.first), along(y.second)) + (1 << 15)) >> 16);
      }
    }
    emit(down.start + row, levels.data());
  }
}

}  // namespace npu::vision
