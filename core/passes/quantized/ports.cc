#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/check.h"
#include "ir/ops/convert.h"
#include "ir/ops/linear.h"
#include "passes/quantized/rules.h"

namespace npu::passes::quantized {
namespace {

// The scale that nodes give a value, unless they disagree.
struct Label {
  std::optional<ir::Scaling> scaling;
  bool is_disputed = false;

  void merge(const Label& other) {
    is_disputed |= other.is_disputed || (scaling && other.scaling && scaling != other.scaling);
    if (!scaling) scaling = other.scaling;
  }
};

// The label that a node gives its first input, or else its output.
Label label_given(const ir::Graph& graph, const ir::Node& node, bool of_input) {
  if (node.op == (of_input ? &ir::kDequantizeLinear : &ir::kQuantizeLinear)) {
    const auto scales = constant_quantization(ir::gather_operands(node, graph.values));
    if (!scales || scales->is_per_axis()) return {.is_disputed = true};
    return {ir::Scaling{scales->scale(), scales->zero_point()}};
  }
  if (!is_product(node) || !ir::integer_product(node)) return {};
  const ir::Type result = graph.values[node.outputs[0]].type;
  if (of_input ? result == ir::Type::kS32 : !ir::is_8_bit_integer(result)) return {};
  return {of_input ? ir::integer_product(node)->input : ir::integer_product(node)->output};
}

std::vector<Label> labels_from_readers(const ir::Graph& graph) {
  std::vector<Label> labels(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->input(0) == ir::kAbsent) continue;
    labels[node->inputs[0]].merge(label_given(graph, *node, true));
    const ir::InputRange moved = ir::traits_of(*node).moved_inputs;
    for (size_t index = moved.first; index < moved.last; ++index) {
      for (const ValueId id : node->outputs) labels[node->inputs[index]].merge(labels[id]);
    }
  }
  return labels;
}

std::vector<Label> labels_from_writers(const ir::Graph& graph) {
  std::vector<Label> labels(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    Label label = label_given(graph, node, false);
    const ir::InputRange moved = ir::traits_of(node).moved_inputs;
    for (size_t index = moved.first; index < moved.last; ++index) {
      label.merge(labels[node.inputs[index]]);
      label.is_disputed |= !labels[node.inputs[index]].scaling;
    }
    for (const ValueId id : node.outputs) labels[id] = label;
  }
  return labels;
}

// Labels the port, and has all the nodes use a plain twin of it, which is returned.
std::optional<ValueId> split_port(ir::Graph& graph, ValueId port, const Label& label) {
  if (!label.scaling || label.is_disputed || graph.values[port].is_quantized() ||
      !std::isnormal(label.scaling->scale) || label.scaling->scale < 0) {
    return std::nullopt;
  }
  const ValueId plain = graph.add_value(graph.values[port]);
  graph.values[port].quantization =
      ir::Quantization::per_tensor(label.scaling->scale, label.scaling->zero_point);
  for (ir::Node& node : graph.nodes) {
    std::ranges::replace(node.inputs, port, plain);
    std::ranges::replace(node.outputs, port, plain);
  }
  return plain;
}

// A cast pays no heed to scales, and to the same type it is a view.
ir::Node relabelling(ValueId from, ValueId to, const ir::Node& neighbour) {
  return {.op = &ir::kCast, .inputs = {from}, .outputs = {to}, .source = neighbour.source};
}

}  // namespace

void label_ports(ir::Graph& graph) {
  const std::vector<Label> read_as = labels_from_readers(graph);
  const std::vector<Label> written_as = labels_from_writers(graph);
  for (const ValueId port : graph.inputs) {
    if (const std::optional<ValueId> plain = split_port(graph, port, read_as[port])) {
      graph.nodes.insert(graph.nodes.begin(), relabelling(port, *plain, graph.nodes.front()));
    }
  }
  for (const ValueId port : graph.outputs) {
    if (const std::optional<ValueId> plain = split_port(graph, port, written_as[port])) {
      graph.nodes.push_back(relabelling(*plain, port, graph.nodes.back()));
    }
  }
}

}  // namespace npu::passes::quantized
