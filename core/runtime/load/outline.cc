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

// An operator of the file may have become several nodes, of which the last gives its result.
std::vector<Placement> list_operators(const ir::Graph& graph) {
  std::vector<Placement> operators;
  for (const ir::Node& node : graph.nodes) {
    if (operators.empty() || operators.back().index != node.source.index) {
      operators.push_back({node.source.index, node.source.op});
    }
    if (!node.outputs.empty() && node.outputs[0] != ir::kAbsent) {
      operators.back().name = graph.values[node.outputs[0]].name;
    }
  }
  return operators;
}

Outline read_outline(const Context& context, const Source& source, const LoadOptions& options) {
  const MemoryBudget budget(options.memory_limit);
  const MemoryScope counted(budget);
  const cpu::FoldingTime folding;
  Outline outline;
  naming(source, [&] {
    require_support(options.device_for(source.path) != Device::kNoe,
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
