#include "backends/isolated/connection.h"

#include <algorithm>
#include <utility>

#include "process/thread_poll.h"

namespace npu::isolated {
namespace {

// Once a message has begun, only a process that is stopped holds back the rest.
constexpr std::chrono::seconds kMessageLimit(30);

void throw_if_failed(Reply outcome, MessageReader& reply) {
  if (outcome == Reply::kDone) return;
  if (outcome == Reply::kAbsent) throw DeviceAbsent(read_error(reply).detail());
  throw read_error(reply);
}

}  // namespace

Connection::Connection(const Settings& settings)
    : settings_(settings),
      process_("npu-worker", {{library_path()}, settings.environment, /*is_heard=*/true}) {}

Connection::~Connection() {
  if (state_ == State::kIdle) process_.finish(Clock::now() + settings_.grace);
}

MessageReader Connection::open(std::span<const std::byte> opening,
                               FunctionRef<const Buffer&(const PartName&)> model,
                               RunControl::Poll poll, void* poll_data) {
  if (poll == nullptr) poll = ask_thread_poll;
  RunControl control;
  control.arm(std::chrono::nanoseconds(settings_.load_limit).count(), poll, poll_data);
  MessageReader reply({});
  const auto exchange = [&](std::span<const std::byte> message) {
    try {
      send(message);
      return receive(reply, control);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kDevice) throw DiedLoading(error);
      if (error.kind() == ErrorKind::kCancelled) fail(error.kind(), "the load was cancelled");
      if (error.kind() != ErrorKind::kTimeout) throw;
      fail(error.kind(), "npu-worker did not finish loading within ", settings_.load_limit.count(),
           " ms; the option \"load_timeout_ms\" sets that limit");
    }
  };
  Reply outcome = exchange(opening);
  while (outcome == Reply::kNeedsModel) outcome = exchange(model(reply.read<PartName>()).bytes());
  throw_if_failed(outcome, reply);
  return reply;
}

std::byte* Connection::inputs(int64_t size) {
  if (inputs_.data() == nullptr || size > inputs_.size()) {
    // Pages that are never touched cost nothing, and inputs that grow need fewer regions.
    inputs_ = SharedMemory(std::max(size, 2 * inputs_.size()));
  }
  return inputs_.data();
}

MessageReader Connection::call(RunControl& control, const FileDescriptor& attached) {
  send(request_.bytes(), attached);
  MessageReader reply({});
  const Reply outcome = receive(reply, control);
  // The worker keeps the same deadline, and may have been the first to see it pass.
  if (outcome != Reply::kDone) control.check();
  throw_if_failed(outcome, reply);
  return reply;
}

void Connection::abandon_call(RunControl& control) noexcept {
  try {
    send(new_request(Request::kStop).bytes());
    MessageReader dropped({});
    receive(dropped, control);
  } catch (...) {
    state_ = State::kSpent;
  }
}

void Connection::send(std::span<const std::byte> message, const FileDescriptor& attached) {
  state_ = State::kSpent;
  process_.send(message, Clock::now() + kMessageLimit, attached);
  state_ = State::kOwesReply;
}

Reply Connection::receive(MessageReader& reply, RunControl& control) {
  while (!process_.wait(std::min(control.deadline(), Clock::now() + kLookInterval))) {
    control.check();
  }
  state_ = State::kSpent;
  FileDescriptor region;
  process_.receive(reply_, Clock::now() + kMessageLimit, &region);
  reply = MessageReader(reply_.bytes());
  const auto header = reply.read<ReplyHeader>();
  if (region) outputs_ = SharedMemory(std::move(region));
  if (!header.is_worn_out) state_ = State::kIdle;
  return header.reply;
}

}  // namespace npu::isolated
