#include "process/helper_main.h"

#include <fcntl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/system.h"
#include "base/thread.h"

namespace npu {
namespace {

// For an inner half whose host is gone to close its device.
constexpr timespec kOrphanGrace{.tv_sec = 0, .tv_nsec = 500'000'000};

bool is_socket(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode);
}

void block_only(std::initializer_list<int> signals) {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int number : signals) sigaddset(&blocked, number);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

void shed_inheritance() {
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  signal(SIGPIPE, SIG_IGN);
  close_descriptors_from(kHelperControl + 1);
  fcntl(kHelperMessages, F_SETFD, FD_CLOEXEC);
  // Whatever is printed joins stderr, or goes nowhere if the host has none.
  if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0) dup2(STDOUT_FILENO, STDERR_FILENO);
  leave_batch_scheduling();
}

[[noreturn]] void be_inner_half(void (*serve)(const MessageSocket&), pid_t outer) {
  close(kHelperControl);
  setpgid(0, 0);
  die_with_parent(outer);
  block_only({});
  setvbuf(stdout, nullptr, _IOLBF, 0);
  int status = 0;
  try {
    serve(MessageSocket(kHelperMessages));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    status = 1;
  }
  std::fflush(nullptr);
  _exit(status);
}

// It is not reaped, so its id stays its own.
bool has_ended(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

void wait_for_reason_to_kill(pid_t inner) {
  // SIGCHLD is let in only while waiting, so it cannot come between the look and the wait.
  sigset_t none;
  sigemptyset(&none);
  while (!has_ended(inner)) {
    fd_set control;
    FD_ZERO(&control);
    FD_SET(kHelperControl, &control);
    if (pselect(kHelperControl + 1, &control, nullptr, nullptr, nullptr, &none) <= 0) continue;
    char request = 0;
    if (read(kHelperControl, &request, 1) != 1) {
      pselect(0, nullptr, nullptr, nullptr, &kOrphanGrace, &none);
    }
    return;
  }
}

[[noreturn]] void be_outer_half(pid_t inner) {
  const auto report = [](int number) { send(kHelperControl, &number, sizeof number, 0); };
  struct sigaction wake {};
  wake.sa_handler = [](int) {};
  wake.sa_flags = SA_NOCLDSTOP | SA_RESTART;
  sigaction(SIGCHLD, &wake, nullptr);
  setpgid(inner, inner);
  report(inner);

  wait_for_reason_to_kill(inner);
  // The group holds whatever the foreign code started.
  kill(-inner, SIGKILL);
  kill(inner, SIGKILL);
  int status = 0;
  waitpid(inner, &status, 0);
  report(status);
  shutdown(kHelperMessages, SHUT_RDWR);
  // To exit before the host has noticed would leave it a zombie.
  for (char request = 0; read(kHelperControl, &request, 1) > 0;) continue;
  _exit(0);
}

}  // namespace

int helper_main(void (*serve)(const MessageSocket& host)) {
  if (!is_socket(kHelperMessages) || !is_socket(kHelperControl)) {
    std::fputs("This program is started by libnpu, and is of no use alone.\n", stderr);
    return 2;
  }
  shed_inheritance();
  block_only({SIGCHLD});
  const pid_t outer = getpid();
  const pid_t inner = fork();
  if (inner < 0) _exit(1);
  if (inner == 0) be_inner_half(serve, outer);
  be_outer_half(inner);
}

}  // namespace npu
