#pragma once

// Operators that suppress boxes draw candidates from a heap, best first, and stop once their
// outputs are full. So only the few that are drawn get decoded and compared, and nothing is sorted.

#include <algorithm>
#include <cstdint>

namespace npu::cpu {

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
  // For a box that may be given by any two opposite corners.
  Box upright() const {
    return {std::min(top, bottom), std::min(left, right), std::max(top, bottom),
            std::max(left, right)};
  }
};

// The intersection over the union.
inline float overlap(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float common = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return common / (a.area() + b.area() - common);
}

struct BoxCandidate {
  float score;
  int32_t box;
  // Where a box is a candidate in each class.
  int32_t label = 0;
  // How many of the kept boxes have had their say on its score.
  int32_t compared = 0;

  // A tie goes to the earlier class, and then to the earlier box.
  bool operator<(const BoxCandidate& other) const {
    if (score != other.score) return score < other.score;
    return label != other.label ? label > other.label : box > other.box;
  }
};

// A heap in borrowed memory. No score in it is NaN.
class BoxQueue {
 public:
  BoxQueue(BoxCandidate* first, BoxCandidate* end) : first_(first), end_(end) {
    std::make_heap(first, end);
  }

  bool empty() const { return first_ == end_; }
  BoxCandidate pop() {
    std::pop_heap(first_, end_);
    return *--end_;
  }
  // Only in place of one that was popped.
  void push(const BoxCandidate& candidate) {
    *end_++ = candidate;
    std::push_heap(first_, end_);
  }

 private:
  BoxCandidate* first_;
  BoxCandidate* end_;
};

}  // namespace npu::cpu
