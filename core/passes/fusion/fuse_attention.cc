#include <cmath>
#include <utility>

#include "ir/ops/attention.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/shapes.h"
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

// Keys or values whose heads were each repeated, for so many heads of queries.
struct Repeated {
  ValueId heads;
  int64_t groups;
};

// Matches [b, h, n, d] to [b, h, 1, n, d] to [b, h, groups, n, d] to [b, h * groups, n, d].
std::optional<Repeated> repeated_heads(const Editor& editor, const StridedOperand& operand) {
  const ir::Node* reshape = editor.writer(operand.id, ir::kReshape);
  const ir::Node* copies =
      reshape != nullptr ? editor.writer(reshape->inputs[0], ir::kBroadcast) : nullptr;
  const ir::Node* expand =
      copies != nullptr ? editor.writer(copies->inputs[0], ir::kExpandDimensions) : nullptr;
  if (expand == nullptr || operand.axes.size() != 4 || operand.axes[1] != 1) return std::nullopt;
  const ir::Shape before = editor.shape(expand->inputs[0]);
  const ir::Shape copied = editor.shape(copies->outputs[0]);
  const ir::Shape after = editor.shape(operand.id);
  const auto counts = editor.value(copies->inputs[1]).integers();
  const auto sizes = editor.value(reshape->inputs[1]).integers();
  if (editor.value(expand->inputs[1]).integers() != std::vector<int64_t>{2} || !counts || !sizes ||
      before.rank() != 4 || copied.rank() != 5 || before[1] < 1 || before[3] < 1 || copied[2] < 1) {
    return std::nullopt;
  }
  // No other axis is broadcast, and the reshape keeps the first and the last, and so the length.
  const bool keeps_others =
      copied == ir::Shape{before[0], before[1], copied[2], before[2], before[3]};
  const bool keeps_batch =
      after[0] == before[0] && (before[0] != ir::kDynamic || sizes->front() == 0);
  const bool matches =
      keeps_others && keeps_batch && after[1] == before[1] * copied[2] && after[3] == before[3];
  return matches ? std::optional(Repeated{expand->inputs[0], copied[2]}) : std::nullopt;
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

// Steps back over two reshapes that join the heads of [batch, sequence, heads, size], and split
// them again.
ValueId before_round_trip(const Editor& editor, ValueId id) {
  ValueId earlier = id;
  for (int step = 0; step < 2; ++step) {
    const ir::Node* reshape = editor.sole_writer(earlier, ir::kReshape);
    if (reshape == nullptr ||
        !editor.operands(*reshape).attributes_or_default<ir::Reshape>().zero_copies)
      return id;
    const auto sizes = editor.value(reshape->inputs[1]).integers();
    if (!sizes || sizes->size() < 3 || (*sizes)[0] != 0 || (*sizes)[1] != 0) return id;
    earlier = reshape->inputs[0];
  }
  const ir::Shape shape = editor.shape(id);
  return shape.rank() == 4 && shape.slice(2, 4).is_fixed() && editor.shape(earlier) == shape
             ? earlier
             : id;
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

bool absorb_rotation(const ir::Node& node, Editor& editor) {
  if (node.op != &ir::kAttention) return false;
  const ir::Node* rotation =
      editor.sole_writer(before_round_trip(editor, node.inputs[0]), ir::kRotate);
  ir::Node fused = node;
  auto& attention = std::any_cast<ir::Attention&>(fused.attributes);
  if (rotation == nullptr || attention.query_axes.back() + 1 != std::ssize(attention.query_axes))
    return false;
  attention.rotate = std::any_cast<const ir::Rotate&>(rotation->attributes);
  fused.inputs = {rotation->inputs[0], node.inputs[1],      node.inputs[2],     node.input(3),
                  node.input(4),       rotation->inputs[1], rotation->inputs[2]};
  fused.source = joined(node.source, rotation->source);
  editor.emit(std::move(fused));
  return true;
}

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
  StridedOperand keys = strided_operand(editor, scores->inputs[1], !scoring.transpose_b, &scale);
  StridedOperand values = strided_operand(editor, node.inputs[1], mixing.transpose_b, nullptr);
  if (!std::isnormal(static_cast<float>(scale))) return false;
  int64_t groups = 1;
  const std::optional<Repeated> shared_keys = repeated_heads(editor, keys);
  const std::optional<Repeated> shared_values = repeated_heads(editor, values);
  if (shared_keys && shared_values && shared_keys->groups == shared_values->groups) {
    groups = shared_keys->groups;
    keys.id = shared_keys->heads;
    values.id = shared_values->heads;
  }
  const ir::Attention attention{static_cast<float>(scale),
                                queries.axes,
                                keys.axes,
                                values.axes,
                                identity_permutation(editor.shape(node.outputs[0]).rank()),
                                cleared != ir::kAbsent,
                                groups};
  editor.emit({&ir::kAttention,
               {queries.id, keys.id, values.id, mask},
               node.outputs,
               attention,
               {},
               joined(joined(scores->source, softmax->source), node.source)});
  return true;
}

}  // namespace npu::passes
