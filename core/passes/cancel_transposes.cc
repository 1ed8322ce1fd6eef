#include <algorithm>
#include <utility>

#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"
#include "passes/layouts.h"

namespace npu::passes {
namespace {

// Importers undo channel-last by moving the last axis to second place.
bool restores_channels_first(const Permutation& axes, const ir::Node* writer) {
  const bool is_plain_data = writer == nullptr || writer->op == &ir::kReshape;
  return !is_plain_data && axes.size() >= 3 && axes[0] == 0 && axes[1] + 1 == std::ssize(axes) &&
         std::is_sorted(axes.begin() + 2, axes.end());
}

bool defer_transpose(const ir::Node& node, Rewriter& rewriter, Layouts& layouts) {
  const ValueId input = node.inputs[0];
  const std::optional<Permutation> axes = known_permutation(rewriter.value(node.inputs[1]));
  const ir::Quantization& quantization = rewriter.value(input).quantization;
  if (!axes || quantization != rewriter.value(node.outputs[0]).quantization ||
      rewriter.value(input).data) {
    return false;
  }
  Deferred deferred{input, *axes, restores_channels_first(*axes, rewriter.writer(input)),
                    node.source};
  if (const Deferred* earlier = layouts.find(input)) {
    if (earlier->axes.size() != axes->size()) return false;
    deferred = {earlier->stored, compose(earlier->axes, *axes), earlier->is_image, node.source};
  }
  layouts.defer(node.outputs[0], std::move(deferred));
  return true;
}

}  // namespace

const Deferred* Layouts::find(ValueId id) const {
  const auto found = deferred_.find(id);
  return found == deferred_.end() ? nullptr : &found->second;
}

void Layouts::defer(ValueId id, Deferred deferred) {
  rewriter_.hold(deferred.stored);
  if (is_identity(deferred.axes)) return rewriter_.forward(id, deferred.stored, deferred.source);
  if (rewriter_.is_output(id)) {
    const ValueId axes = rewriter_.integers(deferred.axes);
    rewriter_.emit({&ir::kTranspose, {deferred.stored, axes}, {id}, {}, {}, deferred.source});
    made_[{deferred.stored, deferred.axes}] = id;
  }
  deferred_[id] = std::move(deferred);
}

ValueId Layouts::stored_for(ValueId id, const Permutation& axes, const ir::Source& source) {
  const ir::Value like = rewriter_.value(id);
  const Deferred* deferred = find(id);
  const int rank =
      deferred != nullptr ? static_cast<int>(deferred->axes.size()) : like.shape.rank();
  ValueId stored = id;
  Permutation needed = inverse(axes);
  if (rank < std::ssize(axes)) {
    const ValueId leading = rewriter_.integers(identity_permutation(axes.size() - rank));
    stored = rewriter_.emit(ir::kExpandDimensions, {plain(id), leading}, {}, source);
  } else if (deferred != nullptr) {
    stored = deferred->stored;
    needed = compose(deferred->axes, needed);
  }
  if (is_identity(needed)) return stored;
  const auto [made, is_new] = made_.try_emplace({stored, needed});
  if (is_new) {
    made->second = rewriter_.emit(ir::kTranspose, {stored, rewriter_.integers(needed)}, {},
                                  deferred != nullptr ? deferred->source : source, like);
    rewriter_.hold(made->second);
  }
  return made->second;
}

ValueId Layouts::plain(ValueId id) {
  const Deferred* deferred = find(id);
  if (deferred == nullptr) return id;
  return stored_for(id, identity_permutation(deferred->axes.size()), deferred->source);
}

void cancel_transposes(ir::Graph& graph, Evaluator evaluate) {
  for (ir::Node& node : graph.nodes) {
    for (ir::Graph& subgraph : node.subgraphs) cancel_transposes(subgraph, evaluate);
  }
  Rewriter rewriter(graph, evaluate);
  Layouts layouts(rewriter);
  rewriter.run([&](const ir::Node& node) {
    if (node.op == &ir::kTranspose && defer_transpose(node, rewriter, layouts)) return true;
    if (node.op == &ir::kIdentity && layouts.find(node.inputs[0]) == nullptr &&
        rewriter.value(node.inputs[0]).quantization ==
            rewriter.value(node.outputs[0]).quantization) {
      rewriter.forward(node.outputs[0], node.inputs[0], node.source);
      return true;
    }
    const auto is_deferred = [&](ValueId id) { return layouts.find(id) != nullptr; };
    if (std::ranges::none_of(node.inputs, is_deferred)) return false;
    if (rewrite_on_stored(node, rewriter, layouts)) return true;
    ir::Node plain = node;
    for (ValueId& id : plain.inputs) id = layouts.plain(id);
    rewriter.emit(std::move(plain));
    return true;
  });
  prune(graph);
}

}  // namespace npu::passes
