#pragma once

#include <string>
#include <vector>

namespace npu {

// The folders of this process's cgroups, of either version, for a controller such as "cpu", and of
// their ancestors. Any of them may hold the tightest limit, and some may not exist.
std::vector<std::string> cgroup_folders(const std::string& controller);

}  // namespace npu
