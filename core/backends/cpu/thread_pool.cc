#include "backends/cpu/thread_pool.h"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/buffer.h"
#include "base/cores.h"
#include "base/system.h"
#include "base/thread.h"

namespace npu::cpu {
namespace {

using TileBody = FunctionRef<void(int64_t, int)>;

// Long enough to bridge a small serial step or a host's loop between two runs, since waking a
// sleeper takes tens of microseconds; short enough that an idle context costs nothing.
constexpr std::chrono::microseconds kWorkerSpin(500);
constexpr std::chrono::microseconds kCallerSpin(100);

// Moving a tensor between the cores' caches costs more than handing work over does. So sharing
// starts only with a large step, and then goes on through smaller ones.
constexpr double kCyclesToStartSharing = 16e3;
constexpr double kCyclesToKeepSharing = 3e3;

}  // namespace

// One thread's part of the tiles. A thread starts on its own part, so that from step to step
// it keeps the same rows of an image in its cache; then it takes from the others'.
struct alignas(kAlignment) TileShare {
  std::atomic<int64_t> next{0};
  int64_t end = 0;
};

// One call of run().
struct alignas(kAlignment) TileBatch {
  static constexpr uint32_t kClaimed = 1U << 31;
  static constexpr uint32_t kDynamic = 1U << 30;
  // Below the two flags, the count of workers inside.
  std::atomic<uint32_t> state{0};
  const TileBody* body = nullptr;
  const RunControl* control = nullptr;
  std::vector<TileShare> shares;

  template <class ShouldStop>
  void drain(int thread_index, const ShouldStop& should_stop) {
    for (size_t visited = 0; visited < shares.size(); ++visited) {
      TileShare& share = shares[(thread_index + visited) % shares.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end && !should_stop()) {
        const int64_t tile = share.next.fetch_add(1, std::memory_order_relaxed);
        if (tile < share.end) (*body)(tile, thread_index);
      }
    }
  }

  void help(int thread_index) {
    uint32_t seen = state.load(std::memory_order_relaxed);
    do {
      if ((seen & kDynamic) == 0) return;
    } while (!state.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire));
    drain(thread_index, [&] { return control->is_stopped(); });
    state.fetch_sub(1, std::memory_order_release);
  }
};

class ThreadPool::Crew {
 public:
  explicit Crew(int threads) : batches_(threads) {
    for (TileBatch& batch : batches_) batch.shares = std::vector<TileShare>(threads);
  }

  ~Crew() {
    quitting_ = true;
    announce();
    for (Thread& worker : workers_) worker.join();
  }

  // False if every batch is taken.
  bool try_run(int64_t tiles, RunControl& control, const TileBody& body) {
    if (!started_.load(std::memory_order_acquire)) start_workers();
    TileBatch* batch = claim();
    if (batch == nullptr) return false;
    batch->body = &body;
    batch->control = &control;
    const auto lanes = std::ssize(batch->shares);
    for (int64_t thread_index = 0; thread_index < lanes; ++thread_index) {
      batch->shares[thread_index].next.store((tiles * thread_index + lanes - 1) / lanes,
                                             std::memory_order_relaxed);
      batch->shares[thread_index].end = (tiles * (thread_index + 1) + lanes - 1) / lanes;
    }
    batch->state.store(TileBatch::kClaimed | TileBatch::kDynamic, std::memory_order_release);
    announce();

    batch->drain(0, [&] { return control.should_stop(); });
    batch->state.fetch_and(~TileBatch::kDynamic, std::memory_order_relaxed);
    const auto workers_left = [&] {
      return batch->state.load(std::memory_order_acquire) == TileBatch::kClaimed;
    };
    if (!spin_until(kCallerSpin, workers_left)) {
      // Only this thread watches the clock, for a worker whose tile is long.
      for (; !workers_left(); std::this_thread::yield()) control.should_stop();
    }
    batch->state.store(0, std::memory_order_release);
    return true;
  }

  const uint32_t generation = fork_generation();
  alignas(kAlignment) std::atomic<int> active_runs{0};

 private:
  // If one fails to start, the next call carries on from there.
  void start_workers() {
    const std::lock_guard lock(mutex_);
    workers_.reserve(batches_.size());
    const TeamCores cores(static_cast<int>(batches_.size()));
    while (workers_.size() + 1 < batches_.size()) {
      const int thread_index = static_cast<int>(workers_.size()) + 1;
      workers_.push_back(
          cores.apply(start_thread("npu-compute", [this, thread_index] { work(thread_index); })));
    }
    started_.store(true, std::memory_order_release);
  }

  TileBatch* claim() {
    for (TileBatch& batch : batches_) {
      uint32_t idle = 0;
      if (batch.state.compare_exchange_strong(idle, TileBatch::kClaimed,
                                              std::memory_order_acquire)) {
        return &batch;
      }
    }
    return nullptr;
  }

  void announce() {
    ++announcements_;
    if (sleepers_ == 0) return;
    { const std::lock_guard pass_any_worker_about_to_sleep(mutex_); }
    wake_.notify_all();
  }

  void work(int thread_index) {
    while (true) {
      const uint32_t seen = announcements_;
      if (quitting_) return;
      for (TileBatch& batch : batches_) batch.help(thread_index);
      const auto has_news = [&] { return announcements_ != seen; };
      if (spin_until(kWorkerSpin, has_news)) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, has_news);
      --sleepers_;
    }
  }

  alignas(kAlignment) std::atomic<uint32_t> announcements_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> quitting_{false};
  alignas(kAlignment) std::atomic<bool> started_{false};
  std::vector<TileBatch> batches_;
  std::vector<Thread> workers_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

ThreadPool::~ThreadPool() {
  Crew* crew = crew_.load();
  if (crew != nullptr && crew->generation == fork_generation()) delete crew;
}

ThreadPool::Crew& ThreadPool::crew() {
  Crew* current = crew_.load(std::memory_order_acquire);
  if (current != nullptr && current->generation == fork_generation()) return *current;
  // A crew from before a fork is left alone: its threads are gone, and may have held its lock.
  auto fresh = std::make_unique<Crew>(threads_);
  return crew_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

bool ThreadPool::is_worth_sharing(double cycles) {
  if (threads_ == 1) return false;
  const bool was_shared = was_shared_.load(std::memory_order_relaxed);
  const bool is_shared = cycles >= (was_shared ? kCyclesToKeepSharing : kCyclesToStartSharing);
  if (is_shared != was_shared) was_shared_.store(is_shared, std::memory_order_relaxed);
  return is_shared;
}

void ThreadPool::run(int64_t tiles, RunControl& control, TileBody body) {
  if (threads_ > 1 && tiles > 1) {
    Crew& helpers = crew();
    const bool has_spare_cores = helpers.active_runs.load(std::memory_order_relaxed) < threads_;
    if (has_spare_cores && helpers.try_run(tiles, control, body)) return;
  }
  for (int64_t tile = 0; tile < tiles && !control.should_stop(); ++tile) body(tile, 0);
}

ThreadPool::ActiveRun::ActiveRun(ThreadPool& pool) {
  if (pool.threads_ == 1) return;
  count_ = &pool.crew().active_runs;
  count_->fetch_add(1, std::memory_order_relaxed);
}

ThreadPool::ActiveRun::~ActiveRun() {
  if (count_ != nullptr) count_->fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace npu::cpu
