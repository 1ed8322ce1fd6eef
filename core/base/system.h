#pragma once

// What threads and processes need from the operating system. Linux-only calls are kept in
// system.cc, thread.cc and cores.cc, each beside its POSIX alternative.

#include <csignal>
#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "base/file_descriptor.h"
#include "base/run_control.h"

namespace npu {

// Holds back this thread's signals for as long as it lives.
class SignalsBlocked {
 public:
  SignalsBlocked();
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

// Goes up in the child of a fork, where no thread but the forking one lives on. Whatever owns
// threads compares it, and abandons the parent's.
uint32_t fork_generation();

// Guards short updates of shared lists and caches. It is held across fork, so a child never finds
// it locked by a thread that is gone.
std::mutex& bookkeeping_mutex();

// Unless it `succeeded`, throws a `limit` error with errno's reason: "cannot `action`: ...".
void check_system_call(bool succeeded, const char* action);

// Descriptors from here are closed on exec.
std::pair<FileDescriptor, FileDescriptor> socket_pair();
// The flag that asks the same of recvmsg.
extern const int kReceiveCloseOnExec;
// Zeros, with no name. On Linux it is in memory, and cannot shrink, which would raise SIGBUS in its
// users.
FileDescriptor anonymous_file(int64_t size);
// For a library that reads only from paths.
std::string path_of(const FileDescriptor& file);

// For a new helper program.
void close_descriptors_from(int first);
// The parent must have one thread. Only Linux can; elsewhere the child is left to notice.
void die_with_parent(int parent);

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Whether `ready` came true within `limit`.
template <class Ready>
bool spin_until(Clock::duration limit, const Ready& ready) {
  constexpr int kLooksPerClockRead = 64;
  Clock::time_point end = kNever;
  while (true) {
    for (int look = 0; look < kLooksPerClockRead; ++look) {
      if (ready()) return true;
      relax_cpu();
    }
    const Clock::time_point now = Clock::now();
    if (now >= end) return false;
    if (end == kNever) end = now + limit;
  }
}

}  // namespace npu
