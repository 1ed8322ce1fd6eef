#pragma once

#include <vector>

#include "vision/prediction.h"
#include "vision/settings.h"
#include "vision/transform.h"

namespace npu::vision {

// Non-max suppression, by the settings "iou", "agnostic", "blend" and "limit".
class Suppression {
 public:
  explicit Suppression(Settings& settings);

  // Best first, still in the tensor's pixels, and without any that shows nothing of the picture.
  std::vector<Result> choose(std::vector<Result> candidates, const Transform& transform) const;

 private:
  bool suppresses(const Result& better, const Result& worse) const;

  bool is_agnostic_;
  float iou_;
  // A result is the mean of itself and those that it suppresses, weighted by their scores.
  bool blends_;
  int64_t limit_;
};

// An upright box is clipped to the picture. One with an angle, or from a turned region, is not.
void move_to_picture(Result& result, const Transform& transform);

}  // namespace npu::vision
