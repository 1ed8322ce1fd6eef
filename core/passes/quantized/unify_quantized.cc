#include <algorithm>
#include <numeric>

#include "ir/check.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/quantized.h"
#include "passes/quantized/quantized.h"

namespace npu::passes {
namespace {

ir::LookUp table_of(ir::Operands operands, Evaluator evaluate) {
  ir::LookUp look_up{operands.out[0].type};
  std::iota(look_up.table.begin(), look_up.table.end(), 0);
  ir::Value& input = operands.in[0];
  input.shape = operands.out[0].shape = {std::ssize(look_up.table)};
  input.data = ir::make_constant(input.type, input.shape, look_up.table.data()).data;
  const ir::Constant results = evaluate(operands)[0];
  std::copy_n(results->data<uint8_t>(), look_up.table.size(), look_up.table.begin());
  return look_up;
}

ir::QuantizedBinary sum_of(const ir::Operands& operands) {
  const auto scaling = [](const ir::Value& value) {
    return ir::Scaling{value.scale(), value.zero_point()};
  };
  return {.a = scaling(operands.in[0]),
          .b = scaling(operands.in[1]),
          .result = scaling(operands.out[0]),
          .range = operands.attributes<ir::Binary>().activation.range_in(operands.out[0]),
          .rounding = ir::QuantizedBinary::Rounding::kFixedPoint};
}

}  // namespace

// No node changes its operands, so this needs no editor.
void unify_quantized(ir::Graph& graph, Evaluator evaluate) {
  for (ir::Node& node : graph.nodes) {
    for (ir::Graph& subgraph : node.subgraphs) unify_quantized(subgraph, evaluate);
    const auto* unary = std::any_cast<ir::Unary>(&node.attributes);
    const auto* binary = std::any_cast<ir::Binary>(&node.attributes);
    if (unary == nullptr && binary == nullptr) continue;
    const ir::Value& input = graph.values[node.inputs[0]];
    if (!input.is_quantized() || !ir::is_8_bit_integer(input.type)) continue;
    if (binary != nullptr && binary->function == ir::BinaryFunction::kAdd) {
      node.attributes = sum_of(ir::gather_operands(node, graph.values));
      node.op = &ir::kQuantizedBinary;
    } else if (unary != nullptr && unary->function != ir::UnaryFunction::kSqrt &&
               unary->function != ir::UnaryFunction::kRsqrt) {
      // A root refuses a negative input, which a table cannot do.
      node.attributes = table_of(ir::gather_operands(node, graph.values), evaluate);
      node.op = &ir::kLookUp;
    }
  }
}

}  // namespace npu::passes
