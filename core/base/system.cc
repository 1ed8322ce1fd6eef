#include "base/system.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <fstream>
#include <string>
#include <utility>

#include "base/arithmetic.h"

namespace npu {
namespace {

constinit std::mutex bookkeeping;
constinit std::atomic<uint32_t> generation{0};

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { bookkeeping.lock(); }, [] { bookkeeping.unlock(); },
                   [] {
                     ++generation;
                     bookkeeping.unlock();
                   });

#ifdef __linux__
// A quota of "max" or -1 is none.
int64_t cores_in_quota(std::istream& quota_file, std::istream& period_file) {
  int64_t quota = 0;
  int64_t period = 0;
  quota_file >> quota;
  period_file >> period;
  return quota > 0 && period > 0 ? ceil_div(quota, period) : INT32_MAX;
}

int64_t cgroup_cores() {
  std::ifstream v1_quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream v1_period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  int64_t cores = cores_in_quota(v1_quota, v1_period);

  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    // Any ancestor may hold the tightest quota.
    for (std::string path = line.substr(3);; path.resize(path.rfind('/'))) {
      std::ifstream limit("/sys/fs/cgroup" + path + "/cpu.max");
      cores = std::min(cores, cores_in_quota(limit, limit));
      if (path.empty()) break;
    }
  }
  return cores;
}
#endif

struct SignalsBlocked {
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  sigset_t before{};
};

}  // namespace

int usable_cores() {
  int64_t cores = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  cores = std::min(cores, cgroup_cores());
#endif
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

std::thread start_thread([[maybe_unused]] const char* name, std::function<void()> body) {
  const SignalsBlocked inherited_by_the_thread;
  std::thread thread(std::move(body));
#ifdef __linux__
  pthread_setname_np(thread.native_handle(), name);
  // Else waking it could take the core from the thread that woke it, and stall a host's scheduler
  // for a whole time slice. A real-time policy is the host's choice, and is kept.
  const sched_param none{};
  if (sched_getscheduler(0) == SCHED_OTHER)
    pthread_setschedparam(thread.native_handle(), SCHED_BATCH, &none);
#endif
  return thread;
}

uint32_t fork_generation() { return generation.load(std::memory_order_relaxed); }

std::mutex& bookkeeping_mutex() { return bookkeeping; }

}  // namespace npu
