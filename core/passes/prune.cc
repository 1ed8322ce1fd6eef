#include <algorithm>
#include <utility>

#include "passes/passes.h"

namespace npu::passes {

void prune(ir::Graph& graph) {
  std::vector<bool> is_needed(graph.values.size());
  for (const ir::ValueId id : graph.outputs) is_needed[id] = true;

  std::vector<ir::Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    // An unknown operator without outputs is there for some effect, which must not go missing.
    const bool has_effect = node->op == &ir::kOpaque && node->outputs.empty();
    if (!has_effect && std::none_of(node->outputs.begin(), node->outputs.end(),
                                    [&](ir::ValueId id) { return is_needed[id]; })) {
      continue;
    }
    for (const ir::ValueId id : node->inputs) {
      if (id != ir::kAbsent) is_needed[id] = true;
    }
    for (ir::Graph& subgraph : node->subgraphs) prune(subgraph);
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  graph.nodes = std::move(kept);

  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (!is_needed[id]) graph.values[id].data = nullptr;
  }
}

}  // namespace npu::passes
