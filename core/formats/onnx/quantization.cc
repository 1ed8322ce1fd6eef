#include "formats/onnx/quantization.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ir/ops/quantized.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

// Elementwise operators take nothing narrower than a byte.
Type whole_byte_type(Type type) {
  if (ir::bit_width(type) >= 8) return type;
  return ir::is_signed_integer(type) ? Type::kS8 : Type::kU8;
}

bool is_one_number(const ir::Shape& shape) { return shape.has_rank() && shape.elements() == 1; }

// A scale or a zero point, with an element for each block or each index, made to broadcast to x.
Id spread_parameter(Emitter& emit, Id parameter, Id x, Granularity granularity) {
  const ir::Shape& shape = emit.shape(parameter);
  if (is_one_number(shape)) return broadcasting(emit, parameter, 0);
  const int rank = emit.rank(x);
  const int axis = emit.shape(x).checked_axis(granularity.axis);
  ir::Shape wanted{emit.known_size(x, axis)};
  if (granularity.block_size > 0) {
    const int64_t length = wanted[0];
    wanted = emit.shape(x);
    wanted[axis] = length == ir::kDynamic ? length : ceil_div(length, granularity.block_size);
  }
  require(ir::compatible(shape, wanted), "its scale and zero point must have the shape ", wanted,
          " for the input ", emit.shape(x), ", got ", shape);
  if (granularity.block_size == 0) return broadcasting(emit, parameter, rank - 1 - axis);
  const Id length = emit.reshape(emit.dimension(x, axis), {});
  const Id places = emit.compute(ir::kRange, {emit.integer(0), length, emit.integer(1)});
  return emit.gather(parameter, emit.over(places, emit.integer(granularity.block_size)), axis);
}

// Calls apply(x, scale, zero point) on operands that broadcast.
template <class Apply>
Id apply_scales(Emitter& emit, Id x, Id scale, Id zero_point, Granularity granularity,
                const Apply& apply) {
  const int64_t block = granularity.block_size;
  require(block >= 0 && block <= limits::kElements, "its block size is ", block);
  scale = emit.cast(scale, Type::kF32);
  const ir::Shape& shape = emit.shape(x);
  if (block > 0 && shape.is_fixed() && shape.elements() > 0 && shape.rank() < limits::kRank) {
    // Whole blocks make an axis of their own, which spares weights a scale for every element.
    const int axis = shape.checked_axis(granularity.axis);
    ir::Shape blocks = shape;
    blocks[axis] /= block;
    const auto fits = [&](Id id) { return emit.shape(id) == blocks || emit.shape(id).rank() == 0; };
    if (shape[axis] % block == 0 && fits(scale) && fits(zero_point)) {
      const auto per_block = [&](Id id) {
        return emit.rank(id) == 0 ? id : emit.expand_dimensions(id, {axis + 1});
      };
      Integers sizes(blocks.begin(), blocks.end());
      sizes.insert(sizes.begin() + axis + 1, block);
      return emit.reshape(apply(emit.reshape(x, sizes), per_block(scale), per_block(zero_point)),
                          Integers(shape.begin(), shape.end()));
    }
  }
  return apply(x, spread_parameter(emit, scale, x, granularity),
               spread_parameter(emit, zero_point, x, granularity));
}

// For a type of 8 bits that is a float, the zero point is an f32.
Id usable_zero_point(Emitter& emit, Id zero_point, Type stored) {
  const Type type = ir::is_float(stored) ? Type::kF32 : whole_byte_type(stored);
  if (zero_point == ir::kAbsent) return emit.scalar(0, type);
  require(emit.type(zero_point) == stored, "its zero point is ", emit.type(zero_point), ", not ",
          stored);
  return emit.cast(zero_point, type);
}

}  // namespace

Id broadcasting(Emitter& emit, Id parameter, int later_axes) {
  ir::Value value = emit.value(parameter);
  Integers sizes;
  if (!is_one_number(value.shape)) {
    if (value.shape.rank() != 1) return parameter;
    sizes.assign(later_axes + 1, 1);
    sizes[0] = value.shape[0];
  }
  if (std::ssize(sizes) == value.shape.rank()) return parameter;
  if (!value.data) return emit.reshape(parameter, sizes);
  // However long it is, it must stay a constant for the pass that fuses these operators.
  value.shape = ir::Shape(sizes);
  value.name.clear();
  return emit.constant(std::move(value));
}

Id quantize(Emitter& emit, Id x, Id scale, Id zero_point, Type to, Granularity granularity) {
  const auto apply = [&](Id real, Id step, Id zero) {
    if (ir::is_float(to)) return emit.plus(emit.over(real, step), zero);
    require_support(ir::is_integer(to) && ir::bit_width(to) <= 16, "it quantizes to ", to);
    return emit.compute(ir::kQuantizeLinear, {real, step, zero},
                        ir::QuantizeLinear{ir::integer_range(to)});
  };
  const Id result = apply_scales(emit, emit.cast(x, Type::kF32), scale,
                                 usable_zero_point(emit, zero_point, to), granularity, apply);
  return ir::is_float(to) ? result : emit.cast(result, to);
}

Id dequantize(Emitter& emit, Id x, Id scale, Id zero_point, Granularity granularity) {
  const Type from = emit.type(x);
  zero_point = usable_zero_point(emit, zero_point, from);
  const auto apply = [&](Id stored, Id step, Id zero) {
    return ir::is_float(from) ? emit.times(emit.minus(stored, zero), step)
                              : emit.compute(ir::kDequantizeLinear, {stored, step, zero});
  };
  return apply_scales(emit, emit.cast(x, emit.type(zero_point)), scale, zero_point, granularity,
                      apply);
}

Id real_input(NodeReader& reader, size_t first) {
  return dequantize(reader, reader.input(first), reader.input(first + 1),
                    reader.optional_input(first + 2));
}

Quantized quantize_dynamically(Emitter& emit, Id x) {
  const Ids chosen = emit.compute_all(ir::kChooseScale, {x}, {}, {{}, {}});
  const Id stored = emit.compute(ir::kQuantizeLinear, {x, chosen[0], chosen[1]},
                                 ir::QuantizeLinear{ir::integer_range(Type::kU8)});
  return {stored, chosen[0], chosen[1]};
}

}  // namespace npu::onnx
