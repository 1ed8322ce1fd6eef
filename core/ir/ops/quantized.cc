#include "ir/ops/quantized.h"

namespace npu::ir {
namespace {

void quantize_linear_types(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32});
  operands.supports(1, "its scale", {Type::kF32});
  operands.supports(2, "its zero point", {Type::kU8, Type::kS8, Type::kU16, Type::kS16});
  operands.gives(operands.in[2].type);
}

void dequantize_linear_types(Operands& operands) {
  operands.supports(0, "its input", {Type::kU8, Type::kS8, Type::kU16, Type::kS16, Type::kS32});
  operands.supports(1, "its scale", {Type::kF32});
  operands.requires_same_type(2, 0);
  operands.gives(Type::kF32);
}

void quantized_binary_types(Operands& operands) {
  const auto& binary = operands.attributes<QuantizedBinary>();
  require(!binary.multiplies || binary.rounding == QuantizedBinary::Rounding::kFloat,
          "it multiplies in fixed point");
  operands.supports(0, "its input", {Type::kU8, Type::kS8});
  operands.requires_same_type(1, 0);
  operands.gives(operands.in[0].type);
}

void look_up_types(Operands& operands) {
  operands.supports(0, "its input", {Type::kU8, Type::kS8});
  operands.gives(operands.attributes<LookUp>().type);
}

void choose_scale_types(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32});
  operands.gives(Type::kF32, 0);
  operands.gives(Type::kU8, 1);
}

void broadcasts_every_input(Operands& operands) {
  Shape shape;
  for (const Value& input : operands.in) shape = broadcast(shape, input.shape);
  operands.out[0].shape = shape;
}

}  // namespace

const Op kQuantizeLinear{
    .name = "quantize_linear",
    .min_inputs = 3,
    .type_rule = quantize_linear_types,
    .shape_rule = broadcasts_every_input,
    .traits = {.elementwise = true},
};

const Op kDequantizeLinear{
    .name = "dequantize_linear",
    .min_inputs = 3,
    .type_rule = dequantize_linear_types,
    .shape_rule = broadcasts_every_input,
    .traits = {.elementwise = true},
};

const Op kQuantizedBinary{
    .name = "quantized_binary",
    .min_inputs = 2,
    .type_rule = quantized_binary_types,
    .shape_rule = broadcasts_every_input,
    .traits = {.elementwise = true},
};

const Op kLookUp{
    .name = "look_up",
    .type_rule = look_up_types,
    .shape_rule = keeps_first_shape,
    .traits = {.elementwise = true},
};

const Op kChooseScale{
    .name = "choose_scale",
    .outputs = 2,
    .type_rule = choose_scale_types,
    .shape_rule = [](Operands& operands) { operands.out[0].shape = operands.out[1].shape = {}; }};

}  // namespace npu::ir
