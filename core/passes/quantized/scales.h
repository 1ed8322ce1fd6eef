#pragma once

// The constant scales of quantizing and dequantizing nodes, read and written.

#include <optional>

#include "ir/ops/quantized.h"
#include "passes/quantized/sweep.h"

namespace npu::passes::quantized {

// The integers that an f32 value was dequantized from.
struct Stored {
  Id id;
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

// Of kQuantizeLinear or kDequantizeLinear, if its scales are constant, positive and finite, and are
// one for the tensor or one for each index of an axis.
std::optional<ir::Quantization> constant_quantization(const ir::Operands& operands);

std::optional<Stored> stored_form(const Sweep& sweep, Id real);

Id add_dequantize(Sweep& sweep, const Stored& stored);
Id add_quantize(Sweep& sweep, Id real, const Grid& grid);
// As s16, less its zero points.
Id add_centring(Sweep& sweep, const Stored& stored);

}  // namespace npu::passes::quantized
