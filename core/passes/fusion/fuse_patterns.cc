#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "ir/ops/normalize.h"
#include "ir/ops/reduce.h"
#include "passes/fusion/patterns.h"
#include "passes/fusion/terms.h"

namespace npu::passes {
namespace {

using ir::BinaryFunction;
using ir::UnaryFunction;

bool is_cubic(const Editor& editor, ValueId id, ValueId x, const Cubic& wanted) {
  const std::optional<Cubic> cubic = as_cubic(editor, id, x);
  if (!cubic) return false;
  const auto& [constant, linear, square, cube] = *cubic;
  // A model holds the linear coefficient or its inverse, and the cube's ratio to it.
  return constant == wanted[0] && square == 0 &&
         (is_about(linear, wanted[1]) || is_about(1 / linear, 1 / wanted[1])) &&
         is_about(cube / linear, wanted[3] / wanted[1]);
}

// The activation that coefficient * x * gate is.
std::optional<UnaryFunction> gated_function(const Editor& editor, double coefficient, ValueId x,
                                            ValueId gate) {
  if (editor.readers(gate) != 1) return std::nullopt;
  if (const ir::Node* logistic = written_by(editor, gate, UnaryFunction::kLogistic)) {
    if (logistic->inputs[0] == x && coefficient == 1) return UnaryFunction::kSilu;
  }
  if (const ir::Node* clamp = written_by(editor, gate, UnaryFunction::kClamp)) {
    const auto [least, top] = std::any_cast<const ir::Unary&>(clamp->attributes).bounds;
    if (least == 0 && top > 0 && is_about(coefficient, 1.0 / top) &&
        is_cubic(editor, clamp->inputs[0], x, {top / 2, top / 6.0})) {
      return UnaryFunction::kHardSwish;
    }
  }
  const auto offset = as_offset(editor, gate);
  if (!offset || offset->second != 1 || coefficient != 0.5) return std::nullopt;
  if (const ir::Node* erf = written_by(editor, offset->first, UnaryFunction::kErf)) {
    if (is_cubic(editor, erf->inputs[0], x, {0, 1 / std::numbers::sqrt2})) {
      return UnaryFunction::kGelu;
    }
  }
  if (const ir::Node* tanh = written_by(editor, offset->first, UnaryFunction::kTanh)) {
    const double slope = std::sqrt(2 / std::numbers::pi);
    if (is_cubic(editor, tanh->inputs[0], x, {0, slope, 0, slope * 0.044715})) {
      return UnaryFunction::kGeluTanh;
    }
  }
  return std::nullopt;
}

// What this value is the mean of along the last axis, which it keeps; or kAbsent.
ValueId averaged_row(const Editor& editor, ValueId id) {
  const ir::Node* mean = editor.writer(id);
  const auto* reduce = mean == nullptr ? nullptr : std::any_cast<ir::Reduce>(&mean->attributes);
  if (reduce == nullptr || reduce->function != ir::ReduceFunction::kMean ||
      !reduce->keep_dimensions) {
    return ir::kAbsent;
  }
  const auto axes = editor.value(mean->inputs[1]).integers();
  const int last = std::max(editor.shape(id).rank() - 1, -1);
  const bool is_last = axes && axes->size() == 1 && (axes->front() == -1 || axes->front() == last);
  return is_last ? mean->inputs[0] : ir::kAbsent;
}

// The x of x - mean(x), or kAbsent.
ValueId uncentred(const Editor& editor, ValueId id) {
  const ir::Node* difference = written_by(editor, id, BinaryFunction::kSubtract);
  const bool centres =
      difference != nullptr && averaged_row(editor, difference->inputs[1]) == difference->inputs[0];
  return centres ? difference->inputs[0] : ir::kAbsent;
}

ValueId squared(const Editor& editor, ValueId id) {
  if (const ir::Node* square = written_by(editor, id, UnaryFunction::kSquare)) {
    return square->inputs[0];
  }
  const ir::Node* product = written_by(editor, id, BinaryFunction::kMultiply);
  return product != nullptr && product->inputs[0] == product->inputs[1] ? product->inputs[0]
                                                                        : ir::kAbsent;
}

// Matches x / sqrt(mean(square) + epsilon), where the square is that of x.
bool normalize(const ir::Node& node, Editor& editor, ValueId x, const ir::Node* root) {
  const auto sum = root == nullptr ? std::nullopt : as_offset(editor, root->inputs[0]);
  if (!sum || !std::isfinite(sum->second) || sum->second < 0) return false;
  const ValueId base = squared(editor, averaged_row(editor, sum->first));
  const ValueId raw = uncentred(editor, x);
  // Some exporters subtract the mean twice over.
  if (base != x && (raw == ir::kAbsent || uncentred(editor, base) != raw)) return false;
  const bool centres = raw != ir::kAbsent;
  editor.emit({&ir::kLayerNormalize,
               {centres ? raw : x},
               node.outputs,
               ir::LayerNormalize{sum->second, centres},
               {},
               joined(node.source, root->source)});
  return true;
}

}  // namespace

bool fuse_gated_activation(const ir::Node& node, Editor& editor) {
  const std::optional<Product> product = as_product(editor, node);
  if (!product || product->factors.size() != 2 || !product->divisors.empty()) return false;
  for (const size_t side : {0, 1}) {
    const ValueId x = product->factors[side];
    const ValueId gate = product->factors[1 - side];
    if (const auto function = gated_function(editor, product->coefficient, x, gate)) {
      editor.emit({&ir::kUnary,
                   {x},
                   node.outputs,
                   ir::Unary{*function},
                   {},
                   joined(node.source, editor.writer(gate)->source)});
      return true;
    }
  }
  return false;
}

bool fuse_normalization(const ir::Node& node, Editor& editor) {
  const std::optional<Product> product = as_product(editor, node);
  if (!product || product->coefficient != 1) return false;
  const ValueIds& factors = product->factors;
  if (factors.size() == 1 && product->divisors.size() == 1) {
    return normalize(node, editor, factors[0],
                     written_by(editor, product->divisors[0], UnaryFunction::kSqrt));
  }
  if (factors.size() != 2 || !product->divisors.empty()) return false;
  return normalize(node, editor, factors[0],
                   written_by(editor, factors[1], UnaryFunction::kRsqrt)) ||
         normalize(node, editor, factors[1], written_by(editor, factors[0], UnaryFunction::kRsqrt));
}

void fuse_patterns(ir::Graph& graph, Evaluator evaluate) {
  for (ir::Node& node : graph.nodes) {
    for (ir::Graph& subgraph : node.subgraphs) fuse_patterns(subgraph, evaluate);
  }
  Editor editor(std::move(graph), evaluate);
  // Activations come first: they read their input twice, and may open with a scale of it.
  for (const auto pattern :
       {fuse_gated_activation, fuse_normalization, fuse_log_softmax, fuse_atan2, fuse_attention,
        absorb_rotation, fold_affine, slice_instead_of_gather}) {
    editor.apply([&](const ir::Node& node) { return pattern(node, editor); });
  }
  graph = editor.finish();
}

}  // namespace npu::passes
