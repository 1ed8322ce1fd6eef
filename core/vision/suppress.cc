#include "vision/suppress.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace npu::vision {
namespace {

float area_of(const Box& box) {
  return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
}

Point centre_of(const Box& box) { return {(box[0] + box[2]) / 2.0, (box[1] + box[3]) / 2.0}; }

bool overlaps_upright(const Box& a, const Box& b, float iou) {
  const float shared = area_of(
      {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared > iou * (area_of(a) + area_of(b) - shared);
}

// A turned box, as the mean and the covariance of points that are spread evenly over it.
struct Gaussian {
  explicit Gaussian(const Result& result) : centre(centre_of(result.box)) {
    const auto [cosine, sine] = Rotation(result.angle.value_or(0));
    const double along = std::pow(result.box[2] - result.box[0], 2) / 12;
    const double across = std::pow(result.box[3] - result.box[1], 2) / 12;
    xx = along * cosine * cosine + across * sine * sine;
    yy = along * sine * sine + across * cosine * cosine;
    xy = (along - across) * cosine * sine;
    deviations = std::sqrt(along * across);
  }

  Point centre;
  double xx;
  double yy;
  double xy;
  // The product of those along its two sides.
  double deviations;
};

// Oriented models are trained and suppressed with ProbIoU, which is 1 - sqrt(1 - exp(-d)) for the
// Bhattacharyya distance d between two Gaussians. So a threshold on it is one on d.
class TurnedOverlap {
 public:
  explicit TurnedOverlap(float iou) : distance_(-std::log1p(-std::pow(1.0 - iou, 2))) {
    // Two are no nearer than their shadows on an axis, so those differ in width by at most this.
    const double growth = std::exp(2 * distance_) + std::sqrt(std::expm1(4 * distance_));
    reach_ = std::sqrt(4 * distance_ * (1 + growth * growth));
  }

  // No box overlaps this one enough from further to its left or right.
  double reach(const Gaussian& box) const { return reach_ * std::sqrt(box.xx); }

  bool holds(const Gaussian& a, const Gaussian& b) const {
    const double x = a.centre.x - b.centre.x;
    const double y = a.centre.y - b.centre.y;
    const double xx = a.xx + b.xx;
    const double yy = a.yy + b.yy;
    const double xy = a.xy + b.xy;
    const double both = xx * yy - xy * xy;
    const double apart = yy * x * x - 2 * xy * x * y + xx * y * y;
    return apart < 4 * both * distance_ &&
           apart / (4 * both) + std::log(both / (4 * a.deviations * b.deviations)) / 2 < distance_;
  }

 private:
  double distance_;
  double reach_;
};

Box upright_in_picture(Box box, const Transform& transform) {
  for (int side = 0; side < 4; ++side) {
    const AxisTransform& axis = side % 2 == 0 ? transform.x : transform.y;
    box[side] = static_cast<float>(
        std::clamp(axis.to_picture(box[side]), 0.0, static_cast<double>(axis.picture)));
  }
  return box;
}

// A box that lies wholly in the padding shows nothing of the picture.
bool shows_picture(const Result& result, const Transform& transform) {
  const Box& box = result.box;
  const auto meets = [](const AxisTransform& axis, float start, float end) {
    return (axis.bar_before == 0 || end > static_cast<float>(axis.bar_before)) &&
           (axis.bar_after == 0 || start < static_cast<float>(axis.tensor - axis.bar_after));
  };
  const float area = area_of(box);
  return std::isfinite(area + result.angle.value_or(0)) && area > 0 &&
         meets(transform.x, box[0], box[2]) && meets(transform.y, box[1], box[3]) &&
         (transform.angle != 0 || area_of(upright_in_picture(box, transform)) > 0);
}

// Moves `mean` by a share of the way to `other`.
void blend_into(Result& mean, const Result& other, float share) {
  for (int side = 0; side < 4; ++side) mean.box[side] += (other.box[side] - mean.box[side]) * share;
  for (size_t at = 0; at < mean.keypoints.size(); ++at) {
    mean.keypoints[at] += (other.keypoints[at] - mean.keypoints[at]) * share;
  }
}

// A heap, since the limit is often reached long before the last. Of equals, the earlier wins.
class BestFirst {
 public:
  explicit BestFirst(std::vector<Result>& results) : results_(results) {
    heap_.reserve(results.size());
    for (const Result& result : results) heap_.emplace_back(result.score, -std::ssize(heap_));
    std::ranges::make_heap(heap_);
  }

  bool is_empty() const { return heap_.empty(); }
  Result& take() {
    std::ranges::pop_heap(heap_);
    const int32_t index = -heap_.back().second;
    heap_.pop_back();
    return results_[index];
  }

 private:
  std::vector<Result>& results_;
  std::vector<std::pair<float, int32_t>> heap_;
};

}  // namespace

Suppression::Suppression(Settings& settings)
    : is_agnostic_(settings.take_flag("agnostic").value_or(false)),
      // A head with no default has done its own suppression, though only within each class.
      iou_(settings.take_number("iou", 0, 1).value_or(is_agnostic_ ? 0.45F : 1)),
      blends_(settings.take_flag("blend").value_or(false)),
      limit_(settings.take_integer("limit", 0, INT64_MAX).value_or(300)) {}

std::vector<Result> Suppression::choose(std::vector<Result> candidates,
                                        const Transform& transform) const {
  if (blends_) return keep_blended(candidates, transform);
  const bool are_turned = !candidates.empty() && candidates.front().angle;
  return are_turned && iou_ < 1 ? keep_unbeaten(candidates, transform)
                                : keep_greedily(candidates, transform);
}

size_t Suppression::find_suppressor(std::span<const Result> kept, const Result& next) const {
  if (iou_ == 1) return kept.size();
  const auto suppresses = [&](const Result& better) {
    if (!are_rivals(better.index, next.index)) return false;
    return next.angle ? TurnedOverlap(iou_).holds(Gaussian(better), Gaussian(next))
                      : overlaps_upright(better.box, next.box, iou_);
  };
  return std::ranges::find_if(kept, suppresses) - kept.begin();
}

std::vector<Result> Suppression::keep_greedily(std::vector<Result>& candidates,
                                               const Transform& transform) const {
  std::vector<Result> kept;
  for (BestFirst queue(candidates); !queue.is_empty() && std::ssize(kept) < limit_;) {
    Result& next = queue.take();
    if (find_suppressor(kept, next) == kept.size() && shows_picture(next, transform)) {
      kept.push_back(std::move(next));
    }
  }
  return kept;
}

std::vector<Result> Suppression::keep_blended(std::vector<Result>& candidates,
                                              const Transform& transform) const {
  // Blending moves a box, and those after it are still compared with where it was.
  std::vector<Result> kept;
  std::vector<Result> means;
  std::vector<float> totals;
  for (BestFirst queue(candidates); !queue.is_empty();) {
    const Result& next = queue.take();
    if (const size_t group = find_suppressor(kept, next); group < kept.size()) {
      if (!(next.score > 0)) continue;
      totals[group] += next.score;
      blend_into(means[group], next, next.score / totals[group]);
    } else if (std::ssize(kept) < limit_ && shows_picture(next, transform)) {
      kept.push_back(next);
      means.push_back(next);
      totals.push_back(next.score);
    }
  }
  return means;
}

std::vector<Result> Suppression::keep_unbeaten(std::vector<Result>& candidates,
                                               const Transform& transform) const {
  // The limit does not bound the boxes that have been seen, so they are kept in upright strips of
  // the tensor, and a box is compared only with those in the strips that it can reach.
  constexpr int64_t kStrips = 128;
  const auto strip_at = [&](double x) {
    const double strip = x * kStrips / static_cast<double>(transform.x.tensor);
    return strip > 0 ? static_cast<int64_t>(std::min<double>(strip, kStrips - 1)) : 0;
  };
  std::vector<std::vector<std::pair<int64_t, Gaussian>>> strips(kStrips);
  const TurnedOverlap overlap(iou_);
  std::vector<Result> kept;
  for (BestFirst queue(candidates); !queue.is_empty() && std::ssize(kept) < limit_;) {
    Result& next = queue.take();
    const Gaussian box(next);
    const auto beats_next = [&](const auto& seen) {
      return are_rivals(seen.first, next.index) && overlap.holds(seen.second, box);
    };
    const auto beats_from = [&](const auto& strip) {
      return std::ranges::any_of(strip, beats_next);
    };
    auto& own = strips[strip_at(box.centre.x)];
    const auto first = strips.begin() + strip_at(box.centre.x - overlap.reach(box));
    const auto last = strips.begin() + strip_at(box.centre.x + overlap.reach(box));
    const bool is_beaten = beats_from(own) || std::any_of(first, last + 1, beats_from);
    own.emplace_back(next.index, box);
    if (!is_beaten && shows_picture(next, transform)) kept.push_back(std::move(next));
  }
  return kept;
}

void move_to_picture(Result& result, const Transform& transform) {
  for (size_t at = 0; at < result.keypoints.size(); at += 3) {
    const Point place = transform.to_picture({result.keypoints[at], result.keypoints[at + 1]});
    result.keypoints[at] =
        static_cast<float>(std::clamp(place.x, 0.0, static_cast<double>(transform.x.picture)));
    result.keypoints[at + 1] =
        static_cast<float>(std::clamp(place.y, 0.0, static_cast<double>(transform.y.picture)));
  }
  Box& box = result.box;
  if (!result.angle && transform.angle == 0) {
    box = upright_in_picture(box, transform);
    return;
  }
  // A stretch would shear a turned box, so this keeps the direction of its width, and its area.
  const double angle = result.angle.value_or(0);
  const Point along{std::cos(angle) / transform.x.scale, std::sin(angle) / transform.y.scale};
  const double growth = std::hypot(along.x, along.y);
  const double width = (box[2] - box[0]) * growth;
  const double height = (box[3] - box[1]) / (growth * transform.x.scale * transform.y.scale);
  const Point centre = transform.to_picture(centre_of(box));
  box = {static_cast<float>(centre.x - width / 2), static_cast<float>(centre.y - height / 2),
         static_cast<float>(centre.x + width / 2), static_cast<float>(centre.y + height / 2)};
  result.angle = static_cast<float>(std::atan2(along.y, along.x) + transform.angle);
}

}  // namespace npu::vision
