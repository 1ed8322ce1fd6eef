#pragma once

#include <memory>
#include <vector>

#include "backends/backend.h"

namespace npu::runtime {

// For each place that a caller sees, the device's own index.
using Order = std::vector<size_t>;

// The same graph, with its inputs and outputs in other places. It has no states.
std::unique_ptr<Executable> reordered(std::unique_ptr<Executable> inner, Order inputs,
                                      Order outputs);

}  // namespace npu::runtime
