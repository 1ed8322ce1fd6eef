#include "passes/quantized/scales.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/real.h"

namespace npu::passes::quantized {
namespace {

// The shape in which its scales broadcast to it.
ir::Shape shape_of_scales(const Editor& editor, const Stored& stored) {
  if (stored.is_per_tensor()) return {};
  ir::Shape shape{std::ssize(stored.quantization.scales)};
  while (stored.quantization.axis + shape.rank() < editor.value(stored.id).shape.rank()) {
    shape.push_back(1);
  }
  return shape;
}

ValueId add_zero_points(Editor& editor, const Stored& stored, ir::Type type) {
  const std::vector<int32_t>& all = stored.quantization.zero_points;
  return ir::dispatch<uint8_t, int8_t, uint16_t, int16_t, int32_t>(type, [&]<class T>() {
    const std::vector<T> elements(all.begin(), all.end());
    return editor.add(ir::make_constant(type, shape_of_scales(editor, stored), elements.data()));
  });
}

}  // namespace

std::optional<ir::Quantization> constant_quantization(const ir::Operands& operands) {
  const ir::Shape& shape = operands.in[0].shape;
  const ir::Value& scales = operands.in[1];
  const ir::Value& zero_points = operands.in[2];
  if (!scales.data || !zero_points.data) return std::nullopt;
  const int64_t count = scales.elements();
  const bool shares_zero_point = zero_points.shape.rank() == 0;
  if (count == 0 || (!shares_zero_point && zero_points.shape != scales.shape)) return std::nullopt;
  ir::Quantization quantization;
  if (scales.shape.rank() > 0) {
    quantization.axis = shape.rank() - scales.shape.rank();
    if (quantization.axis < 0 || scales.shape[0] != count || shape[quantization.axis] != count) {
      return std::nullopt;
    }
  }
  for (int64_t index = 0; index < count; ++index) {
    const float scale = scales.data->data<float>()[index];
    if (!std::isnormal(scale) || scale < 0) return std::nullopt;
    quantization.scales.push_back(scale);
    quantization.zero_points.push_back(static_cast<int32_t>(
        ir::integer_at(zero_points.type, zero_points.data->data(), shares_zero_point ? 0 : index)));
  }
  if (count == 1) quantization.axis = 0;
  return quantization;
}

std::optional<Stored> stored_form(const Editor& editor, ValueId real) {
  const ir::Node* node = editor.writer(real, ir::kDequantizeLinear);
  const auto quantization = node ? constant_quantization(editor.operands(*node)) : std::nullopt;
  if (!quantization) return std::nullopt;
  return Stored{node->inputs[0], editor.value(node->inputs[0]).type, *quantization};
}

ValueId add_scalar(Editor& editor, float number) {
  return editor.add(ir::make_constant(ir::Type::kF32, {}, &number));
}

ValueId add_scalar(Editor& editor, int32_t number, ir::Type type) {
  return ir::dispatch<uint8_t, int8_t, uint16_t, int16_t>(type, [&]<class T>() {
    const auto element = static_cast<T>(number);
    return editor.add(ir::make_constant(type, {}, &element));
  });
}

ValueId add_dequantize(Editor& editor, const Stored& stored) {
  const ValueId scales = editor.add(ir::make_constant(
      ir::Type::kF32, shape_of_scales(editor, stored), stored.quantization.scales.data()));
  return editor.emit(ir::kDequantizeLinear,
                     {stored.id, scales, add_zero_points(editor, stored, stored.type)});
}

ValueId add_quantize(Editor& editor, ValueId real, const Grid& grid) {
  return editor.emit(ir::kQuantizeLinear,
                     {real, add_scalar(editor, grid.scaling.scale),
                      add_scalar(editor, grid.scaling.zero_point, grid.type)},
                     ir::QuantizeLinear{grid.range});
}

ValueId add_centring(Editor& editor, const Stored& stored) {
  return editor.emit(ir::kBinary,
                     {editor.emit(ir::kCast, {stored.id}, {}, ir::Type::kS16),
                      add_zero_points(editor, stored, ir::Type::kS16)},
                     ir::Binary{ir::BinaryFunction::kSubtract});
}

}  // namespace npu::passes::quantized
