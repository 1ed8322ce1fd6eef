#pragma once

// In this program a ChildProcess starts no process. npu-worker's own code runs on a thread, behind
// a socket whose messages can be damaged, and npu-hdf5 is a list of replies.

#include <cstdint>
#include <string_view>
#include <vector>

namespace npu::fuzz {

struct Damage {
  // Messages in both directions are counted together, from 0.
  int64_t message = 0;
  // For Dice::change_bytes.
  std::string_view script;
};

struct HelperScript {
  std::vector<Damage> damage;
  std::vector<std::string_view> hdf5_replies;
};

// Helpers follow the script for as long as this lives, and are otherwise left alone.
class HelpersInProcess {
 public:
  explicit HelpersInProcess(const HelperScript& script);
  ~HelpersInProcess();
  HelpersInProcess(const HelpersInProcess&) = delete;
  HelpersInProcess& operator=(const HelpersInProcess&) = delete;
};

}  // namespace npu::fuzz
