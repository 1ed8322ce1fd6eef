#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/quantized.h"
#include "passes/quantized/quantized.h"

namespace npu::passes {
namespace {

bool has_bytes(const ir::Value& value) {
  return ir::is_8_bit_integer(value.type) && !value.quantization.is_per_axis();
}

ir::LookUp identity_table(ir::Type type) {
  ir::LookUp look_up{type};
  std::iota(look_up.table.begin(), look_up.table.end(), 0);
  return look_up;
}

// Returns the inputs that vary, or none unless they are all 8 bits wide and the others are scalars.
ValueIds varying_inputs(const Editor& editor, const ir::Node& node) {
  ValueIds varying;
  for (const ValueId id : node.inputs) {
    if (id == ir::kAbsent) continue;
    const ir::Value& input = editor.value(id);
    if (input.data ? input.elements() != 1 : !has_bytes(input)) return {};
    if (!input.data) varying.push_back(id);
  }
  // A table keeps its input's shape, so no scalar may add axes to it.
  const auto adds_axes = [&](ValueId id) {
    return id != ir::kAbsent && editor.value(id).data &&
           editor.shape(id).rank() > std::max(editor.shape(varying[0]).rank(), 0);
  };
  return varying.empty() || std::ranges::any_of(node.inputs, adds_axes) ? ValueIds{} : varying;
}

// Returns the tensor that each of the values is, or is looked up from. A table that others read too
// stays in the graph, so reaching past it would only keep its input alive for longer.
std::optional<ValueId> common_source(const Editor& editor, const ValueIds& values) {
  const auto looked_up_from = [&](ValueId id) {
    const ir::Node* table = editor.writer(id, ir::kLookUp);
    return table != nullptr ? table->inputs[0] : id;
  };
  const ValueId first = values[0];
  if (std::ranges::count(values, first) == std::ssize(values)) {
    return editor.readers(first) == std::ssize(values) ? looked_up_from(first) : first;
  }
  for (const ValueId source : {first, looked_up_from(first)}) {
    const auto follows = [&](ValueId id) { return id == source || looked_up_from(id) == source; };
    if (std::ranges::all_of(values, follows)) return source;
  }
  return std::nullopt;
}

// Runs the node on each of the 256 bytes that `source` may hold.
std::optional<ir::LookUp> tabulate(const Editor& editor, const ir::Node& node, ValueId source,
                                   Evaluator evaluate) {
  ir::Operands operands = editor.operands(node);
  ir::LookUp look_up{operands.out[0].type};
  const ir::Shape all_bytes{std::ssize(look_up.table)};
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    ir::Value& input = operands.in[index];
    input.shape = {};
    if (!input.is_present() || input.data) continue;
    const ValueId id = node.inputs[index];
    const ir::LookUp earlier = id == source
                                   ? identity_table(input.type)
                                   : std::any_cast<ir::LookUp>(editor.writer(id)->attributes);
    input.shape = all_bytes;
    input.data = ir::make_constant(input.type, all_bytes, earlier.table.data()).data;
  }
  operands.out[0].shape = all_bytes;
  try {
    const ir::Constant results = evaluate(operands)[0];
    std::copy_n(results->data<uint8_t>(), look_up.table.size(), look_up.table.begin());
  } catch (const Error& error) {
    // A root refuses a negative input, and a quotient a zero, which a table cannot do.
    if (error.kind() != ErrorKind::kInvalidInput) throw;
    return std::nullopt;
  }
  return look_up;
}

// Replaces an elementwise function of one 8-bit tensor, and the tables that lead to it, by a table.
bool make_table(Editor& editor, const ir::Node& node, Evaluator evaluate) {
  if (!ir::traits_of(node).elementwise || node.outputs.size() != 1 ||
      !has_bytes(editor.value(node.outputs[0]))) {
    return false;
  }
  const ValueIds varying = varying_inputs(editor, node);
  const std::optional<ValueId> source =
      varying.empty() ? std::nullopt : common_source(editor, varying);
  if (!source) return false;
  ir::Source origin = node.source;
  bool absorbs_tables = false;
  for (const ValueId id : varying) {
    if (id == *source) continue;
    origin = ir::joined(std::move(origin), editor.writer(id)->source);
    absorbs_tables = true;
  }
  // Alone, arithmetic on plain integers is quicker than a table.
  const bool rescales = node.op == &ir::kQuantizedBinary ||
                        (editor.value(*source).is_quantized() && node.op != &ir::kCast);
  if (!absorbs_tables && (!rescales || node.op == &ir::kLookUp)) return false;
  const std::optional<ir::LookUp> table = tabulate(editor, node, *source, evaluate);
  if (!table) return false;
  editor.append({&ir::kLookUp, {*source}, node.outputs, *table, {}, std::move(origin)});
  return true;
}

void unify_sum(const Editor& editor, ir::Node& node) {
  const auto* binary = std::any_cast<ir::Binary>(&node.attributes);
  if (binary == nullptr || binary->function != ir::BinaryFunction::kAdd) return;
  const ir::Value& a = editor.value(node.inputs[0]);
  const ir::Value& result = editor.value(node.outputs[0]);
  if (!a.is_quantized() || !ir::is_8_bit_integer(a.type)) return;
  const auto scaling = [](const ir::Value& value) {
    return ir::Scaling{value.scale(), value.zero_point()};
  };
  node.attributes = ir::QuantizedBinary{.a = scaling(a),
                                        .b = scaling(editor.value(node.inputs[1])),
                                        .result = scaling(result),
                                        .range = binary->activation.range_in(result),
                                        .rounding = ir::QuantizedBinary::Rounding::kFixedPoint};
  node.op = &ir::kQuantizedBinary;
}

}  // namespace

void unify_quantized(ir::Graph& graph, Evaluator evaluate) {
  Editor editor(std::move(graph));
  editor.apply([&](ir::Node& node) {
    for (ir::Graph& subgraph : node.subgraphs) unify_quantized(subgraph, evaluate);
    unify_sum(editor, node);
    return make_table(editor, node, evaluate);
  });
  // A table that had two readers, as the input of SiLU has, may now have one.
  graph = editor.rewrite([&](const ir::Node& node) {
    return node.op == &ir::kLookUp && make_table(editor, node, evaluate);
  });
}

}  // namespace npu::passes
