#include "base/cgroup.h"

#include <fstream>

namespace npu {

std::vector<std::string> cgroup_folders() {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3);; path.resize(path.rfind('/'))) {
      folders.push_back("/sys/fs/cgroup" + path);
      if (path.empty()) break;
    }
  }
  return folders;
}

}  // namespace npu
