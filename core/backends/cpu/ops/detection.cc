// These operators draw candidates from a heap, best first, and stop once their outputs are full. So
// only the few boxes that are drawn get decoded and compared, and nothing is sorted.

#include "ir/ops/detection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "backends/cpu/ops/fold.h"

namespace npu::cpu {
namespace {

using ir::Type;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
  // For a box that may be given by any two opposite corners.
  Box upright() const {
    return {std::min(top, bottom), std::min(left, right), std::max(top, bottom),
            std::max(left, right)};
  }
};

float overlap(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float common = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return common / (a.area() + b.area() - common);
}

struct Candidate {
  float score;
  int32_t box;
  // Where a box is a candidate in each class.
  int32_t label = 0;
  // How many of the kept boxes have had their say on its score.
  int32_t compared = 0;

  // A tie goes to the earlier class, and then to the earlier box.
  bool operator<(const Candidate& other) const {
    if (score != other.score) return score < other.score;
    return label != other.label ? label > other.label : box > other.box;
  }
};

// A heap in borrowed memory. No score in it is NaN.
class Queue {
 public:
  Queue(Candidate* first, Candidate* end) : first_(first), end_(end) { std::make_heap(first, end); }

  bool empty() const { return first_ == end_; }
  Candidate pop() {
    std::pop_heap(first_, end_);
    return *--end_;
  }
  // Only in place of one that was popped.
  void push(const Candidate& candidate) {
    *end_++ = candidate;
    std::push_heap(first_, end_);
  }

 private:
  Candidate* first_;
  Candidate* end_;
};

void suppress(Frame& frame, int32_t boxes, int64_t most) {
  const float overlap_threshold = *frame.in<float>(3);
  const float score_threshold = *frame.in<float>(4);
  const float sigma = frame.in(5) == nullptr ? 0 : *frame.in<float>(5);
  if (!(sigma >= 0)) fail(ErrorKind::kInvalidInput, "its sigma is ", sigma, ", not 0 or more");
  const auto box_at = [corners = frame.in<Box>(0)](int32_t index) {
    return corners[index].upright();
  };

  auto* end = frame.scratch<Candidate>();
  for (int32_t box = 0; box < boxes; ++box) {
    const float score = frame.in<float>(1)[box];
    if (score > score_threshold) *end++ = {score, box};
  }
  Queue queue(frame.scratch<Candidate>(), end);

  auto* kept = frame.out<int32_t>(0);
  auto* kept_scores = frame.out<float>(1);
  int32_t count = 0;
  while (count < most && !queue.empty()) {
    frame.check_stop();
    Candidate next = queue.pop();
    const float drawn_score = next.score;
    const Box box = box_at(next.box);
    for (int32_t other = count - 1; other >= next.compared && next.score > score_threshold;
         --other) {
      const float common = overlap(box, box_at(kept[other]));
      if (sigma > 0) next.score *= std::exp(-0.5F / sigma * common * common);
      if (common >= overlap_threshold) next.score = -kInfinity;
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
  *frame.out<int32_t>(2) = count;
}

Step plan_suppression(const ir::Operands& operands, const Target& /*target*/) {
  const auto boxes = static_cast<int32_t>(operands.in[1].elements());
  const int64_t most = operands.out[0].elements();
  return named({.scratch_bytes = boxes * int64_t{sizeof(Candidate)},
                .run = [=](Frame& frame) { suppress(frame, boxes, most); }},
               operands);
}

class ClassSuppressor {
 public:
  explicit ClassSuppressor(const ir::Operands& operands)
      : is_centred_(operands.attributes<ir::SuppressByClass>().boxes_are_centred),
        lists_(operands.in[1].elements() == 0 ? 0 : operands.in[1].shape.elements(0, 2)),
        classes_(operands.in[1].shape[1]),
        boxes_(operands.in[1].shape[2]) {}

  // Candidates and kept boxes for one class, and then the place in the scores of all that are kept.
  int64_t scratch_bytes() const {
    return boxes_ * (int64_t{sizeof(Candidate) + sizeof(Box)} + lists_ * int64_t{sizeof(int32_t)});
  }

  void operator()(Frame& frame) const {
    const float threshold = frame.in(3) != nullptr ? *frame.in<float>(3) : 0;
    if (!(threshold >= 0 && threshold <= 1)) {
      fail(ErrorKind::kInvalidInput, "its overlap threshold is ", threshold,
           ", not between 0 and 1");
    }
    auto* places = reinterpret_cast<int32_t*>(kept_boxes(frame) + boxes_);
    int64_t count = 0;
    for (int64_t list = 0; list < lists_; ++list) {
      count += suppress_list(frame, list, threshold, places + count);
    }
    auto* out = reinterpret_cast<int64_t*>(frame.allocate_output(0, {Type::kS64, {count, 3}}));
    for (const int32_t place : std::span(places, count)) {
      *out++ = place / boxes_ / classes_;
      *out++ = place / boxes_ % classes_;
      *out++ = place % boxes_;
    }
  }

 private:
  Box* kept_boxes(const Frame& frame) const {
    return reinterpret_cast<Box*>(frame.scratch<Candidate>() + boxes_);
  }

  Box decode(const Box& stored) const {
    if (!is_centred_) return stored.upright();
    const auto [x, y, width, height] = stored;
    return {y - height / 2, x - width / 2, y + height / 2, x + width / 2};
  }

  int64_t suppress_list(const Frame& frame, int64_t list, float threshold, int32_t* places) const {
    frame.check_stop();
    const int64_t most = frame.in(2) != nullptr ? *frame.in<int64_t>(2) : 0;
    const auto* least = frame.in<float>(4);
    const float* scores = frame.in<float>(1) + list * boxes_;
    auto* end = frame.scratch<Candidate>();
    for (int32_t box = 0; box < boxes_; ++box) {
      if (least != nullptr ? scores[box] > *least : !std::isnan(scores[box])) {
        *end++ = {scores[box], box};
      }
    }
    Queue queue(frame.scratch<Candidate>(), end);
    Box* kept = kept_boxes(frame);
    int64_t count = 0;
    for (int64_t drawn = 1; count < most && !queue.empty(); ++drawn) {
      if (drawn % 64 == 0) frame.check_stop();
      const int32_t index = queue.pop().box;
      const Box box = decode(frame.in<Box>(0)[list / classes_ * boxes_ + index]);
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

Step plan_class_suppression(const ir::Operands& operands, const Target& /*target*/) {
  const ClassSuppressor suppressor(operands);
  return named({.scratch_bytes = suppressor.scratch_bytes(), .run = suppressor}, operands);
}

// One of a detector's inputs, as rows of real numbers.
class RealRows {
 public:
  RealRows(const ir::Operands& operands, size_t input)
      : input_(input),
        length_(operands.in[input].shape[-1]),
        is_float_(operands.in[input].type == Type::kF32),
        flip_(sign_flip(operands.in[input].type)),
        zero_(operands.in[input].zero_point() + flip_),
        scale_(operands.in[input].scale()) {}

  int64_t length() const { return length_; }

  float at(const Frame& frame, int64_t row, int64_t column) const {
    const int64_t index = row * length_ + column;
    if (is_float_) return frame.in<float>(input_)[index];
    return static_cast<float>((frame.in<uint8_t>(input_)[index] ^ flip_) - zero_) * scale_;
  }

  // The largest from column `first` on.
  float largest(const Frame& frame, int64_t row, int64_t first, const Microkernels* fast) const {
    const int64_t start = row * length_ + first;
    const int64_t count = length_ - first;
    int32_t best = 0;
    if (fast != nullptr && is_float_) {
      fast->rows.arg_max_f32(frame.in<float>(input_) + start, 1, count, 1, &best);
    } else if (fast != nullptr && count <= kLongestByteRow) {
      fast->rows.arg_max_8(frame.in<uint8_t>(input_) + start, 1, count, flip_, &best);
    } else {
      for (int32_t index = 1; index < count; ++index) {
        if (at(frame, row, first + index) > at(frame, row, first + best)) best = index;
      }
    }
    return at(frame, row, first + best);
  }

 private:
  size_t input_;
  int64_t length_;
  bool is_float_;
  uint8_t flip_;
  int32_t zero_;
  float scale_;
};

class Detector {
 public:
  Detector(const ir::Operands& operands, const Microkernels* fast)
      : options_(operands.attributes<ir::Detect>()),
        codes_(operands, 0),
        scores_(operands, 1),
        anchors_(operands, 2),
        boxes_(operands.in[2].shape[0]),
        background_(scores_.length() - options_.classes),
        fast_(fast) {}

  int64_t scratch_bytes() const {
    return boxes_ * int64_t{sizeof(Candidate)} + options_.classes * int64_t{sizeof(int32_t)};
  }

  void operator()(Frame& frame) const {
    const int64_t places = options_.most_detections * options_.classes_per_detection;
    std::fill_n(frame.out<Box>(0), places, Box{});
    std::fill_n(frame.out<float>(1), places, 0.0F);
    std::fill_n(frame.out<float>(2), places, 0.0F);
    Queue queue = rank_boxes(frame);
    const int64_t count = options_.by_class ? keep_by_class(frame, queue) : keep_best(frame, queue);
    *frame.out<float>(3) = static_cast<float>(count);
  }

 private:
  // The label of a candidate whose score is its box's best, of a class not yet looked up.
  static constexpr int32_t kAnyClass = -1;

  Queue rank_boxes(const Frame& frame) const {
    auto* candidates = frame.scratch<Candidate>();
    const double cycles = static_cast<double>(options_.classes) * (fast_ == nullptr ? 4 : 0.3) + 40;
    frame.parallel(boxes_, cycles, [&](int64_t box, int64_t end, int) {
      for (; box < end; ++box) {
        const float score = scores_.largest(frame, box, background_, fast_);
        // A NaN hides the box's other classes, which are still candidates of their own.
        const bool is_hidden = options_.by_class && std::isnan(score);
        candidates[box] = {is_hidden ? kInfinity : score, static_cast<int32_t>(box), kAnyClass};
      }
    });
    return {candidates, std::remove_if(candidates, candidates + boxes_, [&](const Candidate& box) {
              return !(box.score >= options_.score_threshold);
            })};
  }

  // Moves a candidate on to the next of its box's classes that is eligible, if there is one.
  template <class Eligible>
  bool advance(const Frame& frame, Candidate& candidate, const Eligible& eligible) const {
    std::optional<Candidate> best;
    for (int32_t label = 0; label < options_.classes; ++label) {
      const Candidate next{scores_.at(frame, candidate.box, background_ + label), candidate.box,
                           label};
      if (next < candidate && (!best || *best < next) && eligible(next)) best = next;
    }
    candidate = best.value_or(candidate);
    return best.has_value();
  }

  Box decode(const Frame& frame, int64_t box) const {
    const auto extent = [&](int axis, double shift_scale, double size_scale) {
      const double size = anchors_.at(frame, box, axis + 2);
      const auto centre = static_cast<float>(codes_.at(frame, box, axis) / shift_scale * size +
                                             anchors_.at(frame, box, axis));
      const auto half =
          static_cast<float>(std::exp(codes_.at(frame, box, axis + 2) / size_scale) / 2 * size);
      return std::array{centre - half, centre + half};
    };
    const auto down = extent(0, options_.y_scale, options_.height_scale);
    const auto across = extent(1, options_.x_scale, options_.width_scale);
    return {down[0], across[0], down[1], across[1]};
  }

  static void report(const Frame& frame, int64_t place, const Box& box,
                     const Candidate& candidate) {
    frame.out<Box>(0)[place] = box;
    frame.out<float>(1)[place] = static_cast<float>(candidate.label);
    frame.out<float>(2)[place] = candidate.score;
  }

  bool hides(const Frame& frame, int64_t place, const Box& box) const {
    return overlap(frame.out<Box>(0)[place], box) > options_.overlap_threshold;
  }

  int64_t keep_best(const Frame& frame, Queue& queue) const {
    const int64_t listed = options_.classes_per_detection;
    int64_t count = 0;
    while (count < options_.most_detections && !queue.empty()) {
      frame.check_stop();
      Candidate next = queue.pop();
      const Box box = decode(frame, next.box);
      int64_t other = 0;
      while (other < count && !hides(frame, other * listed, box)) ++other;
      if (other < count) continue;
      for (int64_t rank = 0; rank < listed; ++rank) {
        frame.check_stop();
        if (!advance(frame, next, [](const Candidate&) { return true; })) break;
        report(frame, count * listed + rank, box, next);
      }
      ++count;
    }
    return count;
  }

  // Each box is in the queue once, under the best class that it has yet to be tried in.
  int64_t keep_by_class(const Frame& frame, Queue& queue) const {
    auto* kept_in_class = reinterpret_cast<int32_t*>(frame.scratch<Candidate>() + boxes_);
    std::fill_n(kept_in_class, options_.classes, 0);
    const auto eligible = [&](const Candidate& candidate) {
      return candidate.score >= options_.score_threshold &&
             kept_in_class[candidate.label] < options_.most_per_class;
    };
    int64_t count = 0;
    while (count < options_.most_detections && !queue.empty()) {
      frame.check_stop();
      Candidate next = queue.pop();
      if (next.label != kAnyClass && eligible(next)) {
        const Box box = decode(frame, next.box);
        const float* labels = frame.out<float>(1);
        const auto label = static_cast<float>(next.label);
        int64_t other = 0;
        while (other < count && !(labels[other] == label && hides(frame, other, box))) ++other;
        if (other == count) {
          report(frame, count++, box, next);
          ++kept_in_class[next.label];
        }
      }
      if (advance(frame, next, eligible)) queue.push(next);
    }
    return count;
  }

  ir::Detect options_;
  RealRows codes_;
  RealRows scores_;
  RealRows anchors_;
  int64_t boxes_;
  // 1 if the scores open with a background class.
  int64_t background_;
  const Microkernels* fast_;
};

Step plan_detect(const ir::Operands& operands, const Target& target) {
  const Detector detector(operands, target.fast);
  return named({.scratch_bytes = detector.scratch_bytes(), .run = detector}, operands, target.fast);
}

}  // namespace

KernelRows detection_kernels() {
  return {
      {&ir::kNonMaxSuppression, plain<plan_suppression>},
      {&ir::kSuppressByClass, plain<plan_class_suppression>},
      {&ir::kDetect, plain<plan_detect>},
  };
}

}  // namespace npu::cpu
