#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <mutex>

#include "backends/isolated/connection.h"
#include "base/system.h"
#include "base/thread.h"

namespace npu::isolated {

// All that it takes to bring a new worker to where the first one was.
struct Recipe {
  Settings settings;
  MessageWriter opening;
  std::map<PartName, Buffer> model;
  // The first worker's answer, which every later one must repeat.
  std::vector<std::byte> description;
};

// Keeps one worker going for a graph. Callers take turns at it, in order. When one leaves a call
// unfinished or the worker dead, a thread takes over its turn, waits out the grace period, and
// starts another worker if it must. So no caller's deadline cuts that short.
class Supervisor {
 public:
  // Without a connection, the first turn has a worker started.
  Supervisor(std::shared_ptr<const Recipe> recipe, std::unique_ptr<Connection> connection);
  // Leaves no process or thread behind.
  ~Supervisor();

  // 0 while there is no worker.
  int pid() const;

  // Sole use of an idle worker.
  class Turn {
   public:
    Turn(Supervisor& supervisor, RunControl& control);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    Connection* operator->() const { return supervisor_.connection_.get(); }

   private:
    Supervisor& supervisor_;
  };

  const uint32_t generation = fork_generation();

 private:
  void wait_in_line(const Turn* turn, RunControl& control, std::unique_lock<std::mutex>& lock);
  void start_recovery();
  void recover() noexcept;
  void restart();
  // A RunControl::Poll, by which a recovery ends when the supervisor does.
  static int32_t is_closing(void* self) { return static_cast<Supervisor*>(self)->is_closing_; }

  const std::shared_ptr<const Recipe> recipe_;
  // Belongs to whoever set is_busy_.
  std::unique_ptr<Connection> connection_;
  std::atomic<int> pid_;
  std::atomic<bool> is_closing_{false};

  mutable std::mutex mutex_;
  std::condition_variable freed_;
  bool is_busy_ = false;
  std::vector<const Turn*> line_;
  uint64_t failed_restarts_ = 0;
  std::exception_ptr restart_error_;
  Thread recovery_;
};

}  // namespace npu::isolated
