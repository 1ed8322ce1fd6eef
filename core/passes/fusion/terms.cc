#include "passes/fusion/terms.h"

#include <cmath>

#include "ir/real.h"

namespace npu::passes {
namespace {

using ir::BinaryFunction;
using ir::UnaryFunction;

// No pattern is deeper, and it bounds the work for each node.
constexpr int kDeepestTerm = 5;

// One that adds no axes to the other operand's.
std::optional<float> scalar_operand(const Editor& editor, const ir::Node& node, size_t side) {
  const int rank = editor.shape(node.inputs[side]).rank();
  if (rank > 0 && rank > editor.shape(node.inputs[1 - side]).rank()) return std::nullopt;
  return editor.scalar(node.inputs[side]);
}

bool multiplies(const Editor& editor, const ir::Node& node) {
  return applies(editor, node, BinaryFunction::kMultiply) ||
         applies(editor, node, BinaryFunction::kDivide);
}

void collect_factors(const Editor& editor, const ir::Node& node, bool is_inverted, int depth,
                     Product& product) {
  for (const size_t side : {0, 1}) {
    const ValueId id = node.inputs[side];
    const bool divides =
        is_inverted != (side == 1 && applies(editor, node, BinaryFunction::kDivide));
    const ir::Node* inner = editor.sole_writer(id, ir::kBinary);
    if (const auto number = scalar_operand(editor, node, side)) {
      product.coefficient *= divides ? 1.0 / *number : *number;
    } else if (inner != nullptr && depth < kDeepestTerm && multiplies(editor, *inner)) {
      collect_factors(editor, *inner, divides, depth + 1, product);
    } else {
      (divides ? product.divisors : product.factors).push_back(id);
    }
  }
}

std::optional<Cubic> product_of(const std::optional<Cubic>& a, const std::optional<Cubic>& b) {
  if (!a || !b) return std::nullopt;
  Cubic product{};
  for (size_t i = 0; i < a->size(); ++i) {
    for (size_t j = 0; j < b->size(); ++j) {
      const double term = (*a)[i] * (*b)[j];
      if (term == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += term;
    }
  }
  return product;
}

std::optional<Cubic> expand_cubic(const Editor& editor, ValueId id, ValueId x, int depth) {
  if (id == x) return Cubic{0, 1};
  const ir::Node* node = editor.writer(id);
  if (node == nullptr || depth > kDeepestTerm) return std::nullopt;
  if (written_by(editor, id, UnaryFunction::kSquare) != nullptr) {
    const auto root = expand_cubic(editor, node->inputs[0], x, depth + 1);
    return product_of(root, root);
  }
  if (node->op != &ir::kBinary) return std::nullopt;
  const auto operand = [&](size_t side) -> std::optional<Cubic> {
    if (const auto number = scalar_operand(editor, *node, side)) return Cubic{*number};
    return expand_cubic(editor, node->inputs[side], x, depth + 1);
  };
  std::optional<Cubic> a = operand(0);
  const std::optional<Cubic> b = a ? operand(1) : std::nullopt;
  if (!b) return std::nullopt;
  const auto number = scalar_operand(editor, *node, 1);
  if (applies(editor, *node, BinaryFunction::kMultiply)) return product_of(a, b);
  if (applies(editor, *node, BinaryFunction::kDivide) && number) {
    return product_of(a, Cubic{1.0 / *number});
  }
  if (applies(editor, *node, BinaryFunction::kPower) && number == 3) {
    return product_of(a, product_of(a, a));
  }
  if (!applies(editor, *node, BinaryFunction::kAdd)) return std::nullopt;
  for (size_t power = 0; power < a->size(); ++power) (*a)[power] += (*b)[power];
  return a;
}

}  // namespace

const ir::Node* written_by(const Editor& editor, ValueId id, UnaryFunction function) {
  const ir::Node* node = editor.writer(id);
  const auto* unary = node == nullptr ? nullptr : std::any_cast<ir::Unary>(&node->attributes);
  const bool matches = unary != nullptr && unary->function == function &&
                       editor.value(node->inputs[0]).type == ir::Type::kF32;
  return matches ? node : nullptr;
}

const ir::Node* written_by(const Editor& editor, ValueId id, BinaryFunction function) {
  const ir::Node* node = editor.writer(id);
  return node != nullptr && applies(editor, *node, function) ? node : nullptr;
}

bool applies(const Editor& editor, const ir::Node& node, BinaryFunction function) {
  const auto* binary = std::any_cast<ir::Binary>(&node.attributes);
  return binary != nullptr && binary->function == function &&
         binary->activation == ir::kNoActivation &&
         editor.value(node.inputs[0]).type == ir::Type::kF32;
}

std::optional<Product> as_product(const Editor& editor, const ir::Node& node) {
  if (!multiplies(editor, node)) return std::nullopt;
  Product product;
  collect_factors(editor, node, false, 0, product);
  return product;
}

std::optional<std::pair<ValueId, float>> as_offset(const Editor& editor, ValueId id) {
  const ir::Node* sum = written_by(editor, id, BinaryFunction::kAdd);
  for (size_t side = 0; sum != nullptr && side < 2; ++side) {
    if (const auto number = scalar_operand(editor, *sum, side)) {
      return std::pair(sum->inputs[1 - side], *number);
    }
  }
  return std::nullopt;
}

std::optional<Cubic> as_cubic(const Editor& editor, ValueId id, ValueId x) {
  return expand_cubic(editor, id, x, 0);
}

bool is_about(double number, double wanted) {
  if (std::abs(number - wanted) <= 1e-5 * std::abs(wanted)) return true;
  return number == ir::decode_float(ir::Type::kF16,
                                    ir::encode_float(ir::Type::kF16, static_cast<float>(wanted)));
}

}  // namespace npu::passes
