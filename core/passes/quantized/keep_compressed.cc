#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "passes/quantized/stored_matrix.h"

namespace npu::passes {
namespace {

// Weights are known by their address, which is the same in every subgraph.
using Tables = std::set<const std::byte*>;

// What the whole model does with its weights.
struct Uses {
  Tables gathered;
  Tables with_quantized_input;
  // It extends one of its inputs, as a decoder does its cache, and so will mostly see one row.
  bool has_cache = false;

  void add(const ir::Graph& graph) {
    std::set<ValueId> inputs(graph.inputs.begin(), graph.inputs.end());
    for (const ir::Node& node : graph.nodes) {
      for (const ir::Graph& subgraph : node.subgraphs) add(subgraph);
      const auto table = [&](size_t input) { return graph.values[node.inputs[input]].data.data(); };
      if (node.op == &ir::kGather) gathered.insert(table(0));
      if (node.op == &ir::kCompressedProduct &&
          std::any_cast<const ir::Compressed&>(node.attributes).quantizes_input) {
        with_quantized_input.insert(table(1));
      }
      if (!inputs.contains(node.input(0))) continue;
      if (node.op == &ir::kCast) inputs.insert(node.outputs[0]);
      has_cache |= node.op == &ir::kAppend || node.op == &ir::kConcatenate;
    }
  }
};

class Compressor {
 public:
  Compressor(Editor& editor, const Uses& uses) : editor_(editor), uses_(uses) {}

  bool product(const ir::Node& node) {
    const auto* matmul = std::any_cast<ir::MatMul>(&node.attributes);
    const auto* layer = node.op == &ir::kFullyConnected
                            ? &std::any_cast<const ir::Linear&>(node.attributes)
                            : nullptr;
    if ((matmul == nullptr || matmul->transpose_a) && layer == nullptr) return false;
    const ir::Value& input = editor_.value(node.inputs[0]);
    if (ir::integer_product(node) || input.type != ir::Type::kF32 || input.shape.rank() < 2)
      return false;
    const auto stored = find_stored_matrix(editor_, node.inputs[1],
                                           matmul != nullptr && !matmul->transpose_b ? 0 : 1);
    if (!stored || !pays(*stored, input.shape)) return false;
    if (layer != nullptr &&
        (input.shape[-1] != stored->depth || (!layer->keep_dimensions && input.shape.rank() != 2)))
      return false;

    ValueId result = emit(ir::kCompressedProduct, node.inputs[0], *stored, node.source);
    if (node.input(2) != ir::kAbsent)
      result =
          editor_.emit(ir::kBinary, {result, node.inputs[2]}, ir::Binary{ir::BinaryFunction::kAdd});
    if (layer != nullptr && layer->activation != ir::kNoActivation) {
      result = editor_.emit(ir::kUnary, {result},
                            ir::Unary{ir::UnaryFunction::kClamp, layer->activation});
    }
    return replace(node, result);
  }

  bool gather(ir::Node& node) {
    if (node.op == &ir::kCompressedGather) {
      std::any_cast<ir::Compressed&>(node.attributes).quantizes_input =
          shares_panels(node.inputs[1]);
    }
    const auto* gather =
        node.op == &ir::kGather ? &std::any_cast<const ir::Gather&>(node.attributes) : nullptr;
    if (gather == nullptr || gather->axis != 0 || gather->batch_axes != 0 ||
        !gather->wraps_negative)
      return false;
    const auto stored = find_stored_matrix(editor_, node.inputs[0], 1);
    if (!stored || stored->is_transposed || editor_.value(stored->elements).type == ir::Type::kF32)
      return false;
    return replace(node, emit(ir::kCompressedGather, node.inputs[1], *stored, node.source));
  }

 private:
  // With many rows, widening the weights in each run would cost more than reading them saves.
  bool pays(const StoredMatrix& stored, const ir::Shape& input) const {
    constexpr int64_t kFewRows = 8;
    const ir::Value& elements = editor_.value(stored.elements);
    if (elements.type == ir::Type::kF32)
      return !stored.is_transposed && uses_.gathered.contains(elements.data.data()) &&
             uses_.has_cache;
    const int64_t rows = input.elements(0, input.rank() - 1);
    const bool has_few_rows =
        rows != ir::kDynamic ? rows <= kFewRows : uses_.has_cache || input.rank() == 2;
    return has_few_rows || stored.block < stored.depth || ir::bit_width(elements.type) < 8;
  }

  bool shares_panels(ValueId table) const {
    const ir::Constant& data = editor_.value(table).data;
    return data && uses_.with_quantized_input.contains(data.data());
  }

  ValueId emit(const ir::Op& op, ValueId x, const StoredMatrix& stored, const ir::Source& source) {
    const ir::Compressed compressed{
        editor_.value(stored.elements).type, stored.depth, stored.block,
        &op == &ir::kCompressedGather && shares_panels(stored.elements)};
    const std::tuple key(stored.elements, stored.scales, stored.zero_points, stored.is_transposed);
    const auto [known, is_new] = operands_.try_emplace(key);
    if (is_new) {
      known->second = compressed_operands(editor_, stored, source);
      for (const ValueId id : known->second) {
        if (id != ir::kAbsent) editor_.hold(id);
      }
    }
    const ValueIds& weights = known->second;
    return editor_.emit(op, {x, weights[0], weights[1], weights[2]}, compressed);
  }

  // The last node that was emitted writes the old node's output.
  bool replace(const ir::Node& node, ValueId result) {
    ir::Node last = *editor_.writer(result);
    last.outputs = node.outputs;
    editor_.replace_writer(result, std::move(last));
    return true;
  }

  Editor& editor_;
  const Uses& uses_;
  // Layers that share weights go on sharing them.
  std::map<std::tuple<ValueId, ValueId, ValueId, bool>, ValueIds> operands_;
};

void compress(ir::Graph& graph, Evaluator evaluate, const Uses& uses) {
  Editor editor(std::move(graph), evaluate);
  Compressor compressor(editor, uses);
  graph = editor.rewrite([&](ir::Node& node) {
    for (ir::Graph& subgraph : node.subgraphs) compress(subgraph, evaluate, uses);
    return compressor.product(node) || compressor.gather(node);
  });
}

}  // namespace

void keep_weights_compressed(ir::Graph& graph, Evaluator evaluate) {
  Uses uses;
  uses.add(graph);
  compress(graph, evaluate, uses);
}

}  // namespace npu::passes
