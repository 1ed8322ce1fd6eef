#pragma once

#include <string>
#include <vector>

#include "base/options.h"

namespace npu::runtime {

struct DeviceInfo {
  // As the option "device" takes it.
  std::string name;
  bool is_usable = false;
  std::string reason;
  // Only the CPU has an instruction set.
  std::string isa;
  int cores = 0;
};

// The CPU, then each way to an NPU, tried in a worker. Takes the option "environment".
std::vector<DeviceInfo> list_devices(Options options);

}  // namespace npu::runtime
