// A graph so small that handing a run to another thread would take longer than the run.
#pragma once

#include <optional>

#include "tensor.h"

namespace nif {

bool is_brief(const npu_graph* graph);

// Runs such a graph on the calling scheduler. Empty if these inputs make it too slow for that,
// in which case it can simply be run again.
std::optional<std::vector<Term>> run_briefly(ErlNifEnv* env, npu_graph* graph,
                                             const std::vector<Tensor>& inputs, bool quantize,
                                             bool as_tensors);

}  // namespace nif
