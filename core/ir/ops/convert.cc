#include "ir/ops/convert.h"

#include <cmath>

#include "ir/real.h"

namespace npu::ir {
namespace {

void quantize_types(Operands& operands) {
  using enum Type;
  const Value& input = operands.in[0];
  const Value& output = operands.out[0];
  operands.supports(0, "its input", {kF32, kU8, kS8, kU16, kS16, kS32});
  require(output.is_present(), "the type of its output is not declared");
  require_support(is_one_of(output.type, {kU8, kS8, kU16, kS16, kS32}),
                  "the type of its output is ", output.type, ", not one of u8, s8, u16, s16, s32");
  if (input.type == kF32) {
    require(output.is_quantized(), "its output is ", output.type, " without a scale");
  } else {
    require_per_tensor(input, "its input");
    require_per_tensor(output, "its output");
  }
}

void dequantize_types(Operands& operands) {
  const Value& input = operands.in[0];
  require_support(is_integer(input.type) || is_float(input.type), "the type of its input is ",
                  input.type, ", not an integer or a float");
  require(is_float(input.type) || input.is_quantized(), "its input is ", input.type,
          " without a scale");
  operands.gives(Type::kF32);
}

void cast_types(Operands& operands) {
  const Type from = operands.in[0].type;
  const Type to = operands.out[0].type;
  const auto is_number = [](Type type) { return has_real_values(type) || type == Type::kC64; };
  require(to != Type::kNone, "the type of its output is not declared");
  require_support(is_number(from) && is_number(to), "it converts ", from, " to ", to);
}

void fake_quantize_types(Operands& operands) {
  const auto& [min, max, bits] = operands.attributes<FakeQuantize>();
  operands.supports(0, "its input", {Type::kF32});
  require(bits >= 1 && bits <= 16, "it has ", bits, " bits, not 1 to 16");
  require(min < max && std::isnormal((max - min) / 65536), "its range is ", min, " to ", max);
  operands.gives(Type::kF32);
}

}  // namespace

const Op kQuantize{
    .name = "quantize",
    .type_rule = quantize_types,
    .shape_rule = keeps_first_shape,
    .traits = {.elementwise = true},
};

const Op kDequantize{
    .name = "dequantize",
    .type_rule = dequantize_types,
    .shape_rule = keeps_first_shape,
    .traits = {.elementwise = true},
};

const Op kCast{
    .name = "cast",
    .type_rule = cast_types,
    .shape_rule = keeps_first_shape,
    .traits = {.elementwise = true},
};

const Op kFakeQuantize{
    .name = "fake_quantize",
    .type_rule = fake_quantize_types,
    .shape_rule = keeps_first_shape,
    .traits = {.elementwise = true},
};

}  // namespace npu::ir
