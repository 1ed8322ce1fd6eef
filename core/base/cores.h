#pragma once

// Which cores to compute on. Each answer is for the calling thread's affinity mask as it is now,
// which the threads that it starts inherit. Only Linux keeps a thread to chosen cores.

#include <vector>

#include "base/thread.h"

namespace npu {

// How many cores the caller may run on, within its cgroup's CPU quota.
int usable_cores();
// The same, less the slow ones. A step ends with its last tile, and a slow core would hold that.
int usable_fast_cores();

// Where a team of threads that share their steps should run.
class TeamCores {
 public:
  // On the fast cores, if it has room there. A larger team asked for the slow ones too, and a lone
  // thread holds nobody up, so the kernel places those.
  explicit TeamCores(int team_size);

  // Takes a thread of ours, since a host's affinity is the host's to set.
  Thread apply(Thread thread) const;

 private:
  // Empty for no restriction.
  std::vector<int> cores_;
};

}  // namespace npu
