#pragma once

#include <chrono>
#include <cstdint>

#include "base/function_ref.h"
#include "base/run_control.h"

namespace npu::cpu {

// Bounds the time that this thread spends computing constants while it lives. A load has no
// deadline, and a few bytes can ask for hours of arithmetic. It counts the thread's own CPU time,
// so a busy machine refuses no more than an idle one.
class FoldingTime {
 public:
  // Planning within a run also obeys that run's deadline and cancel.
  explicit FoldingTime(RunControl* run = nullptr);
  ~FoldingTime();
  FoldingTime(const FoldingTime&) = delete;
  FoldingTime& operator=(const FoldingTime&) = delete;

  // These are for the thread's innermost one. A model's own weights may all need converting.
  static void allow_for(int64_t constant_bytes);
  // Fails with `limit` once the time is used up. With none in scope, `fold` has a fresh allowance.
  static void spend(FunctionRef<void(RunControl&)> fold);

 private:
  static int32_t is_over(void* self);
  void measure(FunctionRef<void(RunControl&)> fold);

  FoldingTime* const outer_;
  RunControl* const run_;
  RunControl control_;
  std::chrono::nanoseconds allowed_;
  std::chrono::nanoseconds spent_{0};
  // It is read from the thread's CPU clock.
  std::chrono::nanoseconds fold_began_{0};
};

}  // namespace npu::cpu
