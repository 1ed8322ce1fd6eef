// PyTorch exports group normalization as an instance normalization of [batch, groups, rest],
// between two reshapes, which would pin the tensors around it to the channel-first layout.

#include <algorithm>
#include <span>
#include <utility>

#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/shapes.h"
#include "passes/layout/permutation.h"
#include "passes/passes.h"

namespace npu::passes {
namespace {

// The node whose result this is, with the last two of three axes exchanged.
const ir::Node* before_exchange(const Editor& editor, ValueId id, const ir::Op& op) {
  const ir::Node* transpose = editor.sole_writer(id, ir::kTranspose);
  const bool exchanges =
      transpose != nullptr &&
      known_permutation(editor.value(transpose->inputs[1])) == Permutation{0, 2, 1};
  return exchanges ? editor.sole_writer(transpose->inputs[0], op) : nullptr;
}

bool is_absent_or_all(const Editor& editor, ValueId id, float number) {
  if (id == ir::kAbsent) return true;
  const ir::Value& value = editor.value(id);
  return value.data && std::ranges::count(std::span(value.data->data<float>(), value.elements()),
                                          number) == value.elements();
}

bool reshape_keeps_batch(const Editor& editor, const ir::Node& node) {
  const ir::Shape from = editor.shape(node.inputs[0]);
  const ir::Shape to = editor.shape(node.outputs[0]);
  if (from.rank() < 1 || to.rank() < 1) return false;
  if (from[0] != ir::kDynamic && from[0] == to[0]) return true;
  const auto* reshape = std::any_cast<ir::Reshape>(&node.attributes);
  const auto sizes = editor.value(node.inputs[1]).integers();
  if (reshape != nullptr && reshape->zero_copies && sizes && sizes->front() == 0) return true;
  const int64_t sample = from.elements(1, from.rank());
  return sample > 0 && sample == to.elements(1, to.rank());
}

// For a reshape of something that has the batch and the number of elements of x.
bool restores_shape_of(const Editor& editor, const ir::Node& node, ValueId x) {
  const ir::Node* sizes = editor.writer(node.inputs[1]);
  if (sizes != nullptr && sizes->op == &ir::kShapeOf && sizes->inputs[0] == x) return true;
  const ir::Shape shape = editor.shape(x);
  const int most_dynamic = shape[0] == ir::kDynamic && reshape_keeps_batch(editor, node) ? 2 : 1;
  return editor.shape(node.outputs[0]) == shape &&
         std::ranges::count(shape, ir::kDynamic) <= most_dynamic;
}

bool fuse_reshaped_groups(const ir::Node& node, Editor& editor) {
  if (node.op != &ir::kReshape) return false;
  const ir::Node* norm = before_exchange(editor, node.inputs[0], ir::kGroupNormalize);
  const ir::Node* split =
      norm != nullptr ? before_exchange(editor, norm->inputs[0], ir::kReshape) : nullptr;
  if (split == nullptr) return false;
  const ValueId x = split->inputs[0];
  const ir::Shape shape = editor.shape(x);
  const ir::Shape grouped = editor.shape(split->outputs[0]);
  auto attributes = std::any_cast<ir::GroupNormalize>(norm->attributes);
  if (shape.rank() < 3 || grouped.rank() != 3 || shape[1] <= 0 || grouped[1] <= 0 ||
      shape[1] % grouped[1] != 0 || attributes.groups != 0 ||
      !is_absent_or_all(editor, norm->input(1), 1) ||
      !is_absent_or_all(editor, norm->input(2), 0) || !reshape_keeps_batch(editor, *split) ||
      !restores_shape_of(editor, node, x)) {
    return false;
  }

  attributes.groups = grouped[1];
  Permutation channels_last = identity_permutation(shape.rank());
  std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
  const ir::Source source = norm->source;
  ValueId y = editor.compute(ir::kTranspose, {x, editor.integers(channels_last)}, {}, source);
  y = editor.compute(ir::kGroupNormalize, {y}, attributes, source);
  editor.emit({&ir::kTranspose,
               {y, editor.integers(inverse(channels_last))},
               node.outputs,
               {},
               {},
               source});
  return true;
}

}  // namespace

void fuse_groups(ir::Graph& graph, Evaluator evaluate) {
  for (ir::Node& node : graph.nodes) {
    for (ir::Graph& subgraph : node.subgraphs) fuse_groups(subgraph, evaluate);
  }
  Editor editor(std::move(graph), evaluate);
  graph = editor.rewrite([&](const ir::Node& node) { return fuse_reshaped_groups(node, editor); });
}

}  // namespace npu::passes
