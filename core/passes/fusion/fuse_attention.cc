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
ValueId unscaled(const Rewriter& rewriter, ValueId id, double& scale) {
  const ir::Node* node = rewriter.sole_writer(id, ir::kBinary);
  const auto product = node == nullptr ? std::nullopt : as_product(rewriter, *node);
  if (!product || product->factors.size() != 1 || !product->divisors.empty()) return id;
  scale *= product->coefficient;
  return product->factors[0];
}

// A matrix operand, which the kernel reads through any transposes.
struct StridedOperand {
  ValueId id;
  Permutation axes;
};

StridedOperand strided_operand(const Rewriter& rewriter, ValueId id, bool swaps, double* scale) {
  StridedOperand operand{id, identity_permutation(rewriter.shape(id).rank())};
  if (swaps) std::swap(operand.axes.back(), operand.axes[operand.axes.size() - 2]);
  while (true) {
    if (scale != nullptr) operand.id = unscaled(rewriter, operand.id, *scale);
    const ir::Node* transpose = rewriter.writer(operand.id);
    if (transpose == nullptr || transpose->op != &ir::kTranspose) return operand;
    const auto axes = known_permutation(rewriter.value(transpose->inputs[1]));
    if (!axes) return operand;
    operand = {transpose->inputs[0], compose(*axes, operand.axes)};
  }
}

const ir::Node* float_product(const Rewriter& rewriter, const ir::Node* node) {
  if (node == nullptr || node->op != &ir::kMatMul || ir::integer_product(*node)) return nullptr;
  for (const ValueId id : {node->inputs[0], node->inputs[1]}) {
    const ir::Value& operand = rewriter.value(id);
    if (operand.type != ir::Type::kF32 || operand.shape.rank() < 2) return nullptr;
  }
  return node;
}

// The x of where(isnan(x), 0, x), with which PyTorch mends rows that are masked whole; or kAbsent.
ValueId cleared_of_nans(const Rewriter& rewriter, ValueId id) {
  const ir::Node* select = rewriter.sole_writer(id, ir::kSelect);
  if (select == nullptr || rewriter.scalar(select->inputs[1]) != 0) return ir::kAbsent;
  const ValueId x = select->inputs[2];
  const ir::Node* test = written_by(rewriter, select->inputs[0], BinaryFunction::kNotEqual);
  const bool matches = test != nullptr && test->inputs == ValueIds{x, x} &&
                       rewriter.readers(x) == 3 &&
                       rewriter.shape(x).rank() == rewriter.shape(id).rank();
  return matches ? x : ir::kAbsent;
}

// Has the node before write its result transposed.
bool absorb_transpose(const ir::Node& node, Rewriter& rewriter) {
  const ir::Node* writer = rewriter.sole_writer(node.inputs[0], ir::kAttention);
  const auto axes = known_permutation(rewriter.value(node.inputs[1]));
  if (writer == nullptr || !axes || axes->back() + 1 != std::ssize(*axes)) return false;
  ir::Node fused = *writer;
  auto& attention = std::any_cast<ir::Attention&>(fused.attributes);
  attention.output_axes = compose(attention.output_axes, *axes);
  fused.outputs = node.outputs;
  rewriter.emit(std::move(fused));
  return true;
}

}  // namespace

bool fuse_attention(const ir::Node& node, Rewriter& rewriter) {
  if (node.op == &ir::kTranspose) return absorb_transpose(node, rewriter);
  if (float_product(rewriter, &node) == nullptr) return false;
  const auto& mixing = std::any_cast<const ir::MatMul&>(node.attributes);
  const ValueId cleared = cleared_of_nans(rewriter, node.inputs[0]);
  const ir::Node* softmax = cleared != ir::kAbsent
                                ? rewriter.writer(cleared)
                                : rewriter.sole_writer(node.inputs[0], ir::kSoftmax);
  if (mixing.transpose_a || softmax == nullptr || softmax->op != &ir::kSoftmax ||
      std::any_cast<const ir::Softmax&>(softmax->attributes).beta != 1) {
    return false;
  }

  double scale = 1;
  const auto scores_at = [&](ValueId id) {
    scale = 1;
    return float_product(rewriter,
                         rewriter.sole_writer(unscaled(rewriter, id, scale), ir::kMatMul));
  };
  ValueId mask = ir::kAbsent;
  const ir::Node* scores = scores_at(softmax->inputs[0]);
  const ir::Node* sum = rewriter.sole_writer(softmax->inputs[0], ir::kBinary);
  if (sum != nullptr && applies(rewriter, *sum, BinaryFunction::kAdd)) {
    for (size_t side = 0; side < 2 && scores == nullptr; ++side) {
      scores = scores_at(sum->inputs[side]);
      mask = sum->inputs[1 - side];
    }
  }
  if (scores == nullptr || !rewriter.shape(node.outputs[0]).has_rank()) return false;

  const auto& scoring = std::any_cast<const ir::MatMul&>(scores->attributes);
  const StridedOperand queries =
      strided_operand(rewriter, scores->inputs[0], scoring.transpose_a, &scale);
  const StridedOperand keys =
      strided_operand(rewriter, scores->inputs[1], !scoring.transpose_b, &scale);
  const StridedOperand values =
      strided_operand(rewriter, node.inputs[1], mixing.transpose_b, nullptr);
  if (!std::isnormal(static_cast<float>(scale))) return false;
  const ir::Attention attention{static_cast<float>(scale),
                                queries.axes,
                                keys.axes,
                                values.axes,
                                identity_permutation(rewriter.shape(node.outputs[0]).rank()),
                                cleared != ir::kAbsent};
  rewriter.emit({&ir::kAttention,
                 {queries.id, keys.id, values.id, mask},
                 node.outputs,
                 attention,
                 {},
                 joined(joined(scores->source, softmax->source), node.source)});
  return true;
}

}  // namespace npu::passes
