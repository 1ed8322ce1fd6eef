#include <algorithm>
#include <utility>

#include "passes/passes.h"

namespace npu::passes {

void prune(ir::Graph& graph) {
  Editor editor(std::move(graph));
  const auto is_unread = [&](ValueId id) { return editor.readers(id) == 0; };
  editor.apply([&](ir::Node& node) {
    // An unknown operator without outputs is there for some effect, which must not go missing.
    const bool has_effect = node.op == &ir::kOpaque && node.outputs.empty();
    if (!has_effect && std::ranges::all_of(node.outputs, is_unread)) return true;
    for (ir::Graph& subgraph : node.subgraphs) prune(subgraph);
    return false;
  });
  editor.free_unread_constants();
  graph = editor.finish();
}

}  // namespace npu::passes
