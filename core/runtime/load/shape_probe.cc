#include "runtime/load/shape_probe.h"

#include <algorithm>

#include "ir/check.h"
#include "ir/ops/movement.h"

namespace npu::runtime {
namespace {

bool joins_along_probed_axis(const ir::Operands& operands) {
  const ir::Op* op = operands.node->op;
  if ((op != &ir::kConcatenate && op != &ir::kAppend) || operands.in.size() < 2) return false;
  const int64_t axis = operands.attributes<ir::Concatenate>().axis;
  return std::ranges::any_of(
      std::span(operands.in).first(op == &ir::kAppend ? 2 : operands.in.size()),
      [&](const ir::Value& part) {
        return part.shape.has_rank() &&
               part.shape[part.shape.checked_axis(axis)] == ShapeProbe::kSize;
      });
}

}  // namespace

ShapeProbe::ShapeProbe(const ir::Graph& graph, ir::ValueId input, int axis,
                       std::span<const ir::ValueId> wanted)
    : graph_(graph), changed_{{input, graph.values[input].shape}} {
  changed_[input][axis] = kSize;
  const auto last = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), [&](const auto& node) {
    return std::ranges::find_first_of(node.outputs, wanted) != node.outputs.end();
  });
  follow(graph, {graph.nodes.begin(), last.base()}, changed_);
}

const ir::Shape& ShapeProbe::shape_in(const ir::Graph& graph, const Shapes& changed,
                                      ir::ValueId id) {
  const auto found = changed.find(id);
  return found != changed.end() ? found->second : graph.values[id].shape;
}

void ShapeProbe::follow(const ir::Graph& graph, std::span<const ir::Node> nodes, Shapes& changed) {
  for (const ir::Node& node : nodes) {
    if (std::ranges::none_of(node.inputs, [&](ir::ValueId id) { return changed.contains(id); })) {
      continue;
    }
    ir::Operands operands = ir::gather_operands(node, graph.values);
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ir::ValueId id = node.inputs[index];
      if (id != ir::kAbsent) operands.in[index].shape = shape_in(graph, changed, id);
    }
    follow_into_subgraphs(operands);
    try {
      is_extended_ |= joins_along_probed_axis(operands);
      ir::apply_rules(operands);
    } catch (const Error&) {
      // The made-up size need not suit every node.
      continue;
    }
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      const ir::Shape& shape = operands.out[index].shape;
      if (shape != graph.values[node.outputs[index]].shape) changed[node.outputs[index]] = shape;
    }
  }
}

// A subgraph takes the last of its node's inputs.
void ShapeProbe::follow_into_subgraphs(const ir::Operands& operands) {
  for (const ir::Graph& subgraph : operands.node->subgraphs) {
    if (subgraph.inputs.size() > operands.in.size()) continue;
    const auto arguments = std::span(operands.in).last(subgraph.inputs.size());
    Shapes changed;
    for (size_t index = 0; index < arguments.size(); ++index) {
      changed[subgraph.inputs[index]] = arguments[index].shape;
    }
    follow(subgraph, subgraph.nodes, changed);
  }
}

}  // namespace npu::runtime
