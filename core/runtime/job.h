#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "runtime/queue.h"
#include "runtime/runner.h"

namespace npu::runtime {

// A runner that threads may contend for: it admits one at a time, and can run on the queue.
class Job : public Task, public std::enable_shared_from_this<Job> {
 public:
  explicit Job(std::shared_ptr<Graph> graph);
  ~Job() override;

  // Sole use of the runner. Making a second is an error, not a wait.
  class Claim {
   public:
    explicit Claim(Job& job);
    ~Claim() { job_.is_claimed_.store(false, std::memory_order_release); }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    Runner* operator->() const { return job_.runner_.get(); }

   private:
    Job& job_;
  };

  void set_poll(RunControl::Poll poll, void* data);
  void run(int64_t timeout_ns);

  // Told of the error, or of null.
  using Callback = std::function<void(const Error*)>;
  void submit(int64_t timeout_ns, bool waits_for_room, Callback callback);
  // Whether the submitted run, and its callback, ended in time.
  bool wait(int64_t timeout_ns);
  void cancel();
  // The caller has let go. If this is its callback, the memory is back in the pool before it
  // returns.
  void note_release() noexcept;
  // Returns the error of the last submitted run, or null.
  std::shared_ptr<const Error> error() const;

  RunControl& control() override { return control_; }
  void prepare_to_wait() noexcept override;
  void perform() noexcept override;
  void report() noexcept override;

 private:
  void claim();
  void check_same_process() const;

  const std::shared_ptr<Graph> graph_;
  std::unique_ptr<Runner> runner_;
  std::atomic<bool> is_claimed_{false};
  RunControl control_;
  RunControl::Poll poll_ = nullptr;
  void* poll_data_ = nullptr;
  Callback callback_;

  mutable std::mutex mutex_;
  std::condition_variable settled_;
  std::shared_ptr<const Error> error_;
  bool was_submitted_ = false;
  // Submits whose callbacks have yet to return: two, if a callback submits again.
  std::atomic<int> unreported_{0};
  std::atomic<uint32_t> submitted_generation_{0};
};

}  // namespace npu::runtime
