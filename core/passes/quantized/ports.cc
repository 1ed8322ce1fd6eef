#include <algorithm>
#include <cmath>
#include <unordered_map>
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

// Each labelled port has a plain twin, which the nodes use in its place.
using Twins = std::unordered_map<ValueId, ValueId>;

void label_port(Editor& editor, ValueId port, const Label& label, Twins& twins) {
  ir::Value& value = editor.change(port);
  if (!label.scaling || label.is_disputed || value.is_quantized() ||
      !std::isnormal(label.scaling->scale) || label.scaling->scale < 0) {
    return;
  }
  twins[port] = editor.add(value);
  value.quantization =
      ir::Quantization::per_tensor(label.scaling->scale, label.scaling->zero_point);
}

// A cast pays no heed to scales, and to the same type it is a view.
ir::Node relabelling(ValueId from, ValueId to, const ir::Node& neighbour) {
  return {.op = &ir::kCast, .inputs = {from}, .outputs = {to}, .source = neighbour.source};
}

}  // namespace

void label_ports(ir::Graph& graph) {
  const std::vector<Label> read_as = labels_from_readers(graph);
  const std::vector<Label> written_as = labels_from_writers(graph);
  const ValueIds outputs = graph.outputs;
  Editor editor(std::move(graph));
  Twins twins;
  for (const ValueId port : editor.inputs()) label_port(editor, port, read_as[port], twins);
  for (const ValueId port : outputs) label_port(editor, port, written_as[port], twins);
  const auto has_twin = [&](ValueId id) { return twins.contains(id); };
  graph = editor.rewrite([&](const ir::Node& node) {
    if (std::ranges::none_of(node.inputs, has_twin) && std::ranges::none_of(node.outputs, has_twin))
      return false;
    ir::Node plain = node;
    for (ValueId& id : plain.inputs) {
      if (!has_twin(id)) continue;
      if (!editor.has_contents(twins[id])) editor.append(relabelling(id, twins[id], node));
      id = twins[id];
    }
    for (ValueId& id : plain.outputs) id = has_twin(id) ? twins[id] : id;
    editor.append(std::move(plain));
    for (const ValueId id : node.outputs) {
      if (has_twin(id)) editor.append(relabelling(twins[id], id, node));
    }
    return true;
  });
}

}  // namespace npu::passes::quantized
