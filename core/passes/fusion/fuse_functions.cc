// Functions that exporters spell out in steps that lose part of the function's range.

#include <algorithm>
#include <numbers>
#include <optional>

#include "ir/ops/normalize.h"
#include "passes/fusion/patterns.h"
#include "passes/fusion/terms.h"
#include "passes/passes.h"

namespace npu::passes {
namespace {

using ir::BinaryFunction;

// Unlike those of terms.h, these take f64 too.
const ir::Node* binary_writer(const Editor& editor, ValueId id, BinaryFunction function) {
  const ir::Node* node = editor.writer(id);
  const auto* binary = node == nullptr ? nullptr : std::any_cast<ir::Binary>(&node->attributes);
  const bool matches =
      binary != nullptr && binary->function == function && binary->activation == ir::kNoActivation;
  return matches ? node : nullptr;
}

bool is_number(const Editor& editor, ValueId id, double wanted) {
  const ir::Value& value = editor.value(id);
  if (!value.data || value.elements() != 1) return false;
  if (value.type == ir::Type::kF64) return is_about(*value.data->data<double>(), wanted);
  return value.type == ir::Type::kF32 && is_about(*value.data->data<float>(), wanted);
}

// The x of x > 0 if `is_positive`, and else of x < 0; or kAbsent.
ValueId compared_with_zero(const Editor& editor, ValueId id, bool is_positive) {
  for (const auto function : {BinaryFunction::kGreater, BinaryFunction::kLess}) {
    const ir::Node* test = binary_writer(editor, id, function);
    const size_t side = (function == BinaryFunction::kGreater) == is_positive ? 0 : 1;
    if (test != nullptr && is_number(editor, test->inputs[1 - side], 0)) return test->inputs[side];
  }
  return ir::kAbsent;
}

// Whether each element of the node's one result is an element of its first input.
bool picks_from_first_input(const ir::Node& node) {
  const ir::Traits traits = ir::traits_of(node);
  return traits.moved_inputs.last == 1 && traits.only_copies && node.outputs.size() == 1;
}

bool is_shifted(const Editor& editor, ValueId id, ValueId x, double shift) {
  if (const ir::Node* difference = binary_writer(editor, id, BinaryFunction::kSubtract)) {
    return difference->inputs[0] == x && is_number(editor, difference->inputs[1], -shift);
  }
  const ir::Node* sum = binary_writer(editor, id, BinaryFunction::kAdd);
  return sum != nullptr && ((sum->inputs[0] == x && is_number(editor, sum->inputs[1], shift)) ||
                            (sum->inputs[1] == x && is_number(editor, sum->inputs[0], shift)));
}

}  // namespace

bool fuse_log_softmax(const ir::Node& node, Editor& editor) {
  const auto* unary = std::any_cast<ir::Unary>(&node.attributes);
  if (unary == nullptr || unary->function != ir::UnaryFunction::kLog) return false;
  std::vector<const ir::Node*> moves;
  const ir::Node* writer = editor.writer(node.inputs[0]);
  for (; writer != nullptr && picks_from_first_input(*writer) && moves.size() < kLongestSearch;
       writer = editor.writer(writer->inputs[0])) {
    moves.push_back(writer);
  }
  if (writer == nullptr || writer->op != &ir::kSoftmax ||
      editor.value(writer->inputs[0]).type != ir::Type::kF32 ||
      std::any_cast<const ir::Softmax&>(writer->attributes).beta != 1) {
    return false;
  }
  ir::Node last{&ir::kLogSoftmax, writer->inputs, {}, {}, {}, joined(node.source, writer->source)};
  std::ranges::reverse(moves);
  for (const ir::Node* move : moves) {
    const ValueId result = editor.compute(*last.op, last.inputs, last.attributes, last.source);
    last = *move;
    last.inputs[0] = result;
  }
  last.outputs = node.outputs;
  editor.emit(std::move(last));
  return true;
}

// where(x < 0, where(y > 0, a + pi, a - pi), a), with a = atan(y / x).
bool fuse_atan2(const ir::Node& node, Editor& editor) {
  if (node.op != &ir::kSelect) return false;
  const ValueId angle = node.inputs[2];
  const ir::Node* atan = editor.writer(angle);
  const auto* unary = atan == nullptr ? nullptr : std::any_cast<ir::Unary>(&atan->attributes);
  if (unary == nullptr || unary->function != ir::UnaryFunction::kAtan) return false;
  const ir::Node* slope = binary_writer(editor, atan->inputs[0], BinaryFunction::kDivide);
  const ir::Node* turned = editor.writer(node.inputs[1]);
  if (slope == nullptr || turned == nullptr || turned->op != &ir::kSelect ||
      compared_with_zero(editor, node.inputs[0], false) != slope->inputs[1] ||
      compared_with_zero(editor, turned->inputs[0], true) != slope->inputs[0] ||
      !is_shifted(editor, turned->inputs[1], angle, std::numbers::pi) ||
      !is_shifted(editor, turned->inputs[2], angle, -std::numbers::pi) ||
      editor.shape(angle) != editor.shape(node.outputs[0])) {
    return false;
  }
  editor.emit({&ir::kBinary,
               slope->inputs,
               node.outputs,
               ir::Binary{BinaryFunction::kAtan2},
               {},
               joined(node.source, atan->source)});
  return true;
}

}  // namespace npu::passes
