#pragma once

#include <cstddef>
#include <span>

#include "base/buffer.h"
#include "base/file_descriptor.h"
#include "base/run_control.h"

namespace npu {

// Whole messages of any size over a stream socket, which it borrows. It never raises SIGPIPE.
class MessageSocket {
 public:
  // After anything but kDone a message may be cut short, so the channel is of no more use.
  enum class Outcome { kDone, kClosed, kTimedOut };

  explicit MessageSocket(int socket) : socket_(socket) {}

  Outcome send(std::span<const std::byte> message, Clock::time_point deadline = kNever,
               const FileDescriptor& attached = {}) const;
  // Allocates only to grow `message`.
  Outcome receive(Buffer& message, Clock::time_point deadline = kNever,
                  FileDescriptor* attached = nullptr) const;
  // Whether a message, or the end, came by the deadline. It takes nothing.
  bool wait(Clock::time_point deadline) const;

 private:
  Outcome receive_bytes(void* to, size_t size, Clock::time_point deadline,
                        FileDescriptor* attached) const;
  bool wait_for(short events, Clock::time_point deadline) const;

  int socket_;
};

}  // namespace npu
