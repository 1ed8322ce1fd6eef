#include "runtime/load/outline.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "backends/cpu/engine/folding_time.h"
#include "ir/graph_size.h"
#include "passes/passes.h"

namespace npu::runtime {
namespace {

void add_operators(const ir::Graph& graph, std::vector<Placement>& operators) {
  std::ranges::move(list_operators(graph), std::back_inserter(operators));
  for (const ir::Node& node : graph.nodes) {
    for (const ir::Graph& subgraph : node.subgraphs) add_operators(subgraph, operators);
  }
}

// No rule has run, so the file's word is all there is where the importer worked no shape out.
std::vector<Port> as_declared(std::vector<Port> ports, const ir::Model& model) {
  for (Port& port : ports) {
    if (!port.value.shape.has_rank() && port.id < std::ssize(model.declarations)) {
      port.value.shape = model.declarations[port.id].shape;
    }
    ir::check_value(port.value);
  }
  return ports;
}

}  // namespace

std::vector<Placement> list_operators(const ir::Graph& graph) {
  std::vector<Placement> operators;
  for (const auto& [index, op, name] : ir::source_operators(graph))
    operators.push_back({index, op, name});
  return operators;
}

Outline read_outline(const Context& context, const Source& source, const LoadOptions& options) {
  const MemoryBudget budget(options.memory_limit);
  const MemoryScope counted(budget);
  const cpu::FoldingTime folding;
  Outline outline;
  naming(source, [&] {
    require_support(&options.route_for(source.path) != &cix_route(),
                    "only libnoe can read a .cix, by loading it");
    ir::Model model = import_model(context, source, options);
    options.apply(model);
    recognize(context, model);
    passes::prune(model.graph);
    outline.constant_bytes = ir::measure(model.graph).constant_bytes;
    outline.description = {.inputs = as_declared(input_ports(model), model),
                           .outputs = as_declared(output_ports(model), model),
                           .signature = std::move(model.signature),
                           .signatures = std::move(model.signatures)};
    add_operators(model.graph, outline.description.placements);
  });
  return outline;
}

}  // namespace npu::runtime
