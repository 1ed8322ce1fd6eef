#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace npu::isolated {

struct Settings {
  std::vector<std::string> environment;
  // How long a call may go on after its caller has left.
  std::chrono::milliseconds grace{};
  std::chrono::milliseconds load_limit{};
};

}  // namespace npu::isolated
