#include "backends/cpu/engine/sharing_trials.h"

#include <algorithm>

namespace npu::cpu {
namespace {

// A plan that might take longer than this alone is always shared, which bounds what a trial costs.
constexpr std::chrono::microseconds kLongestRunAlone(1000);
// Only the last three count. The others wake the workers and move the data between caches.
constexpr int kTrialRuns = 8;
constexpr int kMostRunsBetween = 512;

}  // namespace

void SharingTrials::record(Clock::duration time, int threads) {
  Times& times = is_in_trial() ? tried_ : usual_;
  times[runs_++ % times.size()] = time;
  const auto median = [](Times three) {
    std::ranges::sort(three);
    return three[1];
  };
  const bool is_long = median(usual_) * (shares_ ? threads : 1) > kLongestRunAlone;
  if (is_long) {
    shares_ = true;
    runs_ %= static_cast<int>(times.size());
  } else if (runs_ == runs_between_ + kTrialRuns) {
    const bool gains = median(shares_ ? tried_ : usual_) > median(shares_ ? usual_ : tried_);
    runs_between_ =
        gains == shares_ ? std::min(2 * runs_between_, kMostRunsBetween) : kFewestRunsBetween;
    shares_ = gains;
    runs_ = 0;
  }
}

}  // namespace npu::cpu
