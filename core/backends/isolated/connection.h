#pragma once

#include "backends/isolated/settings.h"
#include "backends/isolated/wire.h"
#include "base/function_ref.h"
#include "process/child_process.h"
#include "process/shared_memory.h"

namespace npu::isolated {

// The worker crashed or exited before it had loaded its model.
class DiedLoading : public Error {
 public:
  explicit DiedLoading(const Error& ending)
      : Error(ending.kind(), ending.detail() + " while loading") {}
};

// A waiting thread looks for a cancel this often, since a cancel wakes nobody.
inline constexpr std::chrono::milliseconds kLookInterval(4);

// The host's end of one npu-worker process, for one thread at a time.
class Connection {
 public:
  enum class State { kIdle, kOwesReply, kSpent };

  explicit Connection(const Settings& settings);
  // An idle worker is given the grace period to close its device. Any other is killed.
  ~Connection();

  State state() const { return state_; }
  int pid() const { return process_.pid(); }
  bool has_died_idle() const { return state_ == State::kIdle && process_.wait(Clock::now()); }

  // Sends the opening message, and each part of the model that is asked for. It has the load limit,
  // and ends early if `poll` says so.
  MessageReader open(std::span<const std::byte> opening,
                     FunctionRef<const Buffer&(const PartName&)> model,
                     RunControl::Poll poll = nullptr, void* poll_data = nullptr);

  // The region for inputs, with at least this size.
  std::byte* inputs(int64_t size);
  // Of that region, if the worker has yet to be sent it.
  FileDescriptor take_new_inputs() { return inputs_.take_descriptor(); }
  const SharedMemory& outputs() const { return outputs_; }

  MessageWriter& new_request(Request request) { return request_.clear()(request); }
  // Sends that request, and gives what follows the reply's header, or throws the worker's error. If
  // `control` stops the wait, the reply is still owed.
  MessageReader call(RunControl& control, const FileDescriptor& attached = {});
  // Asks the worker to stop, and drops its reply. It ends up idle, or else is of no more use.
  void abandon_call(RunControl& control) noexcept;

 private:
  void send(std::span<const std::byte> message, const FileDescriptor& attached = {});
  Reply receive(MessageReader& reply, RunControl& control);

  const Settings& settings_;
  ChildProcess process_;
  State state_ = State::kIdle;
  MessageWriter request_;
  Buffer reply_;
  SharedMemory inputs_;
  SharedMemory outputs_;
};

}  // namespace npu::isolated
