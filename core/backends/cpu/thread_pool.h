#pragma once

#include <atomic>
#include <cstdint>

#include "base/function_ref.h"
#include "base/run_control.h"

namespace npu::cpu {

// Workers that help callers through their tiles. Any number of callers may use it at once, and none
// waits for another. Workers start on first use, and again in the child of a fork.
class ThreadPool {
 public:
  // `threads` counts the caller.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }

  // Calls body(tile, thread_index) once for each tile, unless the run is stopped first. The caller
  // has index 0, and no two threads share an index.
  void run(int64_t tiles, RunControl& control, FunctionRef<void(int64_t, int)> body);

  // Whether work of so many cycles should be shared. It depends on the last answer too.
  bool is_worth_sharing(double cycles);

  // Counts a run for as long as it lives. Once runs alone fill the cores, a worker would only take
  // turns with them, and hold one up whenever it was descheduled with a tile in hand.
  class ActiveRun {
   public:
    explicit ActiveRun(ThreadPool& pool);
    ~ActiveRun();
    ActiveRun(const ActiveRun&) = delete;
    ActiveRun& operator=(const ActiveRun&) = delete;

   private:
    std::atomic<int>* count_ = nullptr;
  };

 private:
  class Crew;
  Crew& crew();

  const int threads_;
  std::atomic<Crew*> crew_{nullptr};
  std::atomic<bool> was_shared_{false};
};

}  // namespace npu::cpu
