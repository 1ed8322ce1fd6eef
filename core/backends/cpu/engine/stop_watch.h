#pragma once

// This stops work whose smallest item may still take long, such as sorting one row.

#include <cstdint>

#include "backends/cpu/engine/step_context.h"

namespace npu::cpu {

// Counts one thread's work, and leaves it once the run has been stopped.
class StopWatch {
 public:
  // Calls work(watch), which may end early. Only the thread that owns a run looks at its clock.
  template <class Work>
  static void over(RunControl& control, bool owns_run, const Work& work) {
    StopWatch watch(control, owns_run);
    try {
      work(watch);
    } catch (const Stopped&) {
      // The control keeps the reason.
    }
  }

  // `cycles` is a rough guess.
  void spend(int64_t cycles) {
    if ((cycles_ += cycles) < kCyclesBetweenLooks) return;
    cycles_ = 0;
    if (owns_run_ ? control_.should_stop() : control_.is_stopped()) throw Stopped();
  }

 private:
  static constexpr int64_t kCyclesBetweenLooks = 500'000;
  struct Stopped {};

  StopWatch(RunControl& control, bool owns_run) : control_(control), owns_run_(owns_run) {}

  RunControl& control_;
  const bool owns_run_;
  int64_t cycles_ = 0;
};

// StepContext::parallel, calling body(item, thread_index, watch).
template <class Body>
void parallel_watched(const StepContext& context, int64_t count, double item_cycles,
                      const Body& body) {
  context.parallel(count, item_cycles, [&](int64_t item, int64_t end, int thread_index) {
    StopWatch::over(context.control(), thread_index == 0, [&](StopWatch& watch) {
      for (; item < end; ++item) body(item, thread_index, watch);
    });
  });
  if (context.control().is_stopped()) context.check_stop();
}

}  // namespace npu::cpu
