#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/ops/attention.h"
#include "ir/ops/movement.h"
#include "ir/ops/slice.h"
#include "passes/fusion/terms.h"

namespace npu::passes {
namespace {

// Whether the value is one half of each row of x, whatever its other sizes are.
bool is_half_of_rows(const Editor& editor, ValueId id, ValueId x, int64_t half) {
  const ir::Node* slice = editor.writer(id, ir::kSlice);
  if (slice == nullptr || slice->inputs[0] != x) return false;
  ir::Operands operands = editor.operands(*slice);
  ir::Shape& shape = operands.in[0].shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == ir::kDynamic) shape[axis] = limits::kElements;
  }
  const ir::Selection selected = ir::selection(operands);
  if (std::ssize(selected.cells) != shape.rank()) return false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_last = axis + 1 == shape.rank();
    const ir::Cells& cells = selected.cells[axis];
    const int64_t count = is_last ? shape[axis] / 2 : shape[axis];
    if (cells.step != 1 || cells.count != count || cells.first != (is_last ? half * count : 0))
      return false;
  }
  return selected.shape.rank() == shape.rank();
}

// Whether the value is (-second half, first half) of each row of x.
bool is_quarter_turn(const Editor& editor, ValueId id, ValueId x) {
  const ir::Node* joining = editor.sole_writer(id, ir::kConcatenate);
  const ir::Shape shape = editor.shape(x);
  if (joining == nullptr || joining->inputs.size() != 2 || shape.rank() < 2 || shape[-1] < 2 ||
      shape[-1] % 2 != 0)
    return false;
  const int64_t axis = std::any_cast<const ir::Concatenate&>(joining->attributes).axis;
  const ir::Node* negation = written_by(editor, joining->inputs[0], ir::UnaryFunction::kNegate);
  return (axis == -1 || axis + 1 == shape.rank()) && negation != nullptr &&
         is_half_of_rows(editor, negation->inputs[0], x, 1) &&
         is_half_of_rows(editor, joining->inputs[1], x, 0);
}

// x * cosines + turned(x) * sines, in the order that Transformers writes it.
bool fuse_rotation(const ir::Node& node, Editor& editor) {
  if (!applies(editor, node, ir::BinaryFunction::kAdd)) return false;
  const ir::Node* straight = written_by(editor, node.inputs[0], ir::BinaryFunction::kMultiply);
  const ir::Node* turned = written_by(editor, node.inputs[1], ir::BinaryFunction::kMultiply);
  if (straight == nullptr || turned == nullptr ||
      !is_quarter_turn(editor, turned->inputs[0], straight->inputs[0]) ||
      editor.shape(straight->inputs[1]).rank() < 1 || editor.shape(turned->inputs[1]).rank() < 1) {
    return false;
  }
  editor.emit({&ir::kRotate,
               {straight->inputs[0], straight->inputs[1], turned->inputs[1]},
               node.outputs,
               ir::Rotate{.has_full_tables = true},
               {},
               joined(node.source, turned->source)});
  return true;
}

}  // namespace

void fuse_rotations(ir::Graph& graph) {
  Editor editor(std::move(graph));
  graph = editor.rewrite([&](ir::Node& node) {
    for (ir::Graph& subgraph : node.subgraphs) fuse_rotations(subgraph);
    return fuse_rotation(node, editor);
  });
}

void mark_caches(ir::Graph& graph) {
  const std::unordered_set<ValueId> inputs(graph.inputs.begin(), graph.inputs.end());
  const std::unordered_set<ValueId> outputs(graph.outputs.begin(), graph.outputs.end());
  for (ir::Node& node : graph.nodes) {
    for (ir::Graph& subgraph : node.subgraphs) mark_caches(subgraph);
    if (node.op != &ir::kConcatenate || node.inputs.size() != 2 ||
        !inputs.contains(node.inputs[0]) || !outputs.contains(node.outputs[0])) {
      continue;
    }
    const ir::Value& past = graph.values[node.inputs[0]];
    const auto is_like_past = [&](ValueId id) {
      return graph.values[id].quantization == past.quantization;
    };
    const int64_t axis = std::any_cast<const ir::Concatenate&>(node.attributes).axis;
    if (graph.values[node.outputs[0]].shape.has_rank() &&
        past.shape[past.shape.checked_axis(axis)] == ir::kDynamic && is_like_past(node.inputs[1]) &&
        is_like_past(node.outputs[0])) {
      node.op = &ir::kAppend;
    }
  }
}

}  // namespace npu::passes
