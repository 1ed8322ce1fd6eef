#include "runtime/load/devices.h"

#include "base/cores.h"
#include "base/printable.h"
#include "runtime/load/worker.h"

namespace npu::runtime {
namespace {

// A probe compiles one small operator at most, so one that takes this long has hung.
constexpr const char* kProbeLimitMs = "10000";

DeviceInfo describe_cpu() {
  DeviceInfo info{.name = "cpu", .cores = usable_cores()};
  try {
    info.isa = Context(Options()).isa().name;
    info.reason = cat(counted(info.cores, "core"), " with ", info.isa, " kernels");
    info.is_usable = true;
  } catch (const Error& error) {
    info.reason = error.detail();
  }
  return info;
}

DeviceInfo try_route(const std::string& name, const std::vector<std::string>& environment) {
  Options options;
  options.add("device", name);
  options.add("load_timeout_ms", kProbeLimitMs);
  for (const std::string& pair : environment) options.add("environment", pair);
  const LoadOptions load(options);
  try {
    return {name, true, printable(probe_in_worker(load.route_for(""), load))};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    const bool hung = error.kind() == ErrorKind::kTimeout;
    return {name, false,
            hung ? cat("it did not answer in ", kProbeLimitMs, " ms") : error.detail()};
  }
}

}  // namespace

std::vector<DeviceInfo> list_devices(Options options) {
  const std::vector<std::string> environment = options.take_all("environment");
  options.finish();
  std::vector<DeviceInfo> devices{describe_cpu()};
  for (const Route& route : routes().subspan(1)) {
    devices.push_back(try_route(
        route.argument != nullptr ? cat(route.name, ":", route.usual_argument()) : route.name,
        environment));
  }
  return devices;
}

}  // namespace npu::runtime
