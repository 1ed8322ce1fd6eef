#pragma once

#include <memory>
#include <vector>

#include "backends/backend.h"

namespace npu::runtime {

// It holds the device's own index for each place that a caller sees.
using Order = std::vector<size_t>;

// The same graph, with its inputs and outputs in other places. It has no states.
std::unique_ptr<Executable> reordered(std::unique_ptr<Executable> inner, Order inputs,
                                      Order outputs);

}  // namespace npu::runtime
