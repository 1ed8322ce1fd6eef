#pragma once

#include <array>

#include "base/run_control.h"

namespace npu::cpu {

// Finds out whether a short plan is quicker with the pool or without, by now and then running it
// the other way.
//
// No estimate of work can tell. Steps of some microseconds gain or lose by how far apart the cores
// are, what else they are doing, and whether the workers sleep between the user's runs. The results
// are the same bits either way.
class SharingTrials {
 public:
  bool should_share() const { return shares_ != is_in_trial(); }
  // Takes the time of a run that did as should_share() said, on a pool of so many threads.
  void record(Clock::duration time, int threads);

 private:
  static constexpr int kFewestRunsBetween = 16;
  using Times = std::array<Clock::duration, 3>;

  bool is_in_trial() const { return runs_ >= runs_between_; }

  bool shares_ = true;
  int runs_between_ = kFewestRunsBetween;
  // It counts the runs since the last trial.
  int runs_ = 0;
  Times usual_{};
  Times tried_{};
};

}  // namespace npu::cpu
