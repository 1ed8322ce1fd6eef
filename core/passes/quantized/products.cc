#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/real.h"
#include "passes/quantized/rules.h"

namespace npu::passes::quantized {
namespace {

// How far, in steps of the result, making a bias whole may move it.
constexpr double kMostBiasError = 0.05;

std::optional<ir::IntegerProduct>& integer_product_of(ir::Node& node) {
  return node.op == &ir::kMatMul ? std::any_cast<ir::MatMul&>(node.attributes).integer
                                 : std::any_cast<ir::Linear&>(node.attributes).integer;
}

// The bias in units of the sums. Quantizers store it so, and then this gives back their integers.
std::optional<ValueId> add_whole_bias(Editor& editor, ValueId real,
                                      const ir::IntegerProduct& product) {
  const std::optional<Stored> stored = stored_form(editor, real);
  const ir::Value bias = editor.value(stored ? stored->id : real);
  const auto scales = std::ssize(product.weight_scales);
  if (!bias.data || bias.shape.rank() != 1 || (scales > 1 && scales != bias.elements())) {
    return std::nullopt;
  }
  std::vector<int32_t> whole;
  for (int64_t channel = 0; channel < bias.elements(); ++channel) {
    const double unit = product.input.scale * product.weight_scales[scales > 1 ? channel : 0];
    const double exact =
        stored ? static_cast<double>(ir::integer_at(bias.type, bias.data->data(), channel) -
                                     stored->quantization.zero_point(channel)) *
                     (stored->quantization.scale(channel) / unit)
               : bias.data->data<float>()[channel] / unit;
    const double rounded = std::nearbyint(exact);
    // Half of 32 bits is left for the sum itself.
    if (!(std::abs(rounded) <= INT32_MAX / 2 &&
          std::abs(rounded - exact) * unit <= kMostBiasError * product.output.scale)) {
      return std::nullopt;
    }
    whole.push_back(static_cast<int32_t>(rounded));
  }
  return editor.add(ir::make_constant(ir::Type::kS32, bias.shape, whole.data()));
}

// Turns a product with one constant matrix into the operator that takes a bias and an activation.
bool make_fully_connected(Editor& editor, ir::Node& node) {
  const auto* matmul = std::any_cast<ir::MatMul>(&node.attributes);
  if (matmul == nullptr || matmul->transpose_a || matmul->transpose_b ||
      editor.value(node.inputs[1]).shape.rank() != 2 || !editor.is_static(node.inputs[1])) {
    return false;
  }
  const ValueId order = editor.integers(std::vector<int64_t>{1, 0});
  node.inputs[1] = editor.emit(ir::kTranspose, {node.inputs[1], order});
  node.op = &ir::kFullyConnected;
  node.attributes = ir::Linear{.keep_dimensions = true, .integer = matmul->integer};
  return true;
}

const ir::Node* if_plain_binary(const ir::Node* node, ir::BinaryFunction function) {
  const auto* binary = node ? std::any_cast<ir::Binary>(&node->attributes) : nullptr;
  return binary && binary->function == function && binary->activation == ir::kNoActivation
             ? node
             : nullptr;
}

// The nodes that rearrange `origin` into some later value, the last first.
struct Rearrangement {
  Rearrangement(const Editor& editor, ValueId result) : origin(result) {
    for (const ir::Node* node = editor.writer(origin);
         node != nullptr && ir::traits_of(*node).rearranges && steps.size() < kLongestSearch;
         node = editor.writer(origin)) {
      steps.push_back(node);
      origin = node->inputs[0];
    }
  }

  ValueId apply_to(Editor& editor, ValueId other) const {
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      ValueIds inputs = (*step)->inputs;
      inputs[0] = other;
      other = editor.emit_like(**step, inputs)[0];
    }
    return other;
  }

  ValueId origin;
  std::vector<const ir::Node*> steps;
};

ValueId before_cast(const Editor& editor, ValueId id) {
  const ir::Node* cast = editor.writer(id, ir::kCast);
  return cast != nullptr ? cast->inputs[0] : id;
}

// An integer product of floats that were quantized by their own range, and then centred.
struct DynamicProduct {
  const ir::Node* product;
  const ir::Node* chooser;
  // These rearrange the input before its centring, and after.
  Rearrangement earlier;
  Rearrangement later;

  // Adds the same product, reading the floats themselves.
  ValueId emit(Editor& editor, const ir::Node& model, ir::Type result) const {
    ValueIds inputs = product->inputs;
    inputs[0] = later.apply_to(editor, earlier.apply_to(editor, chooser->inputs[0]));
    return editor.emit_like(model, inputs, result)[0];
  }
};

std::optional<DynamicProduct> match_dynamic_product(const Editor& editor, const ir::Node* sums) {
  if (sums == nullptr || !ir::is_product(*sums) || !ir::integer_product(*sums) ||
      editor.value(sums->outputs[0]).type != ir::Type::kS32 ||
      ir::integer_product(*sums)->input.zero_point != 0) {
    return std::nullopt;
  }
  // Only weights that can be packed have a fast kernel of this kind.
  if (!editor.is_static(sums->inputs[1]) ||
      (sums->op == &ir::kMatMul && editor.shape(sums->inputs[1]).rank() != 2)) {
    return std::nullopt;
  }
  const Rearrangement later(editor, sums->inputs[0]);
  const ir::Node* minus =
      if_plain_binary(editor.writer(later.origin), ir::BinaryFunction::kSubtract);
  if (minus == nullptr || editor.value(later.origin).type != ir::Type::kS16) return std::nullopt;
  const ValueId zero_point = before_cast(editor, minus->inputs[1]);
  const ir::Node* chooser = editor.writer(zero_point, ir::kChooseScale);
  const Rearrangement earlier(editor, before_cast(editor, minus->inputs[0]));
  const ir::Node* quantize = editor.writer(earlier.origin, ir::kQuantizeLinear);
  if (chooser == nullptr || zero_point != chooser->outputs[1] || quantize == nullptr ||
      quantize->inputs != ValueIds{chooser->inputs[0], chooser->outputs[0], zero_point}) {
    return std::nullopt;
  }
  return DynamicProduct{sums, chooser, earlier, later};
}

// Adds the one product that computes `reals` * (`input_scale` * `weight_scales`), if there is one.
std::optional<ValueId> add_dynamic_product(Editor& editor, ValueId reals, ValueId input_scale,
                                           ValueId weight_scales) {
  const ir::Value scales = editor.value(weight_scales);
  const Rearrangement after(editor, before_cast(editor, reals));
  const std::optional<DynamicProduct> match =
      match_dynamic_product(editor, editor.writer(after.origin));
  if (!match || input_scale != match->chooser->outputs[0] || !scales.data ||
      scales.shape.rank() > 1) {
    return std::nullopt;
  }
  ir::Node fused = *match->product;
  const bool scales_columns = fused.op == &ir::kMatMul && after.steps.empty() &&
                              scales.elements() == editor.shape(fused.inputs[1])[1];
  if ((scales.elements() != 1 && !scales_columns) || scales.elements() == 0) return std::nullopt;
  const auto* first_scale = scales.data->data<float>();
  integer_product_of(fused)->weight_scales.assign(first_scale, first_scale + scales.elements());
  return after.apply_to(editor, match->emit(editor, fused, ir::Type::kF32));
}

}  // namespace

std::optional<ValueId> add_integer_product(Editor& editor, const ir::Node& node,
                                           const std::optional<Grid>& grid) {
  if (!ir::is_product(node) || ir::integer_product(node)) return std::nullopt;
  const std::optional<Stored> input = stored_form(editor, node.inputs[0]);
  const std::optional<Stored> weights = stored_form(editor, node.inputs[1]);
  const auto* linear = std::any_cast<ir::Linear>(&node.attributes);
  if (!input || !weights || !input->is_per_tensor() || !ir::is_8_bit_integer(input->type) ||
      !ir::is_8_bit_integer(weights->type) || (linear && linear->activation != ir::kNoActivation) ||
      (node.op == &ir::kConvolution && node.input(3) != ir::kAbsent)) {
    return std::nullopt;
  }
  const ir::Quantization& scales = weights->quantization;
  if (scales.is_per_axis() && scales.axis != ir::output_channel_axis(editor.operands(node))) {
    return std::nullopt;
  }

  ir::Node fused = node;
  ValueIds inputs = node.inputs;
  inputs[0] = input->id;
  const bool shares_zero_point =
      std::ranges::count(scales.zero_points, scales.zero_point()) == std::ssize(scales.zero_points);
  inputs[1] = shares_zero_point ? weights->id : add_centring(editor, *weights);
  const ir::IntegerProduct product{input->scaling(), scales.scales,
                                   shares_zero_point ? scales.zero_point() : 0,
                                   grid ? grid->scaling : ir::Scaling{}};
  integer_product_of(fused) = product;
  if (!grid) return editor.emit_like(fused, inputs, ir::Type::kF32)[0];

  if (node.input(2) != ir::kAbsent) {
    const std::optional<ValueId> bias = add_whole_bias(editor, inputs[2], product);
    if (!bias) return std::nullopt;
    inputs[2] = *bias;
  }
  const ir::IntegerRange whole = ir::integer_range(grid->type);
  const bool clamps = grid->range.min != whole.min || grid->range.max != whole.max;
  fused.inputs = inputs;
  if (clamps) make_fully_connected(editor, fused);
  const ValueId result = editor.emit_like(fused, fused.inputs, grid->type)[0];
  if (!clamps) return result;
  // The pass that fuses clamps moves this one into the product.
  const ir::Activation bounds{static_cast<float>(grid->range.min),
                              static_cast<float>(grid->range.max)};
  return editor.emit(ir::kUnary, {result}, ir::Unary{ir::UnaryFunction::kClamp, bounds});
}

ValueIds fuse_dynamic_product(Editor& editor, const ir::Node& node) {
  if (if_plain_binary(&node, ir::BinaryFunction::kMultiply) == nullptr) return {};
  for (const int side : {0, 1}) {
    const ir::Node* factor =
        if_plain_binary(editor.writer(node.inputs[1 - side]), ir::BinaryFunction::kMultiply);
    for (int first = 0; factor != nullptr && first < 2; ++first) {
      const std::optional<ValueId> result = add_dynamic_product(
          editor, node.inputs[side], factor->inputs[first], factor->inputs[1 - first]);
      if (result && editor.value(*result).shape == editor.value(node.outputs[0]).shape) {
        return {*result};
      }
    }
  }
  return {};
}

ValueIds fuse_dynamic_input(Editor& editor, const ir::Node& node) {
  const std::optional<DynamicProduct> match = match_dynamic_product(editor, &node);
  return match ? ValueIds{match->emit(editor, node, ir::Type::kS32)} : ValueIds{};
}

ValueIds fuse_product_bias(Editor& editor, const ir::Node& node) {
  if (if_plain_binary(&node, ir::BinaryFunction::kAdd) == nullptr) return {};
  for (const int side : {0, 1}) {
    const ir::Node* product = editor.writer(node.inputs[side], ir::kMatMul);
    const ValueId bias = node.inputs[1 - side];
    if (product == nullptr || editor.readers(node.inputs[side]) != 1) continue;
    if (!ir::integer_product(*product) || !editor.is_static(bias) ||
        editor.value(bias).type != ir::Type::kF32) {
      continue;
    }
    ir::Node layer = *product;
    if (!make_fully_connected(editor, layer) ||
        editor.value(bias).shape != editor.value(layer.inputs[1]).shape.slice(0, 1)) {
      continue;
    }
    layer.source.fused.push_back(node.source.op);
    return editor.emit_like(layer, {layer.inputs[0], layer.inputs[1], bias}, ir::Type::kF32);
  }
  return {};
}

}  // namespace npu::passes::quantized
