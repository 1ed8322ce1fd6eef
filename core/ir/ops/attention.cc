#include "ir/ops/attention.h"

#include <utility>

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

// Returns the shape of the first input once it is turned. The sines follow the cosines.
Shape rotated_shape(const Rotate& rotate, const Operands& operands, size_t cosines) {
  Shape shape = operands.in[0].shape;
  require(shape.rank() >= 2, "its input has the shape ", shape);
  const int64_t width = std::exchange(shape[-1], 1);
  const int64_t turned = rotate.turned != 0 ? rotate.turned : width;
  require(rotate.turned >= 0 && (width == kDynamic || (turned % 2 == 0 && turned <= width)),
          "it cannot turn ", turned, " elements of a row of ", width);
  for (const size_t input : {cosines, cosines + 1}) {
    Shape table = operands.in[input].shape;
    const int64_t entries = rotate.has_full_tables || turned == kDynamic ? turned : turned / 2;
    require(table.rank() >= 1 &&
                (compatible(table[-1], entries) || (rotate.has_full_tables && table[-1] == 1)),
            "a table is ", table, ", and needs ", entries, " entries in a row");
    table[-1] = 1;
    shape = broadcast(shape, table);
  }
  shape[-1] = width;
  return shape;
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
  queries = permuted(operands.in[5].is_present() ? rotated_shape(attention.rotate, operands, 5)
                                                 : operands.in[0].shape,
                     attention.query_axes);
  keys = permuted(operands.in[1].shape, attention.key_axes);
  values = permuted(operands.in[2].shape, attention.value_axes);
  const auto repeated = [&](Shape heads) {
    require(heads.rank() >= (attention.groups > 1 ? 3 : 2), "an operand has the shape ", heads);
    if (attention.groups > 1 && heads[-3] != kDynamic) heads[-3] *= attention.groups;
    return heads;
  };
  require(queries.rank() >= 2, "its queries have the shape ", queries);
  Shape scores = product_shape(queries, repeated(keys), -1);
  if (operands.in[3].is_present()) scores = broadcast(scores, operands.in[3].shape);
  result = product_shape(scores, repeated(values), -2);
  if (const Value& starts = operands.in[4]; starts.is_present()) {
    require(result.rank() >= 3 && compatible(starts.elements(), result[0]),
            "it needs a start for each sample of ", result, ", got ", starts.shape);
  }
}

const Op kAttention{
    .name = "attention",
    .min_inputs = 3,
    .max_inputs = 7,
    .type_rule =
        [](Operands& operands) {
          for (const size_t input : {0, 1, 2, 3, 5, 6}) {
            if (operands.in[input].is_present()) operands.supports(input, "an input", {Type::kF32});
          }
          if (operands.in[4].is_present()) operands.supports(4, "its starts", {Type::kS32});
          const auto& attention = operands.attributes<Attention>();
          require(attention.groups >= 1 && attention.groups <= limits::kElements &&
                      attention.window >= 0,
                  "it has ", attention.groups, " groups and a window of ", attention.window);
          const bool rotates = operands.in[5].is_present();
          const auto& axes = attention.query_axes;
          require(rotates == operands.in[6].is_present() &&
                      (!rotates || (!axes.empty() && axes.back() + 1 == std::ssize(axes))),
                  "it cannot turn its queries");
          operands.gives(Type::kF32);
        },
    .shape_rule =
        [](Operands& operands) {
          operands.out[0].shape = permuted(AttentionShapes(operands).result,
                                           operands.attributes<Attention>().output_axes);
        },
};

const Op kRotate{
    .name = "rotate",
    .min_inputs = 3,
    .type_rule =
        [](Operands& operands) {
          for (const size_t input : {0, 1, 2}) operands.supports(input, "an input", {Type::kF32});
          operands.gives(Type::kF32);
        },
    .shape_rule =
        [](Operands& operands) {
          operands.out[0].shape = rotated_shape(operands.attributes<Rotate>(), operands, 1);
        },
};

}  // namespace npu::ir
