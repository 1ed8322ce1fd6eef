#pragma once

// What the runtime gives a back end that hosts a vendor's library, and what it gets back.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/backend.h"
#include "ir/model.h"

namespace npu {

// The load options that concern a device.
struct DeviceSettings {
  // What follows the colon in the device's name.
  std::string argument;
  // These are handed to the vendor's library as they are.
  std::vector<std::pair<std::string, std::string>> options;
  // Each is "NAME=VALUE".
  std::vector<std::string> environment;
  // A device that is absent leaves the model to the CPU engine.
  bool allow_cpu = false;
  // Every run also computes the device's share on the CPU, and fails if the two are far apart.
  bool check = false;
  std::optional<bool> reuses_jobs;
  // The folder for compiled models, if it was given. It is empty for none.
  std::optional<std::string> cache;
  // In a worker, a call may go on for so long after its deadline before the process is killed.
  std::optional<Clock::duration> grace;

  // Returns an empty string for one that is not set.
  std::string variable(std::string_view name) const {
    const std::string start = cat(name, "=");
    for (const std::string& pair : environment) {
      if (pair.starts_with(start)) return pair.substr(start.size());
    }
    return "";
  }
};

// Prunes, checks, simplifies and compiles a graph for the CPU engine.
using CpuCompiler = std::function<std::unique_ptr<Executable>(ir::Graph)>;

struct HostRequest {
  const DeviceSettings& settings;
  // The model's file, and its path unless it came from memory.
  std::span<const std::byte> bytes;
  std::string path;
  // A digest of the weights that lie in other files, if there are any.
  std::optional<uint64_t> external_data;
  int threads = 1;
  CpuCompiler compile_for_cpu;
};

struct Hosted {
  // It is null if the device took nothing, and the back end did not compile for the CPU itself.
  std::unique_ptr<Executable> executable;
  std::vector<Placement> placements;
  // Why the device runs nothing. It is empty if it runs something.
  std::string fallback_reason;
};

// The model is as imported, with the caller's options applied and no pass run. It is left with the
// types and shapes of its ports worked out. The result refers to neither argument.
using HostFunction = Hosted (*)(ir::Model& model, const HostRequest& request);

}  // namespace npu
