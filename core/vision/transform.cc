#include "vision/transform.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "vision/frame.h"

namespace npu::vision {

Rotation::Rotation(double angle) : cosine(std::cos(angle)), sine(std::sin(angle)) {
  // A quarter turn is exact, though no float is a quarter of pi.
  if (std::min(std::abs(cosine), std::abs(sine)) > 1e-6) return;
  cosine = std::round(cosine);
  sine = std::round(sine);
}

void Transform::check() const {
  for (const AxisTransform& axis : {x, y}) {
    if (std::min(axis.picture, axis.tensor) < 1 ||
        std::max(axis.picture, axis.tensor) > kLongestSide || !(axis.scale > 0) ||
        !std::isfinite(axis.scale + axis.offset + angle) ||
        std::min(axis.bar_before, axis.bar_after) < 0 ||
        axis.bar_before + axis.bar_after >= axis.tensor) {
      fail(ErrorKind::kInvalidArgument, "a transform has sizes and scales above 0, sizes up to ",
           kLongestSide, " and bars inside the tensor; got the sizes ", axis.picture, " and ",
           axis.tensor, ", the scale ", axis.scale, ", the offset ", axis.offset, " and the angle ",
           angle);
    }
  }
}

}  // namespace npu::vision
