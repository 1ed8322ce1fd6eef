#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "base/random.h"

namespace npu {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

// A negative timeout is none.
Clock::time_point deadline_after(int64_t timeout_ns);

// Tells a run when to stop: at its deadline, on a cancel, or when the host's poll says so.
// It also carries the run's random keys into branches, loops and workers.
class RunControl {
 public:
  using Poll = int32_t (*)(void*);

  // Forgets the last run's cancel.
  void arm(int64_t timeout_ns, Poll poll = nullptr, void* poll_data = nullptr);
  // From any thread.
  void cancel() { stop(Reason::kCancelled); }

  Clock::time_point deadline() const { return deadline_; }
  // From the threads that help with the run.
  bool is_stopped() const { return reason_.load(std::memory_order_relaxed) != Reason::kNone; }
  // From the thread that owns the run, which alone watches the clock.
  bool should_stop() {
    if (next_look_ != kNever) look_at_clock();
    return is_stopped();
  }
  // The same, throwing a timeout or a cancellation.
  void check() {
    if (should_stop()) fail_stopped();
  }

  RandomKeys random_keys;

 private:
  enum class Reason { kNone, kCancelled, kTimedOut };

  void stop(Reason reason);
  void look_at_clock();
  [[noreturn]] void fail_stopped() const;

  std::atomic<Reason> reason_{Reason::kNone};
  int64_t timeout_ns_ = -1;
  Clock::time_point deadline_ = kNever;
  Clock::time_point next_look_ = kNever;
  Poll poll_ = nullptr;
  void* poll_data_ = nullptr;
};

}  // namespace npu
