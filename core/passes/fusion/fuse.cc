#include <algorithm>
#include <optional>
#include <utility>

#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "passes/fusion/sizes.h"
#include "passes/layout/permutation.h"
#include "passes/passes.h"

namespace npu::passes {
namespace {

// Null if the node's result takes no clamp.
ir::Activation* activation_of(ir::Node& node) {
  if (auto* linear = std::any_cast<ir::Linear>(&node.attributes)) return &linear->activation;
  if (auto* pool = std::any_cast<ir::Pool>(&node.attributes)) {
    return pool->gives_indices() ? nullptr : &pool->activation;
  }
  auto* binary = std::any_cast<ir::Binary>(&node.attributes);
  return binary != nullptr && binary->takes_activation() ? &binary->activation : nullptr;
}

void absorb_source(ir::Node& node, const ir::Node& absorbed) {
  node.source.fused.push_back(absorbed.source.op);
  node.source.fused.insert(node.source.fused.end(), absorbed.source.fused.begin(),
                           absorbed.source.fused.end());
}

// Gives the slide the margin as padding of its own. False if same padding cannot yet be resolved.
bool add_margin(ir::Slide& slide, ir::Margin margin, int64_t padded_size, int64_t kernel) {
  if (slide.same_padding) {
    if (padded_size == ir::kDynamic || kernel == ir::kDynamic) return false;
    const ir::Sweep sweep = ir::sweep(slide, padded_size, kernel);
    slide.same_padding = false;
    slide.pad_before = sweep.pad_before;
    slide.pad_after =
        std::max<int64_t>(sweep.span(sweep.output) - padded_size - sweep.pad_before, 0);
  }
  slide.pad_before += margin.before;
  slide.pad_after += margin.after;
  return std::max(slide.pad_before, slide.pad_after) <= limits::kWindow;
}

// Moves a clamp into the node that it alone reads.
bool fuse_clamp(const ir::Node& clamp, Editor& editor) {
  const auto* unary = std::any_cast<ir::Unary>(&clamp.attributes);
  if (unary == nullptr || unary->function != ir::Unary::Function::kClamp) return false;
  const ValueId between = clamp.inputs[0];
  const ir::Node* writer = editor.writer(between);
  const ir::Value& input = editor.value(between);
  // A clamp between different scales also rescales.
  if (writer == nullptr || !writer->subgraphs.empty() || editor.readers(between) != 1 ||
      input.quantization != editor.value(clamp.outputs[0]).quantization) {
    return false;
  }
  // A product that gives its accumulators applies no activation to them.
  if (input.type == ir::Type::kS32 && std::any_cast<ir::Linear>(&writer->attributes)) return false;
  ir::Node fused = *writer;
  ir::Activation* activation = activation_of(fused);
  if (activation == nullptr) return false;
  *activation = {unary->bounds.apply(activation->min), unary->bounds.apply(activation->max)};
  fused.outputs = clamp.outputs;
  absorb_source(fused, clamp);
  editor.replace_writer(between, std::move(fused));
  return true;
}

// A convolution with a group for each input channel is a depthwise one, with its weights
// transposed.
void recognize_depthwise(ir::Node& node, Editor& editor) {
  if (node.op != &ir::kConvolution || node.input(3) != ir::kAbsent) return;
  const ir::Shape input = editor.shape(node.inputs[0]);
  ir::Value weights = editor.value(node.inputs[1]);
  if (input.rank() != 4 || weights.shape.rank() != 4) return;
  if (input[3] <= 1 || weights.shape[3] != 1) return;
  if (!weights.data && weights.quantization.is_per_axis()) return;
  node.op = &ir::kDepthwiseConvolution;
  node.inputs.resize(3, ir::kAbsent);
  std::any_cast<ir::Linear&>(node.attributes).expected_groups = 1;
  if (!weights.data) {
    const int64_t order[] = {3, 1, 2, 0};
    node.inputs[1] = editor.emit(ir::kTranspose, {node.inputs[1], editor.integers(order)});
    return;
  }
  const int64_t channels = weights.shape[0];
  const int64_t taps = weights.shape[1] * weights.shape[2];
  const int64_t width = ir::byte_width(weights.type);
  Buffer transposed(weights.byte_size());
  for (int64_t index = 0; index < channels * taps; ++index) {
    const int64_t to = index % taps * channels + index / taps;
    copy_bytes(transposed.data() + to * width, weights.data->data() + index * width, width);
  }
  weights.data = std::make_shared<Buffer>(std::move(transposed));
  weights.shape = {1, weights.shape[1], weights.shape[2], channels};
  if (weights.quantization.is_per_axis()) weights.quantization.axis = 3;
  node.inputs[1] = editor.add(std::move(weights));
}

// Gives the f32 convolution that a sum alone reads, with the sum in its epilogue.
std::optional<ir::Node> with_residual(const ir::Node& sum, const Editor& editor,
                                      const Sizes& sizes) {
  const auto* binary = std::any_cast<ir::Binary>(&sum.attributes);
  if (binary == nullptr || binary->function != ir::Binary::Function::kAdd ||
      !sizes.are_same(sum.inputs[0], sum.inputs[1])) {
    return std::nullopt;
  }
  for (const int side : {1, 0}) {
    const ir::Node* writer = editor.sole_writer(sum.inputs[side], ir::kConvolution);
    if (writer == nullptr || editor.value(writer->inputs[1]).type != ir::Type::kF32 ||
        writer->input(3) != ir::kAbsent ||
        std::any_cast<const ir::Linear&>(writer->attributes).activation != ir::kNoActivation) {
      continue;
    }
    ir::Node fused = *writer;
    *activation_of(fused) = binary->activation;
    fused.inputs.resize(4, ir::kAbsent);
    fused.inputs[3] = sum.inputs[1 - side];
    fused.outputs = sum.outputs;
    absorb_source(fused, sum);
    return fused;
  }
  return std::nullopt;
}

// Has a convolution read what a Pad reads, and pad that itself.
void fuse_padding(ir::Node& node, const Editor& editor) {
  const ir::Node* pad = editor.writer(node.inputs[0], ir::kPad);
  const auto& integer = ir::integer_product(node);
  // Such a convolution pads with its zero point, and the Pad of a plain integer with 0.
  if (pad == nullptr || (integer && integer->input.zero_point != 0)) return;
  const auto margins = ir::zero_padding(editor.operands(*pad));
  const ir::Shape padded = editor.shape(node.inputs[0]);
  const ir::Shape weights = editor.shape(node.inputs[1]);
  if (!margins || margins->size() != 4 || padded.rank() != 4 || weights.rank() != 4) return;
  const auto is_zero = [](ir::Margin margin) { return margin.before == 0 && margin.after == 0; };
  auto& linear = std::any_cast<ir::Linear&>(node.attributes);
  ir::Window window = linear.window;
  if (is_zero((*margins)[0]) && is_zero((*margins)[3]) &&
      add_margin(window.rows, (*margins)[1], padded[1], weights[1]) &&
      add_margin(window.columns, (*margins)[2], padded[2], weights[2])) {
    linear.window = window;
    node.inputs[0] = pad->inputs[0];
    absorb_source(node, *pad);
  }
}

// Axon's weights arrive with their filters last, and are packed in each run in any case. So the
// packing can read them as they are.
bool absorb_transposed_weights(const ir::Node& node, Editor& editor) {
  const ir::Node* transpose =
      node.op == &ir::kConvolution ? editor.writer(node.inputs[1], ir::kTranspose) : nullptr;
  if (transpose == nullptr || editor.value(node.inputs[1]).type != ir::Type::kF32 ||
      known_permutation(editor.value(transpose->inputs[1])) != Permutation{3, 0, 1, 2})
    return false;
  ir::Node layer = node;
  layer.inputs[1] = transpose->inputs[0];
  std::any_cast<ir::Linear&>(layer.attributes).has_filters_last = true;
  editor.append(std::move(layer));
  return true;
}

}  // namespace

void fuse(ir::Graph& graph) {
  const Sizes sizes(graph);
  Editor editor(std::move(graph));
  graph = editor.rewrite([&](ir::Node& node) {
    for (ir::Graph& subgraph : node.subgraphs) fuse(subgraph);
    if (fuse_clamp(node, editor)) return true;
    const bool convolves = node.op == &ir::kConvolution || node.op == &ir::kDepthwiseConvolution;
    std::optional<ir::Node> layer = convolves ? node : with_residual(node, editor, sizes);
    if (!layer) return false;
    recognize_depthwise(*layer, editor);
    fuse_padding(*layer, editor);
    editor.append(std::move(*layer));
    return true;
  });
  const auto has_fed_filters = [&](const ir::Node& node) {
    return node.op == &ir::kConvolution && !graph.values[node.inputs[1]].data;
  };
  if (std::ranges::none_of(graph.nodes, has_fed_filters)) return;
  Editor last(std::move(graph));
  graph = last.rewrite([&](const ir::Node& node) { return absorb_transposed_weights(node, last); });
}

}  // namespace npu::passes
