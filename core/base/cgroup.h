#pragma once

#include <string>
#include <vector>

namespace npu {

// The folders of this process's version 2 cgroup and of its ancestors, any of which may hold the
// tightest limit. Empty where there is none.
std::vector<std::string> cgroup_folders();

}  // namespace npu
