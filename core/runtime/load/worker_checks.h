#pragma once

// Foreign code shares a worker's memory, and may damage what it says. These refuse, as a `device`
// error, whatever the host would go on to use as a size or an index.

#include "backends/isolated/proxy.h"
#include "runtime/load/compile.h"

namespace npu::runtime {

// Returns the types of the ports, and then those of the states.
std::vector<ir::Type> types_of(const std::vector<Port>& ports, const std::vector<State>& states);

void check_workers_description(const Description& whole, const isolated::Interface& interface);

// `shape` is what a run gave for this output.
void check_workers_output(const Port& port, const ir::Shape& shape);

}  // namespace npu::runtime
