#pragma once

#include <cstdint>
#include <vector>

#include "runtime/load/compile.h"

namespace npu::runtime {

// What a file declares, which can be told even of a model that no device here can run.
struct Outline {
  // Its placements have no device and no reason. Those of loops and branches come last.
  Description description;
  int64_t constant_bytes = 0;
};

// The file's operators in order, placed on no device yet.
std::vector<Placement> list_operators(const ir::Graph& graph);

Outline read_outline(const Context& context, const Source& source, const LoadOptions& options);

}  // namespace npu::runtime
