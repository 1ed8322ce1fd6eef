// Lets Python's signal handlers run while the main thread waits in the library.
#pragma once

#include <atomic>

#include "support.h"

namespace npu::python {

inline unsigned long main_thread = 0;

// A poll that stops the call if a handler raises, or once `cancelled` is set.
struct SignalWatch {
  // Each look may wait 5 ms for the GIL, which would slow a run by a quarter if done every poll.
  static constexpr int kPollsPerLook = 4;

  static int32_t poll(void* user_data) {
    auto& watch = *static_cast<SignalWatch*>(user_data);
    if (watch.is_main && !watch.raised && ++watch.polls % kPollsPerLook == 0) {
      PyEval_RestoreThread(watch.thread);
      watch.raised = PyErr_CheckSignals() != 0;
      PyEval_SaveThread();
    }
    return watch.raised || (watch.cancelled != nullptr && *watch.cancelled) ? 1 : 0;
  }

  // What a handler raised takes the place of the call's own error.
  void finish(npu_status status) const {
    if (raised) throw py::error_already_set();
    check(status);
  }

  const std::atomic<bool>* cancelled = nullptr;
  bool is_main = PyThread_get_thread_ident() == main_thread;
  PyThreadState* thread = PyThreadState_Get();
  int polls = 0;
  bool raised = false;
};

// The innermost, since a handler may itself load a model.
inline thread_local SignalWatch* thread_watch = nullptr;

// Makes, without the GIL, a call that may wait for a helper program. Ctrl-C ends the wait.
template <typename Call>
void call_interruptibly(const Call& call) {
  SignalWatch watch;
  SignalWatch* const outer = std::exchange(thread_watch, &watch);
  npu_thread_set_poll(SignalWatch::poll, &watch);
  const npu_status status = without_gil(call);
  thread_watch = outer;
  npu_thread_set_poll(outer == nullptr ? nullptr : SignalWatch::poll, outer);
  watch.finish(status);
}

}  // namespace npu::python
