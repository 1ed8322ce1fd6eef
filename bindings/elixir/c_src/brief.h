// A graph so small that handing a run to another thread would take longer than the run.
#pragma once

#include <optional>

#include "tensor.h"

namespace nif {

// The most bytes of input with which the graph is that small, or 0.
size_t brief_input_bytes(const npu_graph* graph);

// Runs such a graph on the calling scheduler. Empty if these inputs make it too large or slow,
// in which case it can simply be run again.
std::optional<std::vector<Term>> run_briefly(ErlNifEnv* env, npu_graph* graph, size_t most_bytes,
                                             const std::vector<Tensor>& inputs, bool quantize,
                                             bool as_tensors);

}  // namespace nif
