#include "ir/check.h"

#include <algorithm>
#include <map>
#include <utility>

namespace npu::ir {
namespace {

void check_counts(const Node& node) {
  const Op& op = *node.op;
  const bool needs_all = op.max_inputs == kAnyCount && &op != &kOpaque;
  require_inputs(node, std::max<size_t>(op.min_inputs, needs_all ? node.inputs.size() : 0),
                 op.max_inputs);
  require(op.outputs == kAnyCount || std::ssize(node.outputs) == op.outputs, "it gives ",
          counted(op.outputs, "output"), ", not ", node.outputs.size());
}

void store_outputs(const Operands& operands, std::span<Value> values) {
  for (size_t index = 0; index < operands.out.size(); ++index) {
    values[operands.node->outputs[index]] = operands.out[index];
  }
}

// Counts of refused nodes, by source operator and reason.
using Refusals = std::map<std::pair<std::string, std::string>, size_t>;

void check_dataflow(const Graph& graph) {
  std::vector<bool> written(graph.values.size());
  for (size_t id = 0; id < written.size(); ++id) written[id] = graph.values[id].data != nullptr;
  const auto write = [&](ValueId id) {
    require(!written[id], "tensor ", quote(graph.values[id].name),
            " gets its contents from two places");
    written[id] = true;
  };
  for (const ValueId id : graph.inputs) write(id);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kAbsent && !written[id] && node.op != &kOpaque) {
        fail(ErrorKind::kInvalidModel, describe(node, graph.values), " reads tensor ",
             quote(graph.values[id].name), ", which nothing has written");
      }
    }
    for (const ValueId id : node.outputs) write(id);
  }
  for (const ValueId id : graph.outputs) {
    require(written[id], "nothing writes the output ", quote(graph.values[id].name));
  }
}

void check_graph(Graph& graph, Refusals& refusals) {
  check_dataflow(graph);
  for (const ValueId id : graph.inputs) check_value(graph.values[id]);
  for (const Value& value : graph.values) {
    if (value.data) check_value(value);
  }
  for (Node& node : graph.nodes) {
    for (Graph& subgraph : node.subgraphs) check_graph(subgraph, refusals);
    try {
      store_outputs(apply_rules(node, graph.values), graph.values);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnsupported) {
        // A node with no reason of its own only reads what a refused one would have given.
        if (!error.detail().empty()) ++refusals[{node.source.op, error.detail()}];
      } else if (refusals.empty()) {  // Else it may only lack what a refused node would have given.
        fail(error.kind(), describe(node, graph.values), ": ", error.detail());
      }
      for (const ValueId id : node.outputs) graph.values[id].shape = Shape::unranked();
    }
  }
}

std::string describe_writer(const Source& source, const std::string& name) {
  return cat("operator ", source.index, " (", source.op, name.empty() ? "" : " ",
             name.empty() ? "" : quote(name), ")");
}

}  // namespace

std::string describe(const Node& node, std::span<const Value> values) {
  return describe_writer(node.source, node.outputs.empty() ? "" : values[node.outputs[0]].name);
}

std::string describe(const Operands& operands) {
  return describe_writer(operands.node->source, operands.out.empty() ? "" : operands.out[0].name);
}

void require_inputs(const Node& node, size_t least, size_t most) {
  const size_t inputs = node.inputs.size();
  require(inputs >= least, "it needs ", counted(least, "input"), ", got ", inputs);
  require(inputs <= most, "it takes at most ", counted(most, "input"), ", got ", inputs);
  for (size_t index = 0; index < least; ++index) {
    require(node.inputs[index] != kAbsent, "input ", index, " is missing");
  }
}

Operands gather_operands(const Node& node, std::span<const Value> values) {
  Operands operands{&node, {}, {}};
  for (const ValueId id : node.inputs) operands.in.push_back(id == kAbsent ? Value{} : values[id]);
  if (node.op->max_inputs != kAnyCount) operands.in.resize(node.op->max_inputs);
  for (const ValueId id : node.outputs) operands.out.push_back(values[id]);
  return operands;
}

Operands apply_rules(const Node& node, std::span<const Value> values) {
  Operands operands = gather_operands(node, values);
  apply_rules(operands);
  return operands;
}

void apply_rules(Operands& operands) {
  const Node& node = *operands.node;
  check_counts(node);
  for (Value& output : operands.out) output.shape = Shape::unranked();
  node.op->type_rule(operands);
  const auto is_ranked = [](const Value& in) { return !in.is_present() || in.shape.has_rank(); };
  if (std::all_of(operands.in.begin(), operands.in.end(), is_ranked)) node.op->shape_rule(operands);
  for (const Value& output : operands.out) {
    if (output.shape.is_fixed() || !output.quantization.is_per_axis()) check_value(output);
  }
}

Operands infer(const Node& node, std::span<Value> values) {
  try {
    Operands operands = apply_rules(node, values);
    store_outputs(operands, values);
    return operands;
  } catch (const Error& error) {
    fail(error.kind(), describe(node, values), ": ", error.detail());
  }
}

void check(Graph& graph) {
  Refusals refusals;
  check_graph(graph, refusals);
  if (refusals.empty()) return;
  std::vector<std::string> lines;
  for (const auto& [cause, count] : refusals) {
    const auto& [op, reason] = cause;
    lines.push_back(cat(op, count > 1 ? cat(" x", count) : "", " (", reason, ")"));
  }
  fail(ErrorKind::kUnsupported, "the CPU engine cannot run ", join(lines, "; "));
}

}  // namespace npu::ir
