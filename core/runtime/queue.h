#pragma once

#include <cstdint>
#include <memory>

#include "base/run_control.h"

namespace npu::runtime {

class Task {
 public:
  virtual ~Task() = default;
  virtual RunControl& control() = 0;
  // Called during submit, if the task is accepted and finds every thread busy.
  virtual void prepare_to_wait() noexcept = 0;
  // Returns at once if the control says to stop.
  virtual void perform() noexcept = 0;
  // Called after perform(), once the task no longer takes up room.
  virtual void report() noexcept = 0;
};

// Performs tasks in order on a few threads, which start when they are first needed. A task that is
// cancelled or out of time while it waits ends without waiting for its turn.
class Queue {
 public:
  Queue(int runners, int64_t capacity) : runners_(runners), capacity_(capacity) {}
  // Tasks keep their queue alive, so none is left by now. It does not wait for the threads, since
  // it may be running on one of them.
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  int64_t capacity() const { return capacity_; }

  // Fails with `limit` if `capacity` tasks are waiting, unless this one may wait for room.
  void submit(std::shared_ptr<Task> task, bool waits_for_room);
  // Call after cancelling a task that may be waiting.
  void notice_cancel();

 private:
  class Line;
  std::shared_ptr<Line> line();

  const int runners_;
  const int64_t capacity_;
  // Guarded by bookkeeping_mutex().
  std::shared_ptr<Line> line_;
};

}  // namespace npu::runtime
