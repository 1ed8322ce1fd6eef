#include "ir/ops/attention.h"

namespace npu::ir {
namespace {

Shape leading_axes(const Shape& matrices) { return matrices.slice(0, matrices.rank() - 2); }

Shape product_shape(const Shape& a, const Shape& b, int depth_axis) {
  require(compatible(a[-1], b[depth_axis]), "it cannot multiply ", a, " by ", b,
          depth_axis == -1 ? " transposed" : "");
  Shape product = broadcast(leading_axes(a), leading_axes(b));
  product.push_back(a[-2]);
  product.push_back(b[depth_axis == -1 ? -2 : -1]);
  return product;
}

}  // namespace

Shape permuted(const Shape& shape, std::span<const int64_t> axes) {
  require(shape.rank() == std::ssize(axes), "it cannot transpose ", shape, " by ", axes);
  Shape result;
  for (const int64_t axis : axes) result.push_back(shape[static_cast<int>(axis)]);
  return result;
}

AttentionShapes::AttentionShapes(const Operands& operands) {
  const auto& attention = operands.attributes<Attention>();
  queries = permuted(operands.in[0].shape, attention.query_axes);
  keys = permuted(operands.in[1].shape, attention.key_axes);
  values = permuted(operands.in[2].shape, attention.value_axes);
  Shape scores = product_shape(queries, keys, -1);
  if (operands.in[3].is_present()) scores = broadcast(scores, operands.in[3].shape);
  result = product_shape(scores, values, -2);
}

const Op kAttention{
    .name = "attention",
    .min_inputs = 3,
    .max_inputs = 4,
    .type_rule =
        [](Operands& operands) {
          for (size_t input = 0; input < operands.in.size(); ++input) {
            if (operands.in[input].is_present()) operands.supports(input, "an input", {Type::kF32});
          }
          operands.gives(Type::kF32);
        },
    .shape_rule =
        [](Operands& operands) {
          operands.out[0].shape = permuted(AttentionShapes(operands).result,
                                           operands.attributes<Attention>().output_axes);
        },
};

}  // namespace npu::ir
