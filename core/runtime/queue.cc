#include "runtime/queue.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "base/cores.h"
#include "base/error.h"
#include "base/system.h"
#include "base/thread.h"

namespace npu::runtime {
namespace {

// Covers a host that submits its next run as soon as it has an answer.
constexpr std::chrono::microseconds kRunnerSpin(100);
constexpr std::chrono::microseconds kCallbackSpin(5);

}  // namespace

// The queue's state in one process. Its threads share it, and so keep it alive.
class Queue::Line : public std::enable_shared_from_this<Line> {
 public:
  Line(int most_runners, int64_t capacity) : most_runners_(most_runners), capacity_(capacity) {}

  void submit(std::shared_ptr<Task> task, bool waits_for_room) {
    std::unique_lock lock(mutex_);
    if (!waits_for_room && is_full()) {
      fail(ErrorKind::kLimit, "the queue is full, with ", counted(capacity_, "job"),
           " waiting; the context's option \"queue\" sets its size");
    }
    if (unreported_ >= runners_ && runners_ < most_runners_) {
      const auto body = [self = shared_from_this()] { self->run_tasks(); };
      if (!cores_) cores_.emplace(most_runners_);
      cores_->apply(start_thread("npu-job", body)).detach();
      ++runners_;
    }
    const bool must_wait = unreported_ >= runners_;
    if (must_wait && !has_watcher_) {
      start_thread("npu-queue", [self = shared_from_this()] { self->watch(); }).detach();
      has_watcher_ = true;
    }
    const RunControl& control = task->control();
    const bool wakes_watcher =
        must_wait && (control.is_stopped() || control.deadline() < next_deadline_);
    waiting_.push_back(std::move(task));
    if (must_wait) waiting_.back()->prepare_to_wait();
    ++unfinished_;
    ++unreported_;
    has_tasks_ = true;
    const bool wakes_runner = std::ssize(waiting_) > spinning_;
    const bool is_one_reporting = unreported_ > unfinished_;
    lock.unlock();
    // A callback is usually about to return, and its thread will be here sooner than a sleeper.
    const auto is_taken = [&] { return !has_tasks_.load(std::memory_order_relaxed); };
    if (wakes_runner && !(is_one_reporting && spin_until(kCallbackSpin, is_taken))) {
      runner_wake_.notify_one();
    }
    if (wakes_watcher) watcher_wake_.notify_one();
  }

  void notice_cancel() {
    const std::lock_guard lock(mutex_);
    if (!waiting_.empty()) watcher_wake_.notify_one();
  }

  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    runner_wake_.notify_all();
    watcher_wake_.notify_all();
  }

  const uint32_t generation = fork_generation();

 private:
  using Tasks = std::list<std::shared_ptr<Task>>;

  // A cancelled task gives up its room at once, however long its report has to wait.
  bool is_full() const {
    const int64_t room = most_runners_ + capacity_;
    const auto is_stopped = [](const auto& task) { return task->control().is_stopped(); };
    return unfinished_ >= room && unfinished_ - std::ranges::count_if(waiting_, is_stopped) >= room;
  }

  // Takes the task out, and performs it with the lock released.
  void complete(Tasks::iterator position, std::unique_lock<std::mutex>& lock) {
    std::shared_ptr<Task> task = std::move(*position);
    waiting_.erase(position);
    has_tasks_ = !waiting_.empty();
    lock.unlock();
    task->perform();
    --unfinished_;
    task->report();
    // This may release the context, and so close this line.
    task.reset();
    lock.lock();
    --unreported_;
  }

  void run_tasks() {
    std::unique_lock lock(mutex_);
    while (true) {
      runner_wake_.wait(lock, [&] { return is_closed_ || !waiting_.empty(); });
      if (waiting_.empty()) return;
      complete(waiting_.begin(), lock);
      if (!waiting_.empty()) continue;
      ++spinning_;
      lock.unlock();
      spin_until(kRunnerSpin, [&] { return has_tasks_.load(std::memory_order_relaxed); });
      lock.lock();
      --spinning_;
    }
  }

  void watch() {
    std::unique_lock lock(mutex_);
    while (!is_closed_) {
      const Clock::time_point now = Clock::now();
      next_deadline_ = kNever;
      const auto stopped = std::find_if(waiting_.begin(), waiting_.end(), [&](const auto& task) {
        next_deadline_ = std::min(next_deadline_, task->control().deadline());
        return task->control().is_stopped() || task->control().deadline() <= now;
      });
      if (stopped != waiting_.end()) {
        complete(stopped, lock);
      } else if (next_deadline_ == kNever) {
        watcher_wake_.wait(lock);
      } else {
        watcher_wake_.wait_until(lock, Clock::time_point(next_deadline_));
      }
    }
  }

  const int most_runners_;
  const int64_t capacity_;
  std::mutex mutex_;
  std::condition_variable runner_wake_;
  std::condition_variable watcher_wake_;
  Tasks waiting_;
  std::atomic<bool> has_tasks_{false};
  // Tasks that take up room: waiting or being performed.
  std::atomic<int64_t> unfinished_{0};
  // Tasks that need a thread: those, and any being reported.
  int64_t unreported_ = 0;
  // Chosen with the first runner, since that reads a file for each core.
  std::optional<TeamCores> cores_;
  int runners_ = 0;
  int spinning_ = 0;
  bool has_watcher_ = false;
  bool is_closed_ = false;
  Clock::time_point next_deadline_ = kNever;
};

Queue::~Queue() {
  if (line_ && line_->generation == fork_generation()) line_->close();
}

std::shared_ptr<Queue::Line> Queue::line() {
  const std::lock_guard lock(bookkeeping_mutex());
  // A line from before a fork is never freed, as its lost threads still count as owners.
  if (!line_ || line_->generation != fork_generation()) {
    line_ = std::make_shared<Line>(runners_, capacity_);
  }
  return line_;
}

void Queue::submit(std::shared_ptr<Task> task, bool waits_for_room) {
  line()->submit(std::move(task), waits_for_room);
}

void Queue::notice_cancel() { line()->notice_cancel(); }

}  // namespace npu::runtime
