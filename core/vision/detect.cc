#include "vision/detect.h"

#include <algorithm>
#include <cmath>

namespace npu::vision {
namespace {

using Corners = std::array<float, 4>;

std::optional<float> take_fraction(Options& options, const char* key) {
  const auto number = options.take_real(key);
  if (!number) return std::nullopt;
  if (!(*number >= 0 && *number <= 1)) options.reject(key, "a number from 0 to 1", cat(*number));
  return static_cast<float>(*number);
}

float area_of(const Corners& box) {
  return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
}

bool overlaps(const Corners& a, const Corners& b, float iou) {
  const float shared = area_of(
      {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared > iou * (area_of(a) + area_of(b) - shared);
}

Corners in_picture(Corners box, const Transform& transform) {
  for (int side = 0; side < 4; ++side) {
    const AxisTransform& axis = side % 2 == 0 ? transform.x : transform.y;
    box[side] = static_cast<float>(
        std::clamp((box[side] - axis.offset) / axis.scale, 0.0, static_cast<double>(axis.picture)));
  }
  return box;
}

void check_transform(const AxisTransform& axis) {
  if (axis.picture < 1 || axis.tensor < 1 || !(axis.scale > 0) || !std::isfinite(axis.offset)) {
    fail(ErrorKind::kInvalidArgument, "a transform has sizes and scales above 0, got the sizes ",
         axis.picture, " and ", axis.tensor, ", the scale ", axis.scale, " and the offset ",
         axis.offset);
  }
}

[[noreturn]] void refuse_outputs(std::span<const Output> outputs) {
  std::vector<std::string> specs;
  for (const Output& output : outputs) specs.push_back(to_text(output));
  fail(ErrorKind::kUnsupported,
       "boxes are decoded from SSD's four outputs, from its [1,N,4] and [1,N,C] with anchors, or "
       "from YOLOv8's [1,4+C,N]; got ",
       specs.empty() ? "no outputs" : join(specs));
}

}  // namespace

std::vector<Result> detect(const Detecting& request, int64_t limit, Options options) {
  check_transform(request.transform.x);
  check_transform(request.transform.y);
  const auto threshold = take_fraction(options, "threshold");
  const float iou = take_fraction(options, "iou").value_or(0.45F);
  const bool is_agnostic = options.take_flag("agnostic").value_or(false);
  std::optional<Candidates> found = request.outputs.size() == 1
                                        ? decode_yolo(request, threshold.value_or(0.25F), options)
                                        : decode_ssd(request, threshold.value_or(0.5F), options);
  if (!found) refuse_outputs(request.outputs);
  options.finish();
  const ClassNames names(request.labels, found->classes);

  // A heap, since the limit is often reached long before the last. Of equals, the earlier wins.
  std::vector<std::pair<float, int32_t>> queue;
  queue.reserve(found->boxes.size());
  for (const Result& result : found->boxes) queue.emplace_back(result.score, -std::ssize(queue));
  std::ranges::make_heap(queue);
  std::vector<Result> kept;
  for (; !queue.empty() && std::ssize(kept) < limit; queue.pop_back()) {
    std::ranges::pop_heap(queue);
    const Result& next = found->boxes[-queue.back().second];
    if (!std::isfinite(area_of(next.box))) continue;
    const auto suppresses = [&](const Result& better) {
      return (is_agnostic || better.index == next.index) && overlaps(better.box, next.box, iou);
    };
    // A box that lies wholly in the padding shows nothing of the picture.
    if (std::ranges::none_of(kept, suppresses) &&
        area_of(in_picture(next.box, request.transform)) > 0) {
      kept.push_back(next);
    }
  }
  for (Result& result : kept) {
    result.box = in_picture(result.box, request.transform);
    result.label = names.of(result.index);
  }
  return kept;
}

}  // namespace npu::vision
