#include <algorithm>

#include "ir/ops/linear.h"
#include "passes/quantized/quantized.h"
#include "passes/quantized/rules.h"

namespace npu::passes {
namespace {

bool has_onnx_quantization(const ir::Node& node) {
  return node.op == &ir::kQuantizeLinear || node.op == &ir::kDequantizeLinear ||
         (ir::is_product(node) && ir::integer_product(node));
}

void fuse_quantized_nodes(ir::Graph& graph, Evaluator evaluate) {
  using namespace quantized;
  for (ir::Node& node : graph.nodes) {
    for (ir::Graph& subgraph : node.subgraphs) fuse_quantized_nodes(subgraph, evaluate);
  }
  if (std::ranges::none_of(graph.nodes, has_onnx_quantization)) return;

  Sweep sinking(graph);
  sinking.run([&](const ir::Node& node) {
    return node.op == &ir::kIdentity ? node.inputs : dequantize_later(sinking, node);
  });
  absorb_quantizing(graph, evaluate);
  Sweep products(graph);
  products.run([&](const ir::Node& node) {
    if (const auto reals = add_integer_product(products, node, std::nullopt)) return Ids{*reals};
    const Ids dynamic = fuse_dynamic_product(products, node);
    return dynamic.empty() ? fuse_product_bias(products, node) : dynamic;
  });
}

}  // namespace

void fuse_quantized(ir::Graph& graph, Evaluator evaluate) {
  if (std::ranges::any_of(graph.nodes, has_onnx_quantization)) quantized::label_ports(graph);
  fuse_quantized_nodes(graph, evaluate);
}

}  // namespace npu::passes
