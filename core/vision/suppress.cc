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

// The covariance of points that are spread evenly over a turned box.
struct Spread {
  explicit Spread(const Result& result) {
    const auto [cosine, sine] = Rotation(result.angle.value_or(0));
    const double along = std::pow(result.box[2] - result.box[0], 2) / 12;
    const double across = std::pow(result.box[3] - result.box[1], 2) / 12;
    xx = along * cosine * cosine + across * sine * sine;
    yy = along * sine * sine + across * cosine * cosine;
    xy = (along - across) * cosine * sine;
    determinant = along * across;
  }

  double xx;
  double yy;
  double xy;
  double determinant;
};

// ProbIoU, which oriented models are trained and suppressed with: 1 less the Hellinger distance
// between the boxes as Gaussians.
double turned_overlap(const Result& a, const Result& b) {
  const double x = centre_of(a.box).x - centre_of(b.box).x;
  const double y = centre_of(a.box).y - centre_of(b.box).y;
  const double reach =
      a.box[2] - a.box[0] + a.box[3] - a.box[1] + b.box[2] - b.box[0] + b.box[3] - b.box[1];
  if (x * x + y * y > reach * reach) return 0;
  const Spread first(a);
  const Spread second(b);
  const double xx = first.xx + second.xx;
  const double yy = first.yy + second.yy;
  const double xy = first.xy + second.xy;
  const double both = xx * yy - xy * xy;
  const double distance =
      (yy * x * x - 2 * xy * x * y + xx * y * y) / (4 * both) +
      std::log(both / (4 * std::sqrt(first.determinant * second.determinant))) / 2;
  return 1 - std::sqrt(1 - std::exp(-std::max(distance, 0.0)));
}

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

}  // namespace

Suppression::Suppression(Settings& settings)
    : is_agnostic_(settings.take_flag("agnostic").value_or(false)),
      // A head with no default has done its own suppression, though only within each class.
      iou_(settings.take_number("iou", 0, 1).value_or(is_agnostic_ ? 0.45F : 1)),
      blends_(settings.take_flag("blend").value_or(false)),
      limit_(settings.take_integer("limit", 0, INT64_MAX).value_or(300)) {}

bool Suppression::suppresses(const Result& better, const Result& worse) const {
  if (iou_ == 1 || (!is_agnostic_ && better.index != worse.index)) return false;
  if (better.angle) return turned_overlap(better, worse) > iou_;
  const Box& a = better.box;
  const Box& b = worse.box;
  const float shared = area_of(
      {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared > iou_ * (area_of(a) + area_of(b) - shared);
}

std::vector<Result> Suppression::choose(std::vector<Result> candidates,
                                        const Transform& transform) const {
  // A heap, since the limit is often reached long before the last. Of equals, the earlier wins.
  std::vector<std::pair<float, int32_t>> queue;
  queue.reserve(candidates.size());
  for (const Result& result : candidates) queue.emplace_back(result.score, -std::ssize(queue));
  std::ranges::make_heap(queue);
  std::vector<Result> kept;
  // Blending moves a box, and those after it are still compared with where it was.
  std::vector<Result> means;
  std::vector<float> totals;
  // As in Ultralytics, an oriented box suppresses others even once it is dropped itself.
  std::vector<Result> dropped;
  for (; !queue.empty() && (blends_ || std::ssize(kept) < limit_); queue.pop_back()) {
    std::ranges::pop_heap(queue);
    Result& next = candidates[-queue.back().second];
    const auto beats_next = [&](const Result& other) { return suppresses(other, next); };
    const auto better = std::ranges::find_if(kept, beats_next);
    if (next.angle && !blends_ &&
        (better != kept.end() || std::ranges::any_of(dropped, beats_next))) {
      dropped.push_back(std::move(next));
    } else if (better != kept.end()) {
      if (!blends_ || !(next.score > 0)) continue;
      float& total = totals[better - kept.begin()];
      total += next.score;
      blend_into(means[better - kept.begin()], next, next.score / total);
    } else if (std::ssize(kept) < limit_ && shows_picture(next, transform)) {
      if (blends_) means.push_back(next);
      totals.push_back(next.score);
      kept.push_back(std::move(next));
    }
  }
  return blends_ ? std::move(means) : std::move(kept);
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
