#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/engine/row_step.h"

namespace npu::cpu {

// Neighbouring steps that run as one, a strip of rows at a time. What each hands to the next stays
// in a small buffer of the thread, and so in cache: an activation or a residual sum meets its
// convolution's tile there, and the wide tensors of an inverted bottleneck never reach memory.
class Chain {
 public:
  struct Link {
    const ir::Node* node;
    std::shared_ptr<const RowStep> rows;
  };

  // Each link but the first reads the one before it, whose output is dense.
  explicit Chain(std::vector<Link> links);

  // Whether the strips are small enough for the cache, and many enough for the threads.
  bool pays(int threads) const;
  int64_t thread_bytes() const { return thread_bytes_; }
  size_t size() const { return members_.size(); }

  // If `seconds` is not empty, it gets the time that the calling thread spent on each link.
  void run(const StepContext& context, std::span<double> seconds) const;

  static constexpr size_t kMostLinks = 8;

 private:
  struct Member : Link {
    // It places the buffer of the link's output in the thread's scratch memory.
    int64_t buffer_offset = 0;
  };
  struct Held;

  void run_strip(std::span<const Views> views, RowRange strip, Held& held,
                 std::span<double> seconds) const;

  std::vector<Member> members_;
  // A strip has so many rows of the last link's output.
  int64_t strip_rows_ = 1;
  int64_t strips_ = 0;
  double strip_cycles_ = 0;
  int64_t buffer_bytes_ = 0;
  int64_t scratch_offset_ = 0;
  int64_t thread_bytes_ = 0;
};

}  // namespace npu::cpu
