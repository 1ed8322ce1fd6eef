#include "backends/cpu/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "backends/cpu/engine/sharing_trials.h"
#include "support.h"

namespace npu::test {
namespace {

constexpr int kThreads = 4;

// Whether each tile ran once, with no thread index in two hands.
bool covers_each_tile_once(cpu::ThreadPool& pool, int64_t tiles) {
  std::vector<int> visits(tiles);
  std::array<std::atomic<int>, kThreads> inside{};
  std::atomic<bool> shared_an_index = false;
  RunControl control;
  pool.run(tiles, control, [&](int64_t tile, int thread_index) {
    if (inside.at(thread_index)++ != 0) shared_an_index = true;
    ++visits[tile];
    --inside[thread_index];
  });
  return !shared_an_index && std::ranges::count(visits, 1) == tiles;
}

TEST_CASE("callers that share a pool each get all their own tiles") {
  cpu::ThreadPool pool(kThreads);
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers(kThreads + 2);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int tiles = 0; tiles < 200; ++tiles)
        failures += covers_each_tile_once(pool, tiles) ? 0 : 1;
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK_EQ(failures.load(), 0);
}

TEST_CASE("workers take part, also after they have gone to sleep") {
  cpu::ThreadPool pool(kThreads);
  RunControl control;
  for (int round = 0; round < 2; ++round) {
    // No tile ends until every thread holds one.
    std::atomic<int> arrived = 0;
    const Clock::time_point give_up = Clock::now() + std::chrono::seconds(60);
    pool.run(kThreads, control, [&](int64_t, int) {
      ++arrived;
      while (arrived < kThreads && Clock::now() < give_up) std::this_thread::yield();
    });
    REQUIRE(Clock::now() < give_up);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST_CASE("a cancel leaves the remaining tiles undone") {
  cpu::ThreadPool pool(kThreads);
  RunControl control;
  std::atomic<int> done = 0;
  pool.run(100000, control, [&](int64_t, int) {
    control.cancel();
    ++done;
  });
  CHECK_LE(done.load(), kThreads);
  CHECK(covers_each_tile_once(pool, 50));
}

// Of 2,000 runs that take these microseconds each way, how many were shared.
int count_shared(cpu::SharingTrials& trials, int alone, int shared) {
  int count = 0;
  for (int run = 0; run < 2000; ++run) {
    const bool shares = trials.should_share();
    count += shares ? 1 : 0;
    trials.record(std::chrono::microseconds(shares ? shared : alone), 2);
  }
  return count;
}

TEST_CASE("a short plan runs the quicker way, and follows a change") {
  cpu::SharingTrials trials;
  CHECK_LT(count_shared(trials, 80, 100), 100);
  CHECK_GT(count_shared(trials, 100, 80), 1400);
  CHECK_GT(count_shared(trials, 100, 80), 1950);
  CHECK_LT(count_shared(trials, 80, 100), 600);
}

TEST_CASE("a long plan is never tried alone") {
  cpu::SharingTrials trials;
  CHECK_EQ(count_shared(trials, 3000, 2000), 2000);
  // As when a loop that was short begins to take many turns.
  count_shared(trials, 80, 100);
  CHECK_GE(count_shared(trials, 3000, 2000), 1990);
}

}  // namespace
}  // namespace npu::test
