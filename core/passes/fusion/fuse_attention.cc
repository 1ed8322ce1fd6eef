#include <cmath>
#include <utility>

#include "ir/ops/attention.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "passes/fusion/patterns.h"
#include "passes/fusion/terms.h"
#include "passes/layout/permutation.h"

namespace npu::passes {
namespace {

using ir::BinaryFunction;

// Looks through multiplications by scalars, and adds them to `scale`.
ValueId unscaled(const Editor& editor, ValueId id, double& scale) {
  const ir::Node* node = editor.sole_writer(id, ir::kBinary);
  const auto product = node == nullptr ? std::nullopt : as_product(editor, *node);
  if (!product || product->factors.size() != 1 || !product->divisors.empty()) return id;
  scale *= product->coefficient;
  return product->factors[0];
}

// A matrix operand, which the kernel reads through any transposes.
struct StridedOperand {
  ValueId id;
  Permutation axes;
};

StridedOperand strided_operand(const Editor& editor, ValueId id, bool swaps, double* scale) {
  StridedOperand operand{id, identity_permutation(editor.shape(id).rank())};
  if (swaps) std::swap(operand.axes.back(), operand.axes[operand.axes.size() - 2]);
  while (true) {
    if (scale != nullptr) operand.id = unscaled(editor, operand.id, *scale);
    const ir::Node* transpose = editor.writer(operand.id);
    if (transpose == nullptr || transpose->op != &ir::kTranspose) return operand;
    const auto axes = known_permutation(editor.value(transpose->inputs[1]));
    if (!axes) return operand;
    operand = {transpose->inputs[0], compose(*axes, operand.axes)};
  }
}

const ir::Node* float_product(const Editor& editor, const ir::Node* node) {
  if (node == nullptr || node->op != &ir::kMatMul || ir::integer_product(*node)) return nullptr;
  for (const ValueId id : {node->inputs[0], node->inputs[1]}) {
    const ir::Value& operand = editor.value(id);
    if (operand.type != ir::Type::kF32 || operand.shape.rank() < 2) return nullptr;
  }
  return node;
}

// The x of where(isnan(x), 0, x), with which PyTorch mends rows that are masked whole; or kAbsent.
ValueId cleared_of_nans(const Editor& editor, ValueId id) {
  const ir::Node* select = editor.sole_writer(id, ir::kSelect);
  if (select == nullptr || editor.scalar(select->inputs[1]) != 0) return ir::kAbsent;
  const ValueId x = select->inputs[2];
  const ir::Node* test = written_by(editor, select->inputs[0], BinaryFunction::kNotEqual);
  const bool matches = test != nullptr && test->inputs == ValueIds{x, x} &&
                       editor.readers(x) == 3 && editor.shape(x).rank() == editor.shape(id).rank();
  return matches ? x : ir::kAbsent;
}

// Has the node before write its result transposed.
bool absorb_transpose(const ir::Node& node, Editor& editor) {
  const ir::Node* writer = editor.sole_writer(node.inputs[0], ir::kAttention);
  const auto axes = known_permutation(editor.value(node.inputs[1]));
  if (writer == nullptr || !axes || axes->back() + 1 != std::ssize(*axes)) return false;
  ir::Node fused = *writer;
  auto& attention = std::any_cast<ir::Attention&>(fused.attributes);
  attention.output_axes = compose(attention.output_axes, *axes);
  fused.outputs = node.outputs;
  editor.emit(std::move(fused));
  return true;
}

}  // namespace

bool fuse_attention(const ir::Node& node, Editor& editor) {
  if (node.op == &ir::kTranspose) return absorb_transpose(node, editor);
  if (float_product(editor, &node) == nullptr) return false;
  const auto& mixing = std::any_cast<const ir::MatMul&>(node.attributes);
  const ValueId cleared = cleared_of_nans(editor, node.inputs[0]);
  const ir::Node* softmax = cleared != ir::kAbsent
                                ? editor.writer(cleared)
                                : editor.sole_writer(node.inputs[0], ir::kSoftmax);
  if (mixing.transpose_a || softmax == nullptr || softmax->op != &ir::kSoftmax ||
      std::any_cast<const ir::Softmax&>(softmax->attributes).beta != 1) {
    return false;
  }

  double scale = 1;
  const auto scores_at = [&](ValueId id) {
    scale = 1;
    return float_product(editor, editor.sole_writer(unscaled(editor, id, scale), ir::kMatMul));
  };
  ValueId mask = ir::kAbsent;
  const ir::Node* scores = scores_at(softmax->inputs[0]);
  const ir::Node* sum = editor.sole_writer(softmax->inputs[0], ir::kBinary);
  if (sum != nullptr && applies(editor, *sum, BinaryFunction::kAdd)) {
    for (size_t side = 0; side < 2 && scores == nullptr; ++side) {
      scores = scores_at(sum->inputs[side]);
      mask = sum->inputs[1 - side];
    }
  }
  if (scores == nullptr || !editor.shape(node.outputs[0]).has_rank()) return false;

  const auto& scoring = std::any_cast<const ir::MatMul&>(scores->attributes);
  const StridedOperand queries =
      strided_operand(editor, scores->inputs[0], scoring.transpose_a, &scale);
  const StridedOperand keys =
      strided_operand(editor, scores->inputs[1], !scoring.transpose_b, &scale);
  const StridedOperand values =
      strided_operand(editor, node.inputs[1], mixing.transpose_b, nullptr);
  if (!std::isnormal(static_cast<float>(scale))) return false;
  const ir::Attention attention{static_cast<float>(scale),
                                queries.axes,
                                keys.axes,
                                values.axes,
                                identity_permutation(editor.shape(node.outputs[0]).rank()),
                                cleared != ir::kAbsent};
  editor.emit({&ir::kAttention,
               {queries.id, keys.id, values.id, mask},
               node.outputs,
               attention,
               {},
               joined(joined(scores->source, softmax->source), node.source)});
  return true;
}

}  // namespace npu::passes
