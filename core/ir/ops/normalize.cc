#include "ir/ops/normalize.h"

#include <cmath>

namespace npu::ir {
namespace {

// `zero` counts from the bottom of the output's type.
void fix_quantization(Operands& operands, float scale, int32_t zero) {
  Value& output = operands.out[0];
  if (output.type == Type::kF32) return;
  require_per_tensor(operands.in[0], "its input");
  const auto zero_point = static_cast<int32_t>(integer_range(output.type).min + zero);
  if (!output.is_quantized()) output.quantization = Quantization::per_tensor(scale, zero_point);
  require_per_tensor(output, "its output");
  // Some converters divide the range by 255 instead of 256.
  require_support(std::abs(output.scale() / scale - 1) < 0.005 && output.zero_point() == zero_point,
                  "its output must have scale ", scale, " and zero point ", zero_point, ", got ",
                  output.scale(), " and ", output.zero_point());
}

void softmax_type(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8, Type::kS16});
  const Type type = operands.in[0].type;
  const float beta = operands.attributes<Softmax>().beta;
  require(std::isfinite(beta), "its beta is ", beta);
  require_support(beta >= 0 || type == Type::kF32, "its beta is ", beta, ", below 0");
  const bool widens = is_8_bit_integer(type) && operands.out[0].type == Type::kS16;
  operands.gives(widens ? Type::kS16 : type);
  if (type == Type::kS16) {
    fix_quantization(operands, 0x1p-15F, 32768);
  } else {
    fix_quantization(operands, widens ? 0x1p-16F : 0x1p-8F, 0);
  }
}

void keeps_rows(Operands& operands) {
  require(operands.in[0].shape.rank() > 0, "its input is a scalar, which has no axis");
  keeps_first_shape(operands);
}

void scaled_normalize_type(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32});
  if (operands.in[1].is_present()) operands.supports(1, "its scale", {Type::kF32});
  if (operands.in[2].is_present()) operands.supports(2, "its bias", {Type::kF32});
  operands.gives(Type::kF32);
}

void scaled_normalize_shape(Operands& operands) {
  keeps_rows(operands);
  const int64_t length = operands.in[0].shape[-1];
  for (const int input : {1, 2}) {
    const Shape& shape = operands.in[input].shape;
    require(!operands.in[input].is_present() || compatible(shape.elements(), length),
            input == 1 ? "its scale" : "its bias", " must have ", length, " elements, got ", shape);
  }
}

void group_normalize_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  require(input.rank() >= 2, "its input must have at least 2 dimensions, got ", input);
  scaled_normalize_shape(operands);
  const int64_t groups = operands.attributes<GroupNormalize>().groups;
  require(groups == 0 || (groups > 0 && (input[-1] == kDynamic || input[-1] % groups == 0)), "its ",
          input[-1], " channels do not divide into ", groups, " groups");
}

}  // namespace

const Op kSoftmax{.name = "softmax", .type_rule = softmax_type, .shape_rule = keeps_rows};

const Op kLogSoftmax{
    .name = "log_softmax",
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8});
          operands.gives(operands.in[0].type);
          fix_quantization(operands, 0x1p-4F, 255);
        },
    .shape_rule = keeps_rows,
};

const Op kL2Normalize{
    .name = "l2_normalize",
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8});
          operands.gives(operands.in[0].type);
          fix_quantization(operands, 0x1p-7F, 128);
        },
    .shape_rule = keeps_rows,
};

const Op kLocalResponseNormalize{
    .name = "local_response_normalize",
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input", {Type::kF32});
          const int64_t radius = operands.attributes<LocalResponse>().radius;
          require(radius >= 0 && radius <= INT32_MAX, "its radius is ", radius);
          operands.gives(Type::kF32);
        },
    .shape_rule = keeps_rows,
};

const Op kLayerNormalize{
    .name = "layer_normalize",
    .max_inputs = 3,
    .type_rule = scaled_normalize_type,
    .shape_rule = scaled_normalize_shape,
};

const Op kGroupNormalize{
    .name = "group_normalize",
    .max_inputs = 3,
    .type_rule = scaled_normalize_type,
    .shape_rule = group_normalize_shape,
};

}  // namespace npu::ir
