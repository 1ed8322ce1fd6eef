#pragma once

#include <vector>

#include "ir/op.h"

namespace npu::ir {

enum class Filter { kNearest, kLinear, kCubic };

// (x, optional scales, optional sizes, optional region): resizes any axes, one after the other.
// Either the scales or the sizes have an entry for each of `axes`. Nearest cells may be of any
// type, unless they are cropped; all else is f32.
struct Resample {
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
    // As kCorners, within the region: all the starts and then all the ends, as fractions.
    kCrop,
  };
  enum class Rounding { kTiesDown, kTiesUp, kDown, kUp, kUpIfShrinking };
  // The last two keep the proportions, with the sizes as bounds.
  enum class Fit { kStretch, kWithin, kAround };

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
};
extern const Op kResample;

struct ResampledAxis {
  int axis = 0;
  int64_t input = kDynamic;
  int64_t output = kDynamic;
  float scale = 1;
  float start = 0;
  float end = 1;
};
// One for each of the node's axes.
std::vector<ResampledAxis> resampled_axes(const Operands& operands);

}  // namespace npu::ir
