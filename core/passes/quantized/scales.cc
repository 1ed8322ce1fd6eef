#include "passes/quantized/scales.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/real.h"

namespace npu::passes::quantized {
namespace {

// The shape in which its scales broadcast to it.
ir::Shape shape_of_scales(const Sweep& sweep, const Stored& stored) {
  if (stored.is_per_tensor()) return {};
  ir::Shape shape{std::ssize(stored.quantization.scales)};
  while (stored.quantization.axis + shape.rank() < sweep.value(stored.id).shape.rank()) {
    shape.push_back(1);
  }
  return shape;
}

Id add_zero_points(Sweep& sweep, const Stored& stored, ir::Type type) {
  const std::vector<int32_t>& all = stored.quantization.zero_points;
  return ir::dispatch<uint8_t, int8_t, uint16_t, int16_t, int32_t>(type, [&]<class T>() {
    const std::vector<T> elements(all.begin(), all.end());
    return sweep.constant(ir::make_constant(type, shape_of_scales(sweep, stored), elements.data()));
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

std::optional<Stored> stored_form(const Sweep& sweep, Id real) {
  const ir::Node* node = sweep.writer(real, ir::kDequantizeLinear);
  const auto quantization = node ? constant_quantization(sweep.operands(*node)) : std::nullopt;
  if (!quantization) return std::nullopt;
  return Stored{node->inputs[0], sweep.value(node->inputs[0]).type, *quantization};
}

Id add_dequantize(Sweep& sweep, const Stored& stored) {
  const Id scales = sweep.constant(ir::make_constant(ir::Type::kF32, shape_of_scales(sweep, stored),
                                                     stored.quantization.scales.data()));
  return sweep.add(ir::kDequantizeLinear,
                   {stored.id, scales, add_zero_points(sweep, stored, stored.type)});
}

Id add_quantize(Sweep& sweep, Id real, const Grid& grid) {
  return sweep.add(
      ir::kQuantizeLinear,
      {real, sweep.scalar(grid.scaling.scale), sweep.scalar(grid.scaling.zero_point, grid.type)},
      ir::QuantizeLinear{grid.range});
}

Id add_centring(Sweep& sweep, const Stored& stored) {
  return sweep.add(ir::kBinary,
                   {sweep.add(ir::kCast, {stored.id}, {}, ir::Type::kS16),
                    add_zero_points(sweep, stored, ir::Type::kS16)},
                   ir::Binary{ir::BinaryFunction::kSubtract});
}

}  // namespace npu::passes::quantized
