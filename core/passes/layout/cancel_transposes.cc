#include <algorithm>
#include <utility>

#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"
#include "passes/layout/layouts.h"

namespace npu::passes {
namespace {

// Importers undo channel-last by moving the last axis to second place.
bool restores_channels_first(const Permutation& axes, const ir::Node* writer) {
  const bool is_plain_data = writer == nullptr || writer->op == &ir::kReshape;
  return !is_plain_data && axes.size() >= 3 && axes[0] == 0 && axes[1] + 1 == std::ssize(axes) &&
         std::is_sorted(axes.begin() + 2, axes.end());
}

bool defer_transpose(const ir::Node& node, Editor& editor, Layouts& layouts) {
  const ValueId input = node.inputs[0];
  const std::optional<Permutation> axes = known_permutation(editor.value(node.inputs[1]));
  const ir::Quantization& quantization = editor.value(input).quantization;
  if (!axes || quantization != editor.value(node.outputs[0]).quantization ||
      editor.value(input).data) {
    return false;
  }
  Deferred deferred{input, *axes, restores_channels_first(*axes, editor.writer(input)),
                    node.source};
  if (const Deferred* earlier = layouts.find(input)) {
    if (earlier->axes.size() != axes->size()) return false;
    deferred = {earlier->stored, compose(earlier->axes, *axes), earlier->is_image, node.source};
  }
  layouts.defer(node.outputs[0], std::move(deferred));
  return true;
}

}  // namespace

void cancel_transposes(ir::Graph& graph, Evaluator evaluate) {
  for (ir::Node& node : graph.nodes) {
    for (ir::Graph& subgraph : node.subgraphs) cancel_transposes(subgraph, evaluate);
  }
  Editor editor(std::move(graph), evaluate);
  Layouts layouts(editor);
  graph = editor.rewrite([&](const ir::Node& node) {
    if (node.op == &ir::kTranspose && defer_transpose(node, editor, layouts)) return true;
    if (node.op == &ir::kIdentity && layouts.find(node.inputs[0]) == nullptr &&
        editor.value(node.inputs[0]).quantization == editor.value(node.outputs[0]).quantization) {
      editor.forward(node.outputs[0], node.inputs[0], node.source);
      return true;
    }
    const auto is_deferred = [&](ValueId id) { return layouts.find(id) != nullptr; };
    if (std::ranges::none_of(node.inputs, is_deferred)) return false;
    if (rewrite_on_stored(node, editor, layouts)) return true;
    ir::Node plain = node;
    for (ValueId& id : plain.inputs) id = layouts.plain(id);
    editor.emit(std::move(plain));
    return true;
  });
  prune(graph);
}

}  // namespace npu::passes
