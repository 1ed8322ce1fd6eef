#pragma once

// Runs an .onnx through ONNX Runtime's library, to reach the NPUs behind its execution providers.
// The settings' argument is the provider: a name, or the path of a plug-in.

#include <string>
#include <vector>

#include "backends/device.h"

namespace npu::ort {

// These two run the library's code, and belong in a worker.
Hosted host(ir::Model& model, const HostRequest& request);
std::string probe(const DeviceSettings& settings);

std::string usual_provider();
std::vector<std::string> worker_environment(const DeviceSettings& settings);

}  // namespace npu::ort
