#pragma once

// Foreign code runs in a helper program, so that its crash is an error and its hang can be ended.
// This is the host's side; helper_main.h is the program's.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "process/message_socket.h"

namespace npu {

// The file that holds this code, with links resolved. Helper programs are installed beside it.
const std::string& library_path();
std::string helper_path(std::string_view program);

// This process's variables, each as "NAME=VALUE".
std::vector<std::string> current_environment();

// A running helper program, for one thread at a time.
class ChildProcess {
 public:
  struct Settings {
    std::vector<std::string> arguments;
    std::vector<std::string> environment = current_environment();
    // Whether what it prints goes to the host's stderr, or nowhere.
    bool is_heard = false;
  };

  // A program that is missing, or cannot start, is an `io` error.
  ChildProcess(std::string program, const Settings& settings);
  // Kills it. In a fork of the host, it only lets go.
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  // Of the inner half, which runs the foreign code.
  int pid() const { return inner_; }

  // If it has ended, these throw a `device` error such as "npu-worker was killed by SIGSEGV". At
  // the deadline they kill it, and throw a `timeout`.
  void send(std::span<const std::byte> message, Clock::time_point deadline,
            const FileDescriptor& attached = {});
  void receive(Buffer& message, Clock::time_point deadline, FileDescriptor* attached = nullptr);
  // Whether a message, or its end, came by the deadline.
  bool wait(Clock::time_point deadline) const {
    return MessageSocket(messages_.get()).wait(deadline);
  }

  // Closes the channel, and gives it until the deadline to exit by itself.
  void finish(Clock::time_point deadline) noexcept;

 private:
  // One that a fork of the host closes, since the helper must see the host's end when it comes.
  struct PrivateSocket : FileDescriptor {
    ~PrivateSocket();
    static void connect(PrivateSocket& one, PrivateSocket& other);
  };

  void spawn(const Settings& settings);
  void check(MessageSocket::Outcome outcome);
  std::optional<int> receive_report(Clock::time_point deadline) const noexcept;
  // Gives the inner half's wait status, if the outer half could tell it.
  std::optional<int> kill_and_reap() noexcept;

  const std::string program_;
  // To the inner half.
  PrivateSocket messages_;
  // To the outer half.
  PrivateSocket control_;
  int outer_ = 0;
  int inner_ = 0;
  std::optional<int> status_;
};

}  // namespace npu
