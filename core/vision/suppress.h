#pragma once

#include <span>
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
  bool are_rivals(int64_t class_a, int64_t class_b) const {
    return is_agnostic_ || class_a == class_b;
  }
  // The first that overlaps `next` too much, or their count.
  size_t find_suppressor(std::span<const Result> kept, const Result& next) const;

  // A box is dropped for a better one that was kept.
  std::vector<Result> keep_greedily(std::vector<Result>& candidates,
                                    const Transform& transform) const;
  // Likewise, and a result is the mean of itself and those that it drops, weighted by their scores.
  std::vector<Result> keep_blended(std::vector<Result>& candidates,
                                   const Transform& transform) const;
  // A turned box is dropped for any better one, kept or not, as in Ultralytics.
  std::vector<Result> keep_unbeaten(std::vector<Result>& candidates,
                                    const Transform& transform) const;

  bool is_agnostic_;
  float iou_;
  bool blends_;
  int64_t limit_;
};

// An upright box is clipped to the picture. One with an angle, or from a turned region, is not.
void move_to_picture(Result& result, const Transform& transform);

}  // namespace npu::vision
