#pragma once

// The devices that the option "device" names.

#include <span>
#include <string>
#include <vector>

#include "backends/device.h"

namespace npu::runtime {

class Context;
struct Compiled;
struct LoadOptions;
struct Source;

struct Route {
  const char* name;
  // What follows its colon, as messages call it. It is null if the name takes none.
  const char* argument = nullptr;
  // A back end that takes an imported model has the first of these, and any other the second.
  HostFunction host = nullptr;
  Compiled (*compile)(Context&, const Source&, const LoadOptions&) = nullptr;

  // The rest are optional. This opens the device, in a worker, and says what it found.
  std::string (*probe)(const DeviceSettings&) = nullptr;
  // Gives the argument that a list of devices tries.
  std::string (*usual_argument)() = nullptr;
  // Gives the variables that its worker starts with.
  std::vector<std::string> (*worker_environment)(const DeviceSettings&) = nullptr;
  // Completes a description, in the caller's process.
  void (*finish)(Compiled&, const Context&, const LoadOptions&) = nullptr;
};

// The CPU comes first.
std::span<const Route> routes();
const Route& cpu_route();
const Route& cix_route();

}  // namespace npu::runtime
