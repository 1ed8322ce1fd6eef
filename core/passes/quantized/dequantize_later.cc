#include <algorithm>

#include "ir/ops/movement.h"
#include "passes/quantized/rules.h"

namespace npu::passes::quantized {
namespace {

// Returns where an axis of the input is in the output, if it stays whole.
std::optional<int> follow_axis(const ir::Operands& operands, int axis) {
  if (!ir::traits_of(*operands.node).rearranges) return std::nullopt;
  if (operands.node->op == &ir::kTranspose) {
    const auto order = operands.in[1].integers();
    const int rank = operands.in[0].shape.rank();
    for (int place = 0; order && place < std::ssize(*order); ++place) {
      if (((*order)[place] + rank) % rank == axis) return place;
    }
    return std::nullopt;
  }
  const ir::Shape& from = operands.in[0].shape;
  const ir::Shape& to = operands.out[0].shape;
  if (!from.is_fixed() || !to.is_fixed() || from.elements() == 0) return std::nullopt;
  for (int place = 0; place < to.rank(); ++place) {
    if (to[place] == from[axis] && to.elements(0, place) == from.elements(0, axis)) return place;
  }
  return std::nullopt;
}

bool pads_with_zeros(const ir::Operands& pad) {
  const ir::Value& fill = pad.in[2];
  return !fill.is_present() || (fill.data && *fill.data->data<float>() == 0);
}

}  // namespace

ValueIds dequantize_later(Editor& editor, const ir::Node& node) {
  const ir::InputRange moved = ir::traits_of(node).moved_inputs;
  std::optional<Stored> stored;
  ValueIds inputs = node.inputs;
  for (size_t index = moved.first; index < moved.last; ++index) {
    const std::optional<Stored> part = stored_form(editor, inputs[index]);
    if (!part || !ir::is_8_bit_integer(part->type)) return {};
    if (stored && (part->type != stored->type || part->quantization != stored->quantization)) {
      return {};
    }
    stored = part;
    inputs[index] = part->id;
  }
  if (!stored) return {};

  const ir::Operands operands = editor.operands(node);
  if (!stored->is_per_tensor()) {
    const std::optional<int> axis = follow_axis(operands, stored->quantization.axis);
    if (!axis) return {};
    stored->quantization.axis = *axis;
  }
  if (node.op == &ir::kPad) {
    if (!pads_with_zeros(operands)) return {};
    inputs = {inputs[0], inputs[1], add_scalar(editor, stored->scaling().zero_point, stored->type)};
  }
  ValueIds outputs = editor.emit_like(node, inputs);
  for (ValueId& id : outputs) id = add_dequantize(editor, {id, stored->type, stored->quantization});
  return outputs;
}

}  // namespace npu::passes::quantized
