#include "ir/ops/resize.h"

namespace npu::ir {
namespace {

void nearest_type(Operands& operands) {
  operands.requires_indices(1, "its size");
  operands.moves();
}

void bilinear_type(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8, Type::kS16});
  const auto& resize = operands.attributes<Resize>();
  require(!resize.align_corners || !resize.half_pixel_centers,
          "it sets both align_corners and half_pixel_centers");
  nearest_type(operands);
}

void resize_shape(Operands& operands) {
  operands.requires_rank(0, "its input", 4);
  const Shape& input = operands.in[0].shape;
  require(input[1] != 0 && input[2] != 0, "its input ", input, " has no cells to sample");
  require(compatible(operands.in[1].shape, {2}), "its size must be rows and columns, got ",
          operands.in[1].shape);
  Shape output{input[0], kDynamic, kDynamic, input[3]};
  if (const auto size = operands.in[1].integers()) {
    for (const int axis : {0, 1}) {
      output[axis + 1] = (*size)[axis];
      require(output[axis + 1] >= 1 && output[axis + 1] <= limits::kWindow, "its size is ", *size,
              ", not between 1 and ", limits::kWindow);
    }
  }
  operands.out[0].shape = output;
}

}  // namespace

const Op kResizeBilinear{
    .name = "resize_bilinear",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = bilinear_type,
    .shape_rule = resize_shape,
};

const Op kResizeNearest{
    .name = "resize_nearest",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = nearest_type,
    .shape_rule = resize_shape,
};

}  // namespace npu::ir
