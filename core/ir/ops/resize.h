#pragma once

#include <optional>
#include <vector>

#include "ir/op.h"

namespace npu::ir {

enum class Filter { kNearest, kLinear, kCubic };

// (x, optional sizes, optional scales, optional region): resizes any axes, one after the other.
// Either the scales or the sizes have an entry for each of `axes`. Nearest cells may be of any
// type, unless they are cropped; all else is f32, but for TFLite's linear filter.
struct Resize {
  // Where an output cell lies in the input.
  enum class Placement {
    kCentres,
    // As kCentres, and what rounding the size cut off is shared between both ends.
    kSymmetricCentres,
    // As kCentres, but a lone output cell lies on the first input cell.
    kCentresOrFirst,
    // Half a cell further on than kCentres.
    kShiftedCentres,
    kLeadingEdges,
    // The first and last cells coincide.
    kCorners,
    // It is kCorners within a region, which lists all the starts and then all the ends, as
    // fractions.
    kCrop,
  };
  enum class Rounding { kTiesDown, kTiesUp, kDown, kUp, kUpIfShrinking };
  // The last two keep the proportions, with the sizes as bounds.
  enum class Fit { kStretch, kWithin, kAround };
  // TFLite's arithmetic, which takes the place of `placement` and `rounding`. It resizes the rows
  // and columns of [batch, rows, columns, channels] to sizes, and interpolates stored integers too.
  struct Tflite {
    // The first and last cells of the input and the output coincide.
    bool align_corners = false;
    // A cell's value lies at its centre, instead of at its leading edge.
    bool half_pixel_centers = false;
  };

  std::vector<int64_t> axes;
  Filter filter = Filter::kNearest;
  Placement placement = Placement::kCentres;
  Rounding rounding = Rounding::kTiesDown;
  Fit fit = Fit::kStretch;
  float cubic_slope = -0.75F;
  // The filter widens as an axis shrinks.
  bool antialias = false;
  // Cells past the edge take no part, instead of repeating the edge.
  bool excludes_outside = false;
  // For the part of a crop that is outside the input.
  float fill = 0;
  std::optional<Tflite> tflite;

  static Resize like_tflite(Filter filter, Tflite mode) {
    return {.axes = {1, 2}, .filter = filter, .tflite = mode};
  }
};
NPU_LAST_ENUMERATOR(Filter::kCubic)
NPU_LAST_ENUMERATOR(Resize::Placement::kCrop)
NPU_LAST_ENUMERATOR(Resize::Rounding::kUpIfShrinking)
NPU_LAST_ENUMERATOR(Resize::Fit::kAround)
NPU_FIELDS(Resize::Tflite, align_corners, half_pixel_centers)
NPU_FIELDS(Resize, axes, filter, placement, rounding, fit, cubic_slope, antialias, excludes_outside,
           fill, tflite)
extern const Op kResize;

struct ResizedAxis {
  int axis = 0;
  int64_t input = kDynamic;
  int64_t output = kDynamic;
  float scale = 1;
  float start = 0;
  float end = 1;
};
// One for each of the node's axes.
std::vector<ResizedAxis> resized_axes(const Operands& operands);

}  // namespace npu::ir
