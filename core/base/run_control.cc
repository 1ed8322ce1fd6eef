#include "base/run_control.h"

#include <algorithm>
#include <ctime>

#include "base/error.h"

namespace npu {
namespace {

constexpr std::chrono::milliseconds kPollInterval(20);
// Far more than rough_now() lags.
constexpr std::chrono::milliseconds kNearDeadline(100);

// The time at the kernel's last tick. The exact time costs as much as a small step does.
Clock::time_point rough_now() {
#ifdef __linux__
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Clock::time_point(std::chrono::seconds(now.tv_sec) +
                           std::chrono::nanoseconds(now.tv_nsec));
#else
  return Clock::now();
#endif
}

}  // namespace

Clock::time_point deadline_after(int64_t timeout_ns) {
  if (timeout_ns < 0) return kNever;
  const Clock::time_point now = Clock::now();
  const std::chrono::nanoseconds timeout(timeout_ns);
  return timeout < kNever - now ? now + timeout : kNever;
}

void RunControl::arm(int64_t timeout_ns, Poll poll, void* poll_data) {
  reason_.store(Reason::kNone, std::memory_order_relaxed);
  timeout_ns_ = timeout_ns;
  deadline_ = deadline_after(timeout_ns);
  poll_ = poll;
  poll_data_ = poll_data;
  next_look_ = poll == nullptr ? deadline_ : std::min(deadline_, Clock::now() + kPollInterval);
}

void RunControl::stop(Reason reason) {
  Reason none = Reason::kNone;
  reason_.compare_exchange_strong(none, reason, std::memory_order_relaxed);
}

void RunControl::look_at_clock() {
  const Clock::time_point roughly = rough_now();
  if (roughly < next_look_ && deadline_ - roughly > kNearDeadline) return;
  const Clock::time_point now = Clock::now();
  if (now < next_look_) return;
  if (now >= deadline_) return stop(Reason::kTimedOut);
  if (!is_stopped() && poll_(poll_data_) != 0) cancel();
  next_look_ = std::min(deadline_, Clock::now() + kPollInterval);
}

void RunControl::fail_stopped() const {
  if (reason_.load(std::memory_order_relaxed) == Reason::kCancelled) {
    fail(ErrorKind::kCancelled, "the run was cancelled");
  }
  fail(ErrorKind::kTimeout, "the run did not finish within ",
       static_cast<double>(timeout_ns_) / 1e6, " ms");
}

}  // namespace npu
