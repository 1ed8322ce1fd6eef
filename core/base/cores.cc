#include "base/cores.h"

#include <pthread.h>
#include <sched.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>

#include "base/arithmetic.h"
#include "base/cgroup.h"
#include "base/error.h"

namespace npu {
namespace {

// A core is fast if it has this much of the best one's capacity. In-order cores (A53, A55, A520)
// have a quarter to just over a half of their big neighbours', and big cores on a slower clock,
// such as the CIX P1's middle four, have over three quarters.
constexpr int64_t kFastCorePercent = 60;

#ifdef __linux__
// Empty if unknown.
std::vector<int> allowed_cores() {
  std::vector<int> cores;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

// It fails if the cores have just gone offline, and the thread then runs where it may.
void set_affinity(Thread& thread, const std::vector<int>& cores) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int core : cores) CPU_SET(core, &mask);
  pthread_setaffinity_np(thread.native_handle(), sizeof mask, &mask);
}
#else
std::vector<int> allowed_cores() { return {}; }
void set_affinity(Thread&, const std::vector<int>&) {}
#endif

// A quota of "max" or -1 is none.
int64_t cores_in_quota(std::istream& quota_file, std::istream& period_file) {
  int64_t quota = 0;
  int64_t period = 0;
  quota_file >> quota;
  period_file >> period;
  return quota > 0 && period > 0 ? ceil_div(quota, period) : INT32_MAX;
}

int64_t cgroup_cores() {
  int64_t cores = INT32_MAX;
  for (const std::string& folder : cgroup_folders("cpu")) {
    std::ifstream v1_quota(folder + "/cpu.cfs_quota_us");
    std::ifstream v1_period(folder + "/cpu.cfs_period_us");
    std::ifstream v2_limit(folder + "/cpu.max");
    cores =
        std::min({cores, cores_in_quota(v1_quota, v1_period), cores_in_quota(v2_limit, v2_limit)});
  }
  return cores;
}

int count_within_quota(const std::vector<int>& cores) {
  const auto count =
      static_cast<int64_t>(cores.empty() ? std::thread::hardware_concurrency() : cores.size());
  return static_cast<int>(std::clamp<int64_t>(count, 1, cgroup_cores()));
}

// All of them, unless the kernel rates every one.
std::vector<int> fast_cores_among(const std::vector<int>& cores) {
  std::vector<int64_t> capacities;
  int64_t best = 0;
  for (const int core : cores) {
    int32_t capacity = 0;
    std::ifstream(cat("/sys/devices/system/cpu/cpu", core, "/cpu_capacity")) >> capacity;
    if (capacity <= 0) return cores;
    best = std::max(best, capacities.emplace_back(capacity));
  }
  std::vector<int> fast;
  for (size_t index = 0; index < cores.size(); ++index) {
    if (capacities[index] * 100 >= best * kFastCorePercent) fast.push_back(cores[index]);
  }
  return fast;
}

}  // namespace

int usable_cores() { return count_within_quota(allowed_cores()); }

int usable_fast_cores() {
#ifdef __APPLE__
  int count = 0;
  size_t size = sizeof count;
  if (sysctlbyname("hw.perflevel0.logicalcpu", &count, &size, nullptr, 0) == 0 && count > 0) {
    return count;
  }
#endif
  return count_within_quota(fast_cores_among(allowed_cores()));
}

TeamCores::TeamCores(int team_size) {
  if (team_size == 1) return;
  const std::vector<int> allowed = allowed_cores();
  const std::vector<int> fast = fast_cores_among(allowed);
  if (fast != allowed && team_size <= std::ssize(fast)) cores_ = fast;
}

Thread TeamCores::apply(Thread thread) const {
  if (!cores_.empty()) set_affinity(thread, cores_);
  return thread;
}

}  // namespace npu
