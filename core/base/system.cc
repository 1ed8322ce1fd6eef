#include "base/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace npu {
namespace {

constinit std::mutex bookkeeping;
constinit std::atomic<uint32_t> generation{0};

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { bookkeeping.lock(); }, [] { bookkeeping.unlock(); },
                   [] {
                     ++generation;
                     bookkeeping.unlock();
                   });

}  // namespace

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

uint32_t fork_generation() { return generation.load(std::memory_order_relaxed); }

std::mutex& bookkeeping_mutex() { return bookkeeping; }

void check_system_call(bool succeeded, const char* action) {
  if (succeeded) return;
  const int code = errno;
  throw Error(ErrorKind::kLimit,
              cat("cannot ", action, ": ", std::generic_category().message(code)), code);
}

std::pair<FileDescriptor, FileDescriptor> socket_pair() {
  int ends[2];
#ifdef __linux__
  check_system_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "open a socket");
#else
  check_system_call(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "open a socket");
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
#endif
#ifdef SO_NOSIGPIPE
  const int on = 1;
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
#endif
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

#ifdef __linux__
const int kReceiveCloseOnExec = MSG_CMSG_CLOEXEC;
#else
const int kReceiveCloseOnExec = 0;
#endif

FileDescriptor anonymous_file(int64_t size) {
#ifdef __linux__
  FileDescriptor file(memfd_create("npu", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (file) fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK);
#else
  // What macOS's shm_open makes can be mapped, but not read, written or opened again.
  FileDescriptor file;
  if (std::FILE* temporary = std::tmpfile()) {
    file = FileDescriptor(fcntl(fileno(temporary), F_DUPFD_CLOEXEC, 0));
    std::fclose(temporary);
  }
#endif
  check_system_call(file && ftruncate(file.get(), size) == 0, "make shared memory");
  return file;
}

std::string path_of(const FileDescriptor& file) {
#ifdef __linux__
  return cat("/proc/self/fd/", file.get());
#else
  return cat("/dev/fd/", file.get());
#endif
}

void close_descriptors_from(int first) {
#ifdef SYS_close_range
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
#endif
  // The limit may be a billion, and a process takes the lowest numbers first.
  const int64_t end = std::min<int64_t>(sysconf(_SC_OPEN_MAX), 1 << 16);
  for (int descriptor = first; descriptor < end; ++descriptor) close(descriptor);
}

void die_with_parent(int parent) {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  if (getppid() != parent) _exit(1);
}

}  // namespace npu
