// The end of an SSD detector: it decodes boxes against their anchors, and suppresses overlaps.

#include "ir/ops/detection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "backends/cpu/ops/image/boxes.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"

namespace npu::cpu {
namespace {

using ir::Type;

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

  float at(const StepContext& context, int64_t row, int64_t column) const {
    const int64_t index = row * length_ + column;
    if (is_float_) return context.in<float>(input_)[index];
    return static_cast<float>((context.in<uint8_t>(input_)[index] ^ flip_) - zero_) * scale_;
  }

  // The largest from column `first` on.
  float largest(const StepContext& context, int64_t row, int64_t first,
                const Microkernels* fast) const {
    const int64_t start = row * length_ + first;
    const int64_t count = length_ - first;
    int32_t best = 0;
    if (fast != nullptr && is_float_) {
      fast->rows.arg_max_f32(context.in<float>(input_) + start, 1, count, 1, &best);
    } else if (fast != nullptr && count <= kLongestByteRow) {
      fast->rows.arg_max_8(context.in<uint8_t>(input_) + start, 1, count, flip_, &best);
    } else {
      for (int32_t index = 1; index < count; ++index) {
        if (at(context, row, first + index) > at(context, row, first + best)) best = index;
      }
    }
    return at(context, row, first + best);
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
    return boxes_ * int64_t{sizeof(BoxCandidate)} + options_.classes * int64_t{sizeof(int32_t)};
  }

  void operator()(StepContext& context) const {
    const int64_t places = options_.most_detections * options_.classes_per_detection;
    std::fill_n(context.out<Box>(0), places, Box{});
    std::fill_n(context.out<float>(1), places, 0.0F);
    std::fill_n(context.out<float>(2), places, 0.0F);
    BoxQueue queue = rank_boxes(context);
    const int64_t count =
        options_.by_class ? keep_by_class(context, queue) : keep_best(context, queue);
    *context.out<float>(3) = static_cast<float>(count);
  }

 private:
  // The label of a candidate whose score is its box's best, of a class not yet looked up.
  static constexpr int32_t kAnyClass = -1;

  BoxQueue rank_boxes(const StepContext& context) const {
    auto* candidates = context.scratch<BoxCandidate>();
    const double cycles = static_cast<double>(options_.classes) * (fast_ == nullptr ? 4 : 0.3) + 40;
    context.parallel(boxes_, cycles, [&](int64_t box, int64_t end, int) {
      for (; box < end; ++box) {
        const float score = scores_.largest(context, box, background_, fast_);
        // A NaN hides the box's other classes, which are still candidates of their own.
        const bool is_hidden = options_.by_class && std::isnan(score);
        candidates[box] = {is_hidden ? INFINITY : score, static_cast<int32_t>(box), kAnyClass};
      }
    });
    return {candidates,
            std::remove_if(candidates, candidates + boxes_, [&](const BoxCandidate& box) {
              return !(box.score >= options_.score_threshold);
            })};
  }

  // Moves a candidate on to the next of its box's classes that is eligible, if there is one.
  template <class Eligible>
  bool advance(const StepContext& context, BoxCandidate& candidate,
               const Eligible& eligible) const {
    std::optional<BoxCandidate> best;
    for (int32_t label = 0; label < options_.classes; ++label) {
      const BoxCandidate next{scores_.at(context, candidate.box, background_ + label),
                              candidate.box, label};
      if (next < candidate && (!best || *best < next) && eligible(next)) best = next;
    }
    candidate = best.value_or(candidate);
    return best.has_value();
  }

  Box decode(const StepContext& context, int64_t box) const {
    const auto extent = [&](int axis, double shift_scale, double size_scale) {
      const double size = anchors_.at(context, box, axis + 2);
      const auto centre = static_cast<float>(codes_.at(context, box, axis) / shift_scale * size +
                                             anchors_.at(context, box, axis));
      const auto half =
          static_cast<float>(std::exp(codes_.at(context, box, axis + 2) / size_scale) / 2 * size);
      return std::array{centre - half, centre + half};
    };
    const auto down = extent(0, options_.y_scale, options_.height_scale);
    const auto across = extent(1, options_.x_scale, options_.width_scale);
    return {down[0], across[0], down[1], across[1]};
  }

  static void report(const StepContext& context, int64_t place, const Box& box,
                     const BoxCandidate& candidate) {
    context.out<Box>(0)[place] = box;
    context.out<float>(1)[place] = static_cast<float>(candidate.label);
    context.out<float>(2)[place] = candidate.score;
  }

  bool hides(const StepContext& context, int64_t place, const Box& box) const {
    return overlap(context.out<Box>(0)[place], box) > options_.overlap_threshold;
  }

  int64_t keep_best(const StepContext& context, BoxQueue& queue) const {
    const int64_t listed = options_.classes_per_detection;
    int64_t count = 0;
    while (count < options_.most_detections && !queue.empty()) {
      context.check_stop();
      BoxCandidate next = queue.pop();
      const Box box = decode(context, next.box);
      int64_t other = 0;
      while (other < count && !hides(context, other * listed, box)) ++other;
      if (other < count) continue;
      for (int64_t rank = 0; rank < listed; ++rank) {
        context.check_stop();
        if (!advance(context, next, [](const BoxCandidate&) { return true; })) break;
        report(context, count * listed + rank, box, next);
      }
      ++count;
    }
    return count;
  }

  // Each box is in the queue once, under the best class that it has yet to be tried in.
  int64_t keep_by_class(const StepContext& context, BoxQueue& queue) const {
    auto* kept_in_class = reinterpret_cast<int32_t*>(context.scratch<BoxCandidate>() + boxes_);
    std::fill_n(kept_in_class, options_.classes, 0);
    const auto eligible = [&](const BoxCandidate& candidate) {
      return candidate.score >= options_.score_threshold &&
             kept_in_class[candidate.label] < options_.most_per_class;
    };
    int64_t count = 0;
    while (count < options_.most_detections && !queue.empty()) {
      context.check_stop();
      BoxCandidate next = queue.pop();
      if (next.label != kAnyClass && eligible(next)) {
        const Box box = decode(context, next.box);
        const float* labels = context.out<float>(1);
        const auto label = static_cast<float>(next.label);
        int64_t other = 0;
        while (other < count && !(labels[other] == label && hides(context, other, box))) ++other;
        if (other == count) {
          report(context, count++, box, next);
          ++kept_in_class[next.label];
        }
      }
      if (advance(context, next, eligible)) queue.push(next);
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

KernelRows detection_kernels() { return {{&ir::kDetect, plain<plan_detect>}}; }

}  // namespace npu::cpu
