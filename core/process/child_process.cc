#include "process/child_process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/system.h"
#include "process/helper_main.h"

extern char** environ;

namespace npu {
namespace {

// Generous, since it is reached only on a machine that has all but stopped.
constexpr std::chrono::seconds kStartLimit(30);
// A process that is stuck in a driver outlives SIGKILL.
constexpr std::chrono::seconds kKillLimit(3);

// Guarded by bookkeeping_mutex(). These are never freed, as threads may outlast exit().
auto& private_sockets = *new std::vector<FileDescriptor*>;

[[maybe_unused]] const int kSocketForkHandler = pthread_atfork(nullptr, nullptr, [] {
  for (FileDescriptor* socket : private_sockets) socket->reset();
});

// Found at once, since the loader may know it by a path from a folder that the host later leaves.
const std::string& kLibraryPath = *new std::string([] {
  Dl_info info{};
  if (dladdr(&kSocketForkHandler, &info) == 0) return std::string();
  std::error_code unknown;
  return std::filesystem::canonical(info.dli_fname, unknown).string();
}());

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::string signal_name(int number) {
  constexpr std::pair<int, const char*> kNames[] = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"},
      {SIGXFSZ, "SIGXFSZ"}, {SIGSYS, "SIGSYS"}};
  for (const auto& [known, name] : kNames) {
    if (known == number) return cat(name, " (signal ", number, ")");
  }
  return cat("signal ", number);
}

std::string describe_ending(std::optional<int> status) {
  if (!status) return "ended without saying why";
  if (WIFSIGNALED(*status)) return cat("was killed by ", signal_name(WTERMSIG(*status)));
  return cat("exited with status ", WEXITSTATUS(*status));
}

}  // namespace

const std::string& library_path() { return kLibraryPath; }

std::string helper_path(std::string_view program) {
  return std::filesystem::path(kLibraryPath).replace_filename(program);
}

std::vector<std::string> current_environment() {
  std::vector<std::string> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    variables.emplace_back(*entry);
  }
  return variables;
}

void ChildProcess::PrivateSocket::connect(PrivateSocket& one, PrivateSocket& other) {
  const std::lock_guard lock(bookkeeping_mutex());
  private_sockets.insert(private_sockets.end(), {&one, &other});
  const auto [first, second] = socket_pair();
  const auto adopt = [](FileDescriptor& socket, const FileDescriptor& made) {
    // Clear of the numbers that the helper is given, and of a closed stdout.
    socket = FileDescriptor(fcntl(made.get(), F_DUPFD_CLOEXEC, kHelperControl + 1));
    check_system_call(socket.get() >= 0, "open a socket");
  };
  adopt(one, first);
  adopt(other, second);
}

ChildProcess::PrivateSocket::~PrivateSocket() {
  const std::lock_guard lock(bookkeeping_mutex());
  std::erase(private_sockets, this);
  reset();
}

ChildProcess::ChildProcess(std::string program, const Settings& settings)
    : program_(std::move(program)) {
  spawn(settings);
  inner_ = receive_report(Clock::now() + kStartLimit).value_or(0);
  if (inner_ <= 0) {
    kill_and_reap();
    fail(ErrorKind::kIo, quote(helper_path(program_)),
         " did not start; run it by hand to see if it lacks a library");
  }
}

void ChildProcess::spawn(const Settings& settings) {
  const std::string path = helper_path(program_);
  std::vector<std::string> arguments{path};
  arguments.insert(arguments.end(), settings.arguments.begin(), settings.arguments.end());
  const std::vector<char*> argv = null_terminated(arguments);
  const std::vector<char*> envp = null_terminated(settings.environment);
  PrivateSocket its_messages;
  PrivateSocket its_control;
  PrivateSocket::connect(messages_, its_messages);
  PrivateSocket::connect(control_, its_control);
  // macOS ignores MSG_DONTWAIT in a send, which a stuck helper would then hold past its deadline.
  fcntl(messages_.get(), F_SETFL, O_NONBLOCK);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Each action allocates.
  int code = posix_spawn_file_actions_adddup2(&actions, its_messages.get(), kHelperMessages);
  if (code == 0)
    code = posix_spawn_file_actions_adddup2(&actions, its_control.get(), kHelperControl);
  for (int stream = 0; code == 0 && stream < (settings.is_heard ? 2 : 3); ++stream) {
    code = posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  }
  // A session of its own keeps the terminal's Ctrl-C for the host.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  if (code == 0)
    code = posix_spawn(&pid, path.c_str(), &actions, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = code;
  check_system_call(code != EAGAIN && code != ENOMEM && code != EMFILE && code != ENFILE,
                    "start a process");
  if (code != 0) {
    throw Error(ErrorKind::kIo,
                cat("cannot start ", quote(path), ": ", std::generic_category().message(code),
                    "; it belongs beside libnpu, as an executable file"),
                code);
  }
  outer_ = pid;
}

ChildProcess::~ChildProcess() { kill_and_reap(); }

void ChildProcess::send(std::span<const std::byte> message, Clock::time_point deadline,
                        const FileDescriptor& attached) {
  check(MessageSocket(messages_.get()).send(message, deadline, attached));
}

void ChildProcess::receive(Buffer& message, Clock::time_point deadline, FileDescriptor* attached) {
  check(MessageSocket(messages_.get()).receive(message, deadline, attached));
}

void ChildProcess::check(MessageSocket::Outcome outcome) {
  if (outcome == MessageSocket::Outcome::kDone) return;
  const std::optional<int> status = kill_and_reap();
  if (outcome == MessageSocket::Outcome::kTimedOut) {
    fail(ErrorKind::kTimeout, program_, " did not answer in time, and was stopped");
  }
  fail(ErrorKind::kDevice, program_, " ", describe_ending(status));
}

void ChildProcess::finish(Clock::time_point deadline) noexcept {
  if (!control_) return;
  shutdown(messages_.get(), SHUT_RDWR);
  if (outer_ != 0) MessageSocket(control_.get()).wait(deadline);
  kill_and_reap();
}

std::optional<int> ChildProcess::receive_report(Clock::time_point deadline) const noexcept {
  int report = 0;
  const bool has_come = MessageSocket(control_.get()).wait(deadline) &&
                        recv(control_.get(), &report, sizeof report, 0) == sizeof report;
  return has_come ? std::optional(report) : std::nullopt;
}

std::optional<int> ChildProcess::kill_and_reap() noexcept {
  if (outer_ == 0 || !control_) return status_;
  const char request = 'k';
  ::send(control_.get(), &request, 1, MSG_NOSIGNAL);
  shutdown(control_.get(), SHUT_WR);
  const Clock::time_point deadline = Clock::now() + kKillLimit;
  status_ = receive_report(deadline);
  // While its socket is open it lives, so the id cannot have passed to another process.
  if (!MessageSocket(control_.get()).wait(deadline)) kill(outer_, SIGKILL);
  // In a host that ignores SIGCHLD this fails, with nothing left to reap.
  while (waitpid(outer_, nullptr, 0) < 0 && errno == EINTR) continue;
  outer_ = 0;
  return status_;
}

}  // namespace npu
