#pragma once

// Which part of a frame lands where in a tensor.

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "vision/resampler.h"
#include "vision/settings.h"
#include "vision/transform.h"

namespace npu::vision {

enum class Fit { kStretch, kCrop, kLetterbox, kLetterboxTopLeft };
inline constexpr const char* kFits[] = {"stretch", "crop", "letterbox", "letterbox_top_left"};

// A rectangle in a frame, which it may overhang.
struct Region {
  Point centre;
  double width;
  double height;
  double angle = 0;
  bool is_whole_frame = false;
};

// One for each frame, by the options "region", "angle" and "padding".
std::vector<Region> take_regions(std::span<const Frame> frames, Settings& settings);

// What decides the sides that an input leaves open.
struct Sizing {
  Sizing(Fit fit, const Facts& known);

  // A width and a height for the region. Those given are kept, unless they are ir::kDynamic.
  std::array<int64_t, 2> settle(const Region& region, int64_t width, int64_t height) const;

  Fit fit;
  int64_t stride = 1;
  // The width and the height that the model was trained on, or none.
  std::vector<float> trained_size;
  // The short side that it was trained on, and the most for the long one; or none.
  std::vector<float> trained_sides;
};

// A region in a tensor. The extents are in the frame as it lies once it is turned back by the
// region's angle, and they may overhang it.
struct Placement {
  Placement(const Frame& frame, const Region& region, Fit fit, int64_t width, int64_t height);

  AxisFit across;
  AxisFit down;
  Transform transform;
};

// Leaves to the padding those of the tensor's pixels that lie outside a frame's `pixels`.
AxisFit clip_to_frame(AxisFit fit, int64_t pixels);

}  // namespace npu::vision
