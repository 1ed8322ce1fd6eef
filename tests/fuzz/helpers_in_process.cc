// The linker takes these definitions in place of those in core/base.

#include "helpers_in_process.h"

#include <sched.h>
#include <sys/socket.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "exercise.h"
#include "process/child_process.h"
#include "process/helper_main.h"
#include "runtime/load/worker.h"

namespace npu {
namespace {

constexpr std::string_view kWorker = "npu-worker";
const fuzz::HelperScript kNoScript;
std::atomic<const fuzz::HelperScript*> current_script = &kNoScript;
std::atomic<int64_t> message_count = 0;
thread_local int socket_to_host = -1;

std::mutex workers_mutex;
std::map<const ChildProcess*, std::thread> workers;

std::string damaged(std::span<const std::byte> message) {
  std::string bytes(reinterpret_cast<const char*>(message.data()), message.size());
  const int64_t number = message_count++;
  for (const fuzz::Damage& damage : current_script.load()->damage) {
    if (damage.message == number) fuzz::Dice::scripted_by(damage.script).change_bytes(bytes);
  }
  return bytes;
}

void work_as_worker(const FileDescriptor& socket) {
  // A worker changes to the folder that it is told, which must not move the fuzzer.
  if (unshare(CLONE_FS) != 0) fuzz::report("a thread cannot have a working folder of its own");
  socket_to_host = socket.get();
  runtime::worker_main();
}

}  // namespace

fuzz::HelpersInProcess::HelpersInProcess(const HelperScript& script) {
  current_script = &script;
  message_count = 0;
}

fuzz::HelpersInProcess::~HelpersInProcess() { current_script = &kNoScript; }

int helper_main(void (*serve)(const MessageSocket& host)) {
  try {
    serve(MessageSocket(socket_to_host));
  } catch (const Error&) {
    // A real one exits, and its host reports that.
  }
  return 0;
}

ChildProcess::ChildProcess(std::string program, const Settings& settings)
    : program_(std::move(program)) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) fuzz::report("descriptors have leaked");
  static_cast<FileDescriptor&>(messages_) = FileDescriptor(ends[0]);
  FileDescriptor other_end(ends[1]);
  if (program_ != kWorker) {
    // Here it counts the replies that have been taken. There are none for saving.
    inner_ = settings.arguments.front() == "read" ? 0 : 2;
    return;
  }
  const std::lock_guard lock(workers_mutex);
  workers[this] = std::thread(work_as_worker, std::move(other_end));
}

ChildProcess::~ChildProcess() {
  if (program_ != kWorker) return;
  finish(kNever);
  std::unique_lock lock(workers_mutex);
  auto worker = workers.extract(this);
  lock.unlock();
  worker.mapped().join();
}

ChildProcess::PrivateSocket::~PrivateSocket() = default;

void ChildProcess::send(std::span<const std::byte> message, Clock::time_point deadline,
                        const FileDescriptor& attached) {
  if (program_ != kWorker) return;
  const std::string bytes = damaged(message);
  check(MessageSocket(messages_.get()).send(std::as_bytes(std::span(bytes)), deadline, attached));
}

void ChildProcess::receive(Buffer& message, Clock::time_point deadline, FileDescriptor* attached) {
  std::string bytes;
  if (program_ == kWorker) {
    check(MessageSocket(messages_.get()).receive(message, deadline, attached));
    bytes = damaged(message.bytes());
  } else {
    const auto& replies = current_script.load()->hdf5_replies;
    if (inner_ >= std::ssize(replies)) check(MessageSocket::Outcome::kClosed);
    bytes = replies[inner_++];
  }
  message = Buffer::copy_of(bytes.data(), std::ssize(bytes));
}

void ChildProcess::finish(Clock::time_point /*deadline*/) noexcept {
  shutdown(messages_.get(), SHUT_RDWR);
}

void ChildProcess::check(MessageSocket::Outcome outcome) {
  if (outcome != MessageSocket::Outcome::kDone) fail(ErrorKind::kDevice, program_, " has ended");
}

}  // namespace npu
