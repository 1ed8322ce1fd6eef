#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/ops/image/boxes.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "ir/ops/detection.h"

namespace npu::cpu {
namespace {

using ir::Type;

void suppress(StepContext& context, int32_t boxes, int64_t most) {
  const float overlap_threshold = *context.in<float>(3);
  const float score_threshold = *context.in<float>(4);
  const float sigma = context.in(5) == nullptr ? 0 : *context.in<float>(5);
  if (!(sigma >= 0)) fail(ErrorKind::kInvalidInput, "its sigma is ", sigma, ", not 0 or more");
  const auto box_at = [corners = context.in<Box>(0)](int32_t index) {
    return corners[index].upright();
  };

  auto* end = context.scratch<BoxCandidate>();
  for (int32_t box = 0; box < boxes; ++box) {
    const float score = context.in<float>(1)[box];
    if (score > score_threshold) *end++ = {score, box};
  }
  BoxQueue queue(context.scratch<BoxCandidate>(), end);

  auto* kept = context.out<int32_t>(0);
  auto* kept_scores = context.out<float>(1);
  int32_t count = 0;
  while (count < most && !queue.empty()) {
    context.check_stop();
    BoxCandidate next = queue.pop();
    const float drawn_score = next.score;
    const Box box = box_at(next.box);
    for (int32_t other = count - 1; other >= next.compared && next.score > score_threshold;
         --other) {
      const float common = overlap(box, box_at(kept[other]));
      if (sigma > 0) next.score *= std::exp(-0.5F / sigma * common * common);
      if (common >= overlap_threshold) next.score = -INFINITY;
    }
    next.compared = count;
    if (next.score == drawn_score) {
      kept[count] = next.box;
      kept_scores[count++] = next.score;
    } else if (next.score > score_threshold) {
      queue.push(next);
    }
  }
  std::fill(kept + count, kept + most, 0);
  std::fill(kept_scores + count, kept_scores + most, 0.0F);
  *context.out<int32_t>(2) = count;
}

Step plan_nms(const ir::Operands& operands, const Target& /*target*/) {
  const auto boxes = static_cast<int32_t>(operands.in[1].elements());
  const int64_t most = operands.out[0].elements();
  return named({.scratch_bytes = boxes * int64_t{sizeof(BoxCandidate)},
                .run = [=](StepContext& context) { suppress(context, boxes, most); }},
               operands);
}

class ClassSuppressor {
 public:
  explicit ClassSuppressor(const ir::Operands& operands)
      : is_centred_(operands.attributes<ir::ClassWiseNms>().boxes_are_centred),
        lists_(operands.in[1].elements() == 0 ? 0 : operands.in[1].shape.elements(0, 2)),
        classes_(operands.in[1].shape[1]),
        boxes_(operands.in[1].shape[2]) {}

  // Candidates and kept boxes for one class, and then the place in the scores of all that are kept.
  int64_t scratch_bytes() const {
    return boxes_ *
           (int64_t{sizeof(BoxCandidate) + sizeof(Box)} + lists_ * int64_t{sizeof(int32_t)});
  }

  void operator()(StepContext& context) const {
    const float threshold = context.in(3) != nullptr ? *context.in<float>(3) : 0;
    if (!(threshold >= 0 && threshold <= 1)) {
      fail(ErrorKind::kInvalidInput, "its overlap threshold is ", threshold,
           ", not between 0 and 1");
    }
    auto* places = reinterpret_cast<int32_t*>(kept_boxes(context) + boxes_);
    int64_t count = 0;
    for (int64_t list = 0; list < lists_; ++list) {
      count += suppress_list(context, list, threshold, places + count);
    }
    auto* out = reinterpret_cast<int64_t*>(context.allocate_output(0, {Type::kS64, {count, 3}}));
    for (const int32_t place : std::span(places, count)) {
      *out++ = place / boxes_ / classes_;
      *out++ = place / boxes_ % classes_;
      *out++ = place % boxes_;
    }
  }

 private:
  Box* kept_boxes(const StepContext& context) const {
    return reinterpret_cast<Box*>(context.scratch<BoxCandidate>() + boxes_);
  }

  Box decode(const Box& stored) const {
    if (!is_centred_) return stored.upright();
    const auto [x, y, width, height] = stored;
    return {y - height / 2, x - width / 2, y + height / 2, x + width / 2};
  }

  int64_t suppress_list(const StepContext& context, int64_t list, float threshold,
                        int32_t* places) const {
    context.check_stop();
    const int64_t most = context.in(2) != nullptr ? *context.in<int64_t>(2) : 0;
    const auto* least = context.in<float>(4);
    const float* scores = context.in<float>(1) + list * boxes_;
    auto* end = context.scratch<BoxCandidate>();
    for (int32_t box = 0; box < boxes_; ++box) {
      if (least != nullptr ? scores[box] > *least : !std::isnan(scores[box])) {
        *end++ = {scores[box], box};
      }
    }
    BoxQueue queue(context.scratch<BoxCandidate>(), end);
    Box* kept = kept_boxes(context);
    int64_t count = 0;
    for (int64_t drawn = 1; count < most && !queue.empty(); ++drawn) {
      if (drawn % 64 == 0) context.check_stop();
      const int32_t index = queue.pop().box;
      const Box box = decode(context.in<Box>(0)[list / classes_ * boxes_ + index]);
      const auto hides = [&](const Box& better) { return overlap(box, better) > threshold; };
      if (std::any_of(kept, kept + count, hides)) continue;
      kept[count] = box;
      places[count++] = static_cast<int32_t>(list * boxes_ + index);
    }
    return count;
  }

  bool is_centred_;
  // One for each class of each sample.
  int64_t lists_;
  int64_t classes_;
  int64_t boxes_;
};

Step plan_class_wise_nms(const ir::Operands& operands, const Target& /*target*/) {
  const ClassSuppressor suppressor(operands);
  return named({.scratch_bytes = suppressor.scratch_bytes(), .run = suppressor}, operands);
}

}  // namespace

KernelRows nms_kernels() {
  return {
      {&ir::kNonMaxSuppression, plain<plan_nms>},
      {&ir::kClassWiseNms, plain<plan_class_wise_nms>},
  };
}

}  // namespace npu::cpu
