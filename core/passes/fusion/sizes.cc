#include "passes/fusion/sizes.h"

#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/pool.h"

namespace npu::passes {

Sizes::Sizes(const ir::Graph& graph) {
  for (const ir::Value& value : graph.values) {
    std::vector<Size>& sizes = sizes_.emplace_back();
    for (int axis = 0; axis < value.shape.rank(); ++axis) {
      sizes.push_back(value.shape[axis] == ir::kDynamic ? --last_dynamic_ : value.shape[axis]);
    }
  }
  for (const ir::Node& node : graph.nodes) follow(node, graph);
}

bool Sizes::are_same(ir::ValueId a, ir::ValueId b) const {
  return !sizes_[a].empty() && sizes_[a] == sizes_[b];
}

void Sizes::follow(const ir::Node& node, const ir::Graph& graph) {
  if (node.input(0) == ir::kAbsent || node.outputs.size() != 1) return;
  const std::vector<Size>& input = sizes_[node.inputs[0]];
  std::vector<Size>& output = sizes_[node.outputs[0]];
  if (input.size() != output.size()) return;
  const auto slide = [&](const ir::Window& window, int64_t rows, int64_t columns) {
    if (input.size() != 4 || rows == ir::kDynamic || columns == ir::kDynamic) return;
    if (output[0] < 0) output[0] = input[0];
    if (output[1] < 0) output[1] = slid(input[1], window.rows, rows);
    if (output[2] < 0) output[2] = slid(input[2], window.columns, columns);
  };

  if (node.op == &ir::kUnary) {
    output = input;
  } else if (node.op == &ir::kBinary) {
    const std::vector<Size>& other = sizes_[node.inputs[1]];
    if (!graph.values[node.inputs[1]].shape.has_rank() || other.size() > input.size()) return;
    const size_t missing = input.size() - other.size();
    for (size_t axis = 0; axis < input.size(); ++axis) {
      const Size size = axis < missing ? 1 : other[axis - missing];
      if (size == 1 || size == input[axis]) output[axis] = input[axis];
      if (input[axis] == 1) output[axis] = size;
    }
  } else if (node.op == &ir::kConvolution || node.op == &ir::kDepthwiseConvolution) {
    const ir::Shape& weights = graph.values[node.inputs[1]].shape;
    if (weights.rank() != 4) return;
    slide(std::any_cast<const ir::Linear&>(node.attributes).window, weights[1], weights[2]);
  } else if (const auto* pool = std::any_cast<ir::Pool>(&node.attributes);
             pool != nullptr && pool->axes.size() == 2) {
    ir::Window window{pool->axes[0].slide, pool->axes[1].slide};
    window.rows.pad_after += pool->axes[0].overhang;
    window.columns.pad_after += pool->axes[1].overhang;
    slide(window, pool->axes[0].size, pool->axes[1].size);
  }
}

// The output has (input + added) / stride + 1 cells.
Sizes::Size Sizes::slid(Size input, const ir::Slide& slide, int64_t kernel) {
  const int64_t span = (kernel - 1) * slide.dilation + 1;
  const int64_t added = slide.same_padding ? -1 : slide.pad_before + slide.pad_after - span;
  if (added == -1 && slide.stride == 1) return input;
  return slid_.try_emplace({input, added, slide.stride}, --last_dynamic_).first->second;
}

}  // namespace npu::passes
