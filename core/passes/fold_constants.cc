#include <algorithm>
#include <utility>

#include "ir/check.h"
#include "ir/graph_size.h"
#include "passes/passes.h"

namespace npu::passes {
namespace {

// Folding may widen weights, but a few bytes in a file must not become a huge constant.
constexpr int64_t kMostGrowth = 8;
constexpr int64_t kAlwaysFoldedBytes = 1 << 20;
// Nor may many nodes, each within those bounds. Past this, only what is tiny or does not grow
// folds.
constexpr int64_t kGrowthOfAnyModel = 64 << 20;
constexpr int64_t kTinyGrowth = 256;

int64_t growth_of(const ir::Operands& operands) {
  int64_t bytes = 0;
  for (const ir::Value& output : operands.out) bytes += output.byte_size();
  int64_t largest_input = 0;
  for (const ir::Value& input : operands.in) {
    if (input.data) largest_input = std::max(largest_input, input.byte_size());
  }
  return std::max<int64_t>(bytes - largest_input - kTinyGrowth, 0);
}

bool is_foldable(const ir::Operands& operands) {
  const ir::Op& op = *operands.node->op;
  if (!op.can_fold() || !operands.node->subgraphs.empty()) return false;
  int64_t allowed_bytes = kAlwaysFoldedBytes;
  for (const ir::Value& input : operands.in) {
    if (!input.is_present()) continue;
    if (op.reads_only_shapes ? !input.shape.is_fixed() : !input.data) return false;
    if (input.data) allowed_bytes += kMostGrowth * input.byte_size();
  }
  for (const ir::Value& output : operands.out) {
    if (!output.shape.is_fixed()) return false;
    allowed_bytes -= output.byte_size();
  }
  return allowed_bytes >= 0;
}

void fold_graph(ir::Graph& graph, Evaluator evaluate, bool always_runs, int64_t& growth_left) {
  Editor editor(std::move(graph));
  graph = editor.rewrite([&](ir::Node& node) {
    for (ir::Graph& subgraph : node.subgraphs) fold_graph(subgraph, evaluate, false, growth_left);
    ir::Operands operands = editor.infer(node);
    if (!is_foldable(operands) || growth_of(operands) > growth_left) return false;
    growth_left -= growth_of(operands);
    try {
      const std::vector<ir::Constant> results = evaluate(operands);
      for (size_t output = 0; output < results.size(); ++output) {
        operands.out[output].data = results[output];
        editor.change(node.outputs[output]) = std::move(operands.out[output]);
      }
      return true;
    } catch (const Error& error) {
      if (!always_runs && error.kind() == ErrorKind::kInvalidInput) return false;
      // What a run would call bad input is here the model's own constant.
      fail(error.kind() == ErrorKind::kInvalidInput ? ErrorKind::kInvalidModel : error.kind(),
           ir::describe(operands), ": ", error.detail());
    }
  });
}

}  // namespace

void fold_constants(ir::Graph& graph, Evaluator evaluate) {
  int64_t growth_left = kGrowthOfAnyModel + kMostGrowth * ir::measure(graph).constant_bytes;
  fold_graph(graph, evaluate, true, growth_left);
}

}  // namespace npu::passes
