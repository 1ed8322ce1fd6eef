#include "backends/isolated/supervisor.h"

#include <algorithm>
#include <utility>

namespace npu::isolated {
namespace {

[[noreturn]] void fail_to_restart(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception&) {
    fail(ErrorKind::kDevice, "npu-worker could not be restarted, and the next run tries again: ",
         Error::current().detail());
  }
}

}  // namespace

Supervisor::Supervisor(std::shared_ptr<const Recipe> recipe, std::unique_ptr<Connection> connection)
    : recipe_(std::move(recipe)),
      connection_(std::move(connection)),
      pid_(connection_ ? connection_->pid() : 0) {}

Supervisor::~Supervisor() {
  is_closing_ = true;
  if (recovery_.joinable()) recovery_.join();
}

int Supervisor::pid() const {
  const std::lock_guard lock(mutex_);
  return !is_busy_ && connection_ && connection_->has_died_idle() ? 0 : pid_.load();
}

Supervisor::Turn::Turn(Supervisor& supervisor, RunControl& control) : supervisor_(supervisor) {
  std::unique_lock lock(supervisor.mutex_);
  supervisor.line_.push_back(this);
  try {
    supervisor.wait_in_line(this, control, lock);
  } catch (...) {
    std::erase(supervisor.line_, this);
    supervisor.freed_.notify_all();
    throw;
  }
  std::erase(supervisor.line_, this);
  supervisor.is_busy_ = true;
}

Supervisor::Turn::~Turn() {
  const std::lock_guard lock(supervisor_.mutex_);
  const Connection::State state = supervisor_.connection_->state();
  if (state == Connection::State::kSpent) supervisor_.pid_ = 0;
  if (state != Connection::State::kIdle) {
    try {
      supervisor_.start_recovery();
      return;
    } catch (...) {
      // With no thread to be had, it is killed now, and the next turn tries again.
      supervisor_.connection_.reset();
      supervisor_.pid_ = 0;
    }
  }
  supervisor_.is_busy_ = false;
  supervisor_.freed_.notify_all();
}

void Supervisor::wait_in_line(const Turn* turn, RunControl& control,
                              std::unique_lock<std::mutex>& lock) {
  const uint64_t failed_before = failed_restarts_;
  while (true) {
    if (failed_restarts_ != failed_before) fail_to_restart(restart_error_);
    if (!is_busy_ && line_.front() == turn) {
      if (connection_) return;
      start_recovery();
    }
    freed_.wait_until(lock, std::min(control.deadline(), Clock::now() + kLookInterval));
    // The host's poll may take long, or call us.
    lock.unlock();
    const bool is_stopped = control.should_stop();
    lock.lock();
    if (is_stopped) control.check();
  }
}

void Supervisor::start_recovery() {
  if (recovery_.joinable()) recovery_.join();
  recovery_ = start_thread("npu-recovery", [this] { recover(); });
  is_busy_ = true;
}

void Supervisor::recover() noexcept {
  if (connection_ && connection_->state() == Connection::State::kOwesReply) {
    RunControl grace;
    grace.arm(std::chrono::nanoseconds(recipe_->settings.grace).count(), is_closing, this);
    connection_->abandon_call(grace);
  }
  // Not an Error, which there may be no memory to copy.
  std::exception_ptr error;
  if (!connection_ || connection_->state() != Connection::State::kIdle) {
    try {
      restart();
    } catch (const std::exception&) {
      pid_ = 0;
      error = std::current_exception();
    }
  }
  const std::lock_guard lock(mutex_);
  if (error) {
    restart_error_ = std::move(error);
    ++failed_restarts_;
  }
  is_busy_ = false;
  freed_.notify_all();
}

void Supervisor::restart() {
  pid_ = 0;
  connection_.reset();
  if (is_closing_) return;
  auto fresh = std::make_unique<Connection>(recipe_->settings);
  pid_ = fresh->pid();
  const auto expect_same = [](bool is_same) {
    if (!is_same) fail(ErrorKind::kDevice, "the model no longer loads as it first did");
  };
  const auto recall = [&](const PartName& part) -> const Buffer& {
    expect_same(recipe_->model.contains(part));
    return recipe_->model.at(part);
  };
  MessageReader reply = fresh->open(recipe_->opening.bytes(), recall, is_closing, this);
  expect_same(reply.read<std::vector<std::byte>>() == recipe_->description);
  connection_ = std::move(fresh);
}

}  // namespace npu::isolated
