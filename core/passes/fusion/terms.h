#pragma once

// Reading f32 arithmetic back as algebra, so that one pattern covers the ways exporters order it.

#include <array>
#include <optional>

#include "ir/ops/elementwise.h"
#include "passes/passes.h"

namespace npu::passes {

// The writer of an f32 value, if it applies this function and no clamp.
const ir::Node* written_by(const Editor& editor, ValueId id, ir::UnaryFunction function);
const ir::Node* written_by(const Editor& editor, ValueId id, ir::BinaryFunction function);
bool applies(const Editor& editor, const ir::Node& node, ir::BinaryFunction function);

// coefficient * factors / divisors. It goes no further than values that have other readers.
struct Product {
  double coefficient = 1;
  ValueIds factors;
  ValueIds divisors;
};
std::optional<Product> as_product(const Editor& editor, const ir::Node& node);

// The operand and the constant of a sum with a scalar.
std::optional<std::pair<ValueId, float>> as_offset(const Editor& editor, ValueId id);

// The coefficients of 1, x, x^2 and x^3, if the value is such a polynomial.
using Cubic = std::array<double, 4>;
std::optional<Cubic> as_cubic(const Editor& editor, ValueId id, ValueId x);

// Whether the numbers agree to five digits, or as a model in f16 holds it.
bool is_about(double number, double wanted);

}  // namespace npu::passes
