#pragma once

#include <string>
#include <vector>

#include "backends/ort/api.h"

namespace npu::ort {

// The execution provider that a device's name asks for.
class Provider {
 public:
  // Throws DeviceAbsent if the library was built without it, or if it is a plug-in that is missing
  // or finds no device.
  Provider(const Api& api, const DeviceSettings& settings);

  // Adds it to a session's options, with the caller's own entries.
  void add_to(Handle session_options) const;

  bool is_cpu() const { return name_ == "cpu"; }
  bool is_zhouyi() const { return name_ == "zhouyi"; }
  // 'the provider "NAME"'.
  std::string label() const { return cat("the provider ", quote(settings_.argument)); }
  // Throws DeviceAbsent if it is CIX's, on a machine without that NPU.
  void require_device() const;

 private:
  void register_plugin();
  void find_built_in();

  const Api& api_;
  const DeviceSettings& settings_;
  // It is in lower case.
  std::string name_;
  // A provider has one of these two: the library's own spelling, or a plug-in's devices.
  std::string built_in_;
  std::vector<Handle> devices_;
};

// Returns the folder for compiled models, which may not exist yet, or an empty string for none.
std::string cache_folder(const DeviceSettings& settings);

}  // namespace npu::ort
