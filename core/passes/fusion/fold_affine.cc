#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/normalize.h"
#include "ir/ops/shapes.h"
#include "passes/fusion/patterns.h"

namespace npu::passes {
namespace {

using ir::BinaryFunction;

// Weights that several layers share are not worth a scaled copy each past this size.
constexpr int64_t kMostCopiedBytes = 64 << 10;

bool is_finite(const ir::Value& constant) {
  const std::span numbers(constant.data->data<float>(), constant.elements());
  return std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); });
}

bool scales(BinaryFunction function) {
  return function == BinaryFunction::kMultiply || function == BinaryFunction::kDivide;
}

// A finite f32 constant that varies along the last axis alone, and adds no axes to `other`.
bool is_per_channel(const ir::Value& value, const ir::Shape& other) {
  if (!value.data || value.type != ir::Type::kF32) return false;
  const int rank = value.shape.rank();
  return rank <= std::max(other.rank(), 1) && other.rank() != 0 &&
         (rank == 0 || value.elements() == value.shape[-1]) && is_finite(value);
}

// A layer whose inputs are (x, weights, bias), where scaling the last two scales the result.
struct AffineLayer {
  ir::Node node;
  int64_t channels;
  // The shape in which a factor for each channel broadcasts over the weights.
  std::vector<int64_t> factor_shape;
  // Its sums of whole numbers are exact, which those of scaled weights would not be.
  bool is_exact = false;
};

bool normalizes(const ir::Node& node) {
  return node.op == &ir::kLayerNormalize || node.op == &ir::kGroupNormalize;
}

std::optional<AffineLayer> affine_layer(const Editor& editor, ValueId id) {
  const ir::Node* writer = editor.writer(id);
  if (writer == nullptr || editor.readers(id) != 1) return std::nullopt;
  const auto* linear = std::any_cast<ir::Linear>(&writer->attributes);
  const auto* matmul = std::any_cast<ir::MatMul>(&writer->attributes);
  const bool is_norm = normalizes(*writer);
  if (linear == nullptr && matmul == nullptr && !is_norm) return std::nullopt;
  for (const ValueId parameter : {writer->input(1), writer->input(2)}) {
    if (parameter == ir::kAbsent) continue;
    const ir::Value& value = editor.value(parameter);
    if (!value.data || value.type != ir::Type::kF32) return std::nullopt;
  }
  AffineLayer layer{*writer, ir::kDynamic, {-1}};
  layer.node.inputs.resize(std::max<size_t>(layer.node.inputs.size(), 3), ir::kAbsent);
  if (is_norm) {
    if (editor.shape(id).rank() > 0) layer.channels = editor.shape(id)[-1];
    return layer;
  }
  const ir::Shape weights = editor.shape(writer->inputs[1]);
  if (matmul != nullptr
          ? matmul->transpose_a || weights.rank() != 2
          : linear->activation != ir::kNoActivation || weights.rank() < 2 ||
                (writer->op == &ir::kConvolution && writer->input(3) != ir::kAbsent)) {
    return std::nullopt;
  }
  const bool is_last =
      matmul != nullptr ? !matmul->transpose_b : writer->op == &ir::kDepthwiseConvolution;
  layer.is_exact =
      ir::has_exact_filter(editor.value(writer->inputs[1]), is_last ? weights.rank() - 1 : 0);
  layer.channels = weights[is_last ? -1 : 0];
  if (!is_last) layer.factor_shape.resize(weights.rank(), 1);
  return layer;
}

void apply_to_layer(AffineLayer& layer, BinaryFunction function, ValueId constant, Editor& editor) {
  ir::Node& node = layer.node;
  const auto combine = [&](ValueId a, ValueId b) {
    return editor.compute(ir::kBinary, {a, b}, ir::Binary{function}, node.source);
  };
  const auto reshape = [&](ValueId x, const std::vector<int64_t>& sizes) {
    return editor.compute(ir::kReshape, {x, editor.integers(sizes)}, {}, node.source);
  };
  const auto row_of = [&](size_t input, float fallback) {
    if (node.inputs[input] != ir::kAbsent) return reshape(node.inputs[input], {-1});
    const std::vector<float> numbers(layer.channels, fallback);
    return editor.add(ir::make_constant(ir::Type::kF32, {layer.channels}, numbers.data()));
  };
  const ValueId row = reshape(constant, {-1});
  if (scales(function)) {
    const ValueId weights = normalizes(node) ? row_of(1, 1) : node.inputs[1];
    node.inputs[1] = combine(weights, reshape(row, layer.factor_shape));
    if (node.inputs[2] == ir::kAbsent) return;
  }
  node.inputs[2] = combine(row_of(2, 0), row);
}

// A convolution in one dimension ends by dropping an axis. What follows can come before that, where
// it may fuse.
const ir::Node* squeezed_convolution(const Editor& editor, ValueId id) {
  const ir::Node* squeeze = editor.sole_writer(id, ir::kSqueeze);
  if (squeeze == nullptr || squeeze->input(1) == ir::kAbsent ||
      editor.value(squeeze->inputs[1]).integers() != std::vector<int64_t>{1}) {
    return nullptr;
  }
  return editor.sole_writer(squeeze->inputs[0], ir::kConvolution) != nullptr ? squeeze : nullptr;
}

// `inner` writes the node's result as it is before the squeeze, if there is one.
void emit_before(const ir::Node* squeeze, ir::Node inner, const ir::Node& node, Editor& editor) {
  inner.outputs = node.outputs;
  if (squeeze == nullptr) return editor.emit(std::move(inner));
  ir::Node last = *squeeze;
  last.inputs[0] = inner.outputs[0] = editor.add(editor.value(node.outputs[0]));
  last.outputs = node.outputs;
  editor.emit(std::move(inner));
  editor.emit(std::move(last));
}

bool fold_operand(const ir::Node& node, size_t side, Editor& editor) {
  const auto& binary = std::any_cast<const ir::Binary&>(node.attributes);
  const BinaryFunction function = binary.function;
  const bool commutes = function == BinaryFunction::kAdd || function == BinaryFunction::kMultiply;
  const ValueId x = node.inputs[side];
  const ir::Value constant = editor.value(node.inputs[1 - side]);
  if (!binary.takes_activation() || (side == 1 && !commutes) ||
      !is_per_channel(constant, editor.shape(x))) {
    return false;
  }

  const ir::Node* squeeze = squeezed_convolution(editor, x);
  std::optional<AffineLayer> layer =
      affine_layer(editor, squeeze != nullptr ? squeeze->inputs[0] : x);
  if (!layer || layer->channels <= 0 || (layer->is_exact && scales(function)) ||
      (constant.elements() != 1 && constant.elements() != layer->channels) ||
      (normalizes(layer->node) && binary.activation != ir::kNoActivation)) {
    return false;
  }

  ir::Node& fused = layer->node;
  const ValueId weights = fused.inputs[1];
  if (scales(function) && weights != ir::kAbsent && editor.readers(weights) > 1 &&
      editor.value(weights).byte_size() > kMostCopiedBytes) {
    return false;
  }
  if (const auto* matmul = std::any_cast<ir::MatMul>(&fused.attributes)) {
    if (!matmul->transpose_b) fused.inputs[1] = editor.transposed(fused.inputs[1], fused.source);
    fused.op = &ir::kFullyConnected;
    fused.attributes = ir::Linear{.keep_dimensions = true};
    layer->factor_shape = {-1, 1};
  }
  apply_to_layer(*layer, function, node.inputs[1 - side], editor);
  // An overflow in the weights would turn products with zero into NaN.
  for (const ValueId id : {scales(function) ? fused.inputs[1] : ir::kAbsent, fused.inputs[2]}) {
    if (id != ir::kAbsent && !is_finite(editor.value(id))) return false;
  }
  if (auto* linear = std::any_cast<ir::Linear>(&fused.attributes)) {
    linear->activation = binary.activation;
  }
  fused.source = joined(fused.source, node.source);
  emit_before(squeeze, std::move(fused), node, editor);
  return true;
}

}  // namespace

bool fold_affine(const ir::Node& node, Editor& editor) {
  if (node.op == &ir::kBinary) {
    return fold_operand(node, 0, editor) || fold_operand(node, 1, editor);
  }
  const ir::Node* squeeze =
      node.op == &ir::kUnary ? squeezed_convolution(editor, node.inputs[0]) : nullptr;
  if (squeeze == nullptr) return false;
  ir::Node inner = node;
  inner.inputs[0] = squeeze->inputs[0];
  emit_before(squeeze, std::move(inner), node, editor);
  return true;
}

}  // namespace npu::passes
