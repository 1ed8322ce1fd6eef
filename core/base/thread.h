#pragma once

#include <pthread.h>

#include <functional>
#include <optional>
#include <utility>

namespace npu {

// Like std::thread, which cannot be given a stack size. It must be joined or detached.
class Thread {
 public:
  Thread() = default;
  explicit Thread(pthread_t handle) : handle_(handle) {}
  Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, std::nullopt)) {}
  Thread& operator=(Thread&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }

  bool joinable() const { return handle_.has_value(); }
  pthread_t native_handle() const { return *handle_; }
  void join() { pthread_join(*std::exchange(handle_, std::nullopt), nullptr); }
  void detach() { pthread_detach(*std::exchange(handle_, std::nullopt)); }

 private:
  std::optional<pthread_t> handle_;
};

// The thread blocks all signals, which are the host's to handle.
Thread start_thread(const char* name, std::function<void()> body);

// For a helper program, which inherits the scheduling of the thread that started it.
void leave_batch_scheduling();

}  // namespace npu
