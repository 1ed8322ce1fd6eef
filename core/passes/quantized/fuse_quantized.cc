#include <algorithm>
#include <utility>

#include "ir/ops/linear.h"
#include "passes/quantized/quantized.h"
#include "passes/quantized/rules.h"

namespace npu::passes {
namespace {

bool has_onnx_quantization(const ir::Node& node) {
  return node.op == &ir::kQuantizeLinear || node.op == &ir::kDequantizeLinear ||
         (ir::is_product(node) && ir::integer_product(node));
}

void apply_rule(ir::Graph& graph, ValueIds (*rule)(Editor&, const ir::Node&)) {
  Editor editor(std::move(graph));
  graph = editor.rewrite(
      [&](const ir::Node& node) { return editor.forward_outputs(node, rule(editor, node)); });
  prune(graph);
}

void fuse_quantized_nodes(ir::Graph& graph, Evaluator evaluate) {
  using namespace quantized;
  for (ir::Node& node : graph.nodes) {
    for (ir::Graph& subgraph : node.subgraphs) fuse_quantized_nodes(subgraph, evaluate);
  }
  if (std::ranges::none_of(graph.nodes, has_onnx_quantization)) return;

  apply_rule(graph, [](Editor& editor, const ir::Node& node) {
    return node.op == &ir::kIdentity ? node.inputs : dequantize_later(editor, node);
  });
  absorb_quantizing(graph, evaluate);
  apply_rule(graph, [](Editor& editor, const ir::Node& node) {
    if (const auto reals = add_integer_product(editor, node, std::nullopt)) return ValueIds{*reals};
    const ValueIds dynamic = fuse_dynamic_product(editor, node);
    return dynamic.empty() ? fuse_product_bias(editor, node) : dynamic;
  });
  apply_rule(graph, fuse_dynamic_input);
}

}  // namespace

void fuse_quantized(ir::Graph& graph, Evaluator evaluate) {
  if (std::ranges::any_of(graph.nodes, has_onnx_quantization)) quantized::label_ports(graph);
  fuse_quantized_nodes(graph, evaluate);
}

}  // namespace npu::passes
