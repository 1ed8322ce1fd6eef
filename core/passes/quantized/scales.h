#pragma once

// The constant scales of quantizing and dequantizing nodes, read and written.

#include <optional>

#include "ir/ops/quantized.h"
#include "passes/passes.h"

namespace npu::passes::quantized {

// The integers that an f32 value was dequantized from.
struct Stored {
  ValueId id;
  ir::Type type;
  ir::Quantization quantization;

  bool is_per_tensor() const { return !quantization.is_per_axis(); }
  ir::Scaling scaling() const { return {quantization.scale(), quantization.zero_point()}; }
};

// The integers that an f32 value is to be quantized to.
struct Grid {
  ir::Type type;
  ir::Scaling scaling;
  ir::IntegerRange range;

  int32_t nearest(float real) const {
    return ir::round_to_even(real / scaling.scale, scaling.zero_point, range);
  }
};

// The scales of a kQuantizeLinear or kDequantizeLinear, if they are constant, positive and finite,
// and are one for the tensor or one for each index of an axis.
std::optional<ir::Quantization> constant_quantization(const ir::Operands& operands);

std::optional<Stored> stored_form(const Editor& editor, ValueId real);

ValueId add_scalar(Editor& editor, float number);
// The type has 8 or 16 bits.
ValueId add_scalar(Editor& editor, int32_t number, ir::Type type);
ValueId add_dequantize(Editor& editor, const Stored& stored);
ValueId add_quantize(Editor& editor, ValueId real, const Grid& grid);
// Gives the integers as s16, less their zero points.
ValueId add_centring(Editor& editor, const Stored& stored);

}  // namespace npu::passes::quantized
