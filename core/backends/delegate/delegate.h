#pragma once

// Hosts a TFLite external delegate, such as Mesa's libteflon.so, without TFLite. All but
// find_teflon() run the delegate's code in this process, so they belong in a worker.

#include <string>

#include "backends/device.h"

namespace npu::delegate {

// The settings' argument is the library: a path, or a name for the loader to look up. Placements
// are in the file's order, and a device is "delegate", "cpu", or "none" if no output needs the
// operator. A dynamic batch size is fixed at the file's if the delegate runs anything.
Hosted host(ir::Model& model, const HostRequest& request);

// The path of libteflon.so where Mesa installs it, or else that name, for the loader to look up.
std::string find_teflon();

// Loads the library, and has it look for its device and compile one convolution.
std::string probe(const DeviceSettings& settings);

}  // namespace npu::delegate
