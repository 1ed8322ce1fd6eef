#include "backends/delegate/network.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <unordered_map>
#include <utility>

#include "ir/check.h"

namespace npu::delegate {
namespace {

std::vector<Operation> list_operations(ir::Graph& graph, const tflite::DelegateView& source) {
  std::vector<Operation> operations;
  const auto nodes = graph.nodes.begin();
  for (const tflite::view::Operator& op : source.operators) {
    operations.push_back({op, {nodes + op.first_node, nodes + op.end_node}});
  }
  const auto add_own = [&](ir::Node node) {
    tflite::view::Operator shown{.name = node.source.op, .is_complete = false};
    operations.push_back({std::move(shown), {std::move(node)}});
  };
  const size_t end = source.operators.empty() ? 0 : source.operators.back().end_node;
  std::for_each(nodes + end, graph.nodes.end(), add_own);
  // An output must outlast the inputs.
  for (ir::ValueId& output : graph.outputs) {
    if (std::ranges::count(graph.inputs, output) == 0) continue;
    const ir::ValueId copy = graph.add_value(graph.values[output]);
    add_own({&ir::kIdentity, {output}, {copy}, {}, {}, {"COPY"}});
    output = copy;
  }
  return operations;
}

void drop_unneeded(std::vector<Operation>& operations, ir::Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const ir::ValueId id : graph.outputs) is_read[id] = true;
  std::vector<bool> is_kept = is_read;
  for (const ir::ValueId id : graph.inputs) is_kept[id] = true;
  const auto mark = [](std::vector<bool>& marks, std::span<const ir::ValueId> ids) {
    for (const ir::ValueId id : ids) {
      if (id != ir::kAbsent) marks[id] = true;
    }
  };

  for (auto operation = operations.rbegin(); operation != operations.rend(); ++operation) {
    // One with no nodes, such as an assignment, did its work during the import.
    operation->is_needed =
        operation->nodes.empty() || std::ranges::any_of(operation->nodes, [&](const auto& node) {
          if (node.outputs.empty()) return node.op == &ir::kOpaque;
          return std::ranges::any_of(node.outputs, [&](ir::ValueId id) { return is_read[id]; });
        });
    if (!operation->is_needed) operation->nodes.clear();
    for (const ir::Node& node : operation->nodes) {
      mark(is_read, node.inputs);
      mark(is_kept, node.inputs);
      mark(is_kept, node.outputs);
      mark(is_kept, operation->shown.inputs);
      mark(is_kept, operation->shown.outputs);
    }
  }
  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (!is_kept[id]) graph.values[id] = {};
  }
}

// Checks the flow of data, the constants and the subgraphs, as for any other device.
void check_operations(std::vector<Operation>& operations, ir::Graph graph) {
  graph.nodes.clear();
  for (Operation& operation : operations) {
    std::ranges::move(operation.nodes, std::back_inserter(graph.nodes));
  }
  try {
    ir::check(graph);
  } catch (const Error& error) {
    // The CPU engine says so again, if it is left with such a node.
    if (error.kind() != ErrorKind::kUnsupported) throw;
  }
  auto checked = graph.nodes.begin();
  for (Operation& operation : operations) {
    for (ir::Node& node : operation.nodes) node = std::move(*checked++);
  }
}

// A delegate needs its weights and shapes at load, so what follows from constants is computed now.
bool compute_at_load(const ir::Node& node, std::vector<ir::Value>& values,
                     const CpuCompiler& compile_for_cpu) {
  if (node.op->sized_by_running || !node.subgraphs.empty()) return false;
  for (const ir::ValueId id : node.inputs) {
    if (id == ir::kAbsent) continue;
    if (node.op->reads_only_shapes ? !values[id].shape.is_fixed() : !values[id].data) return false;
  }
  const Excerpt alone = excerpt(values, {node}, node.outputs);
  const std::unique_ptr<Executable> program = compile_for_cpu(alone.graph);
  std::vector<ir::Shape> shapes;
  for (const ir::ValueId id : alone.inputs) shapes.push_back(values[id].shape);
  // The compiler declines to fold what would grow too large.
  const Schedule left = program->plan(shapes);
  if (!left.complete || !left.steps.empty()) return false;

  const std::unique_ptr<Execution> execution = program->instantiate();
  for (size_t input = 0; input < shapes.size(); ++input) {
    execution->set_input(input, shapes[input], nullptr);
  }
  RunControl control;
  execution->run(control);
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    const TensorView result = execution->output(output);
    ir::Value& value = values[node.outputs[output]];
    value.data = ir::make_constant(value.type, *result.shape, result.data).data;
  }
  return true;
}

void infer_operations(Network& network, std::span<const ir::Declaration> declarations,
                      const CpuCompiler& compile_for_cpu) {
  bool has_guessed = false;
  for (Operation& operation : network.operations) {
    std::vector<ir::Node> left;
    for (ir::Node& node : operation.nodes) {
      try {
        ir::infer(node, network.values);
        if (compute_at_load(node, network.values, compile_for_cpu)) continue;
      } catch (const Error& error) {
        // Where our rules do not reach, the file's word is all there is, and it may be wrong.
        const bool is_refused = error.kind() == ErrorKind::kUnsupported;
        if (!is_refused && !has_guessed) throw;
        has_guessed = true;
        for (const ir::ValueId id : node.outputs) {
          const ir::ValueId tensor = operation.shown.tensor_of(id);
          const bool is_declared = is_refused && tensor < std::ssize(declarations);
          network.values[id].shape =
              is_declared ? declarations[tensor].example : ir::Shape::unranked();
        }
      }
      left.push_back(std::move(node));
    }
    operation.nodes = std::move(left);
  }
}

void list_operands(Operation& operation, std::span<const ir::Value> values) {
  for (const ir::Node& node : operation.nodes) {
    for (const ir::ValueId id : node.inputs) {
      if (id == ir::kAbsent || values[id].data) continue;
      if (std::ranges::count(operation.writes, id) == 0) operation.reads.push_back(id);
    }
    operation.writes.insert(operation.writes.end(), node.outputs.begin(), node.outputs.end());
  }
}

}  // namespace

ir::ValueId Network::add_constant(ir::Value value) {
  values.push_back(std::move(value));
  writer.push_back(kOutside);
  readers.emplace_back();
  return static_cast<ir::ValueId>(values.size() - 1);
}

void Network::link() {
  writer.assign(values.size(), kOutside);
  readers.assign(values.size(), {});
  for (OperationId id = 0; id < std::ssize(operations); ++id) {
    for (const ir::ValueId value : operations[id].reads) readers[value].push_back(id);
    for (const ir::ValueId value : operations[id].writes) writer[value] = id;
  }
  for (const ir::ValueId value : outputs) readers[value].push_back(kOutside);
}

Network analyse(const ir::Model& model, OpenShapes open_shapes,
                const CpuCompiler& compile_for_cpu) {
  ir::Graph graph = model.graph;
  for (const ir::ValueId id : graph.inputs) {
    if (open_shapes == OpenShapes::kKeep || id >= std::ssize(model.declarations)) continue;
    ir::Shape& shape = graph.values[id].shape;
    const ir::Shape& suggested = model.declarations[id].example;
    for (int axis = 0; axis < shape.rank() && shape.rank() == suggested.rank(); ++axis) {
      // Converters write 1 for any dynamic size, which is a fair guess only for a batch.
      if (axis == 0 || suggested[axis] > 1) shape[axis] = ir::merge(shape[axis], suggested[axis]);
    }
  }
  std::vector<Operation> operations = list_operations(graph, *model.delegate_view);
  drop_unneeded(operations, graph);
  check_operations(operations, graph);

  Network network{std::move(graph.values), std::move(operations), std::move(graph.inputs),
                  std::move(graph.outputs), model.delegate_view->metadata};
  infer_operations(network, model.declarations, compile_for_cpu);
  for (Operation& operation : network.operations) list_operands(operation, network.values);
  network.link();
  return network;
}

Excerpt excerpt(std::span<const ir::Value> values, std::vector<ir::Node> nodes,
                std::span<const ir::ValueId> outputs) {
  Excerpt part;
  std::unordered_map<ir::ValueId, ir::ValueId> renumbered{{ir::kAbsent, ir::kAbsent}};
  for (ir::Node& node : nodes) {
    for (ir::ValueId& id : node.inputs) {
      if (!renumbered.contains(id)) {
        renumbered[id] = part.graph.add_value(values[id]);
        if (!values[id].data) {
          part.inputs.push_back(id);
          part.graph.inputs.push_back(renumbered[id]);
        }
      }
      id = renumbered[id];
    }
    for (ir::ValueId& id : node.outputs) {
      const ir::ValueId own = part.graph.add_value(values[id]);
      renumbered[id] = own;
      id = own;
    }
  }
  for (const ir::ValueId id : outputs) part.graph.outputs.push_back(renumbered.at(id));
  part.graph.nodes = std::move(nodes);
  return part;
}

}  // namespace npu::delegate
