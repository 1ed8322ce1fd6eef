#include "runtime/job.h"

#include <utility>

#include "base/system.h"

namespace npu::runtime {
namespace {

thread_local const Job* job_being_reported = nullptr;

// Made in advance, for when there is no memory even for the message. Never freed, since a job may
// still end after the host has begun to exit.
const auto& kOutOfMemory =
    *new std::shared_ptr<const Error>(new Error(ErrorKind::kLimit, "out of memory"));

std::shared_ptr<const Error> current_error() noexcept {
  try {
    return std::make_shared<const Error>(Error::current());
  } catch (...) {
    return kOutOfMemory;
  }
}

}  // namespace

Job::Job(std::shared_ptr<Graph> graph)
    : graph_(std::move(graph)), runner_(graph_->borrow_runner()) {}

Job::~Job() {
  if (runner_) graph_->return_runner(std::move(runner_));
}

void Job::note_release() noexcept {
  if (job_being_reported == this && !is_claimed_.exchange(true, std::memory_order_acquire)) {
    graph_->return_runner(std::move(runner_));
  }
}

Job::Claim::Claim(Job& job) : job_(job) { job.claim(); }

void Job::claim() {
  if (!is_claimed_.exchange(true, std::memory_order_acquire)) return;
  check_same_process();
  fail(ErrorKind::kInvalidArgument,
       "the job is in use by another thread or a submitted run; give each caller its own job");
}

void Job::check_same_process() const {
  if (unreported_ > 0 && submitted_generation_ != fork_generation()) {
    fail(ErrorKind::kInvalidArgument,
         "the job was running when the process forked, and goes on only in the parent");
  }
}

void Job::set_poll(RunControl::Poll poll, void* data) {
  const Claim claim(*this);
  poll_ = poll;
  poll_data_ = data;
}

void Job::run(int64_t timeout_ns) {
  const std::shared_ptr<Job> survives_release = shared_from_this();
  const Claim runner(*this);
  control_.arm(timeout_ns, poll_, poll_data_);
  runner->run(control_);
}

void Job::submit(int64_t timeout_ns, bool waits_for_room, Callback callback) {
  // The callback may release the job before this returns.
  const std::shared_ptr<Job> self = shared_from_this();
  check_same_process();
  claim();
  const std::lock_guard lock(mutex_);
  try {
    submitted_generation_ = fork_generation();
    ++unreported_;
    runner_->check_ready();
    control_.arm(timeout_ns);
    callback_ = std::move(callback);
    graph_->queue().submit(self, waits_for_room);
    was_submitted_ = true;
  } catch (...) {
    --unreported_;
    is_claimed_.store(false, std::memory_order_release);
    throw;
  }
}

void Job::prepare_to_wait() noexcept { runner_->give_back_execution(); }

void Job::perform() noexcept {
  std::shared_ptr<const Error> error;
  try {
    runner_->run(control_);
  } catch (...) {
    error = current_error();
  }
  const std::lock_guard lock(mutex_);
  error_ = std::move(error);
}

void Job::report() noexcept {
  const Callback callback = std::exchange(callback_, nullptr);
  const std::shared_ptr<const Error> outcome = error_;
  is_claimed_.store(false, std::memory_order_release);
  if (callback) {
    job_being_reported = this;
    callback(outcome.get());
    job_being_reported = nullptr;
  }
  const std::lock_guard lock(mutex_);
  --unreported_;
  settled_.notify_all();
}

bool Job::wait(int64_t timeout_ns) {
  check_same_process();
  if (job_being_reported == this) {
    fail(ErrorKind::kInvalidArgument, "a job's own callback cannot wait for it");
  }
  std::unique_lock lock(mutex_);
  if (!was_submitted_) fail(ErrorKind::kInvalidArgument, "the job has not been submitted");
  const auto is_settled = [&] { return unreported_ == 0; };
  const Clock::time_point deadline = deadline_after(timeout_ns);
  if (deadline != kNever) return settled_.wait_until(lock, deadline, is_settled);
  settled_.wait(lock, is_settled);
  return true;
}

void Job::cancel() {
  // The cancelled run's callback may release the job before this returns.
  const std::shared_ptr<Job> self = shared_from_this();
  control_.cancel();
  if (unreported_ > 0) graph_->queue().notice_cancel();
}

std::shared_ptr<const Error> Job::error() const {
  check_same_process();
  const std::lock_guard lock(mutex_);
  return error_;
}

}  // namespace npu::runtime
