#include "ir/ops/pool.h"

namespace npu::ir {
namespace {

void pool_type(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8, Type::kS16});
  if (operands.attributes<Pool>().counts_padding) operands.supports(0, "its input", {Type::kF32});
  operands.moves();
  if (operands.out[0].is_quantized()) require_per_tensor(operands.out[0], "its output");
}

int64_t pooled_size(const Slide& slide, int64_t input, int64_t kernel) {
  require(kernel >= 1, "its window size is ", kernel);
  const Sweep along = sweep(slide, input, kernel);
  // Kernels rely on every window holding some of the image.
  require_support(slide.dilation == 1, "its window is dilated");
  if (!slide.same_padding) {
    require(slide.pad_before < kernel && slide.pad_after < kernel, "its padding of ",
            slide.pad_before, " and ", slide.pad_after, " is not less than its window of ", kernel);
    require(input != 0, "its input has no cells to pool");
  }
  return along.output;
}

void pool_shape(Operands& operands) {
  operands.requires_rank(0, "its input", 4);
  const auto& pool = operands.attributes<Pool>();
  const Shape& input = operands.in[0].shape;
  operands.out[0].shape = {input[0], pooled_size(pool.window.rows, input[1], pool.rows),
                           pooled_size(pool.window.columns, input[2], pool.columns), input[3]};
}

void general_pool_type(Operands& operands) {
  using Result = GeneralPool::Result;
  const auto& pool = operands.attributes<GeneralPool>();
  require(pool.power >= 1, "its power is ", pool.power);
  if (pool.result >= Result::kAverage) operands.supports(0, "its input", {Type::kF32});
  operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8});
  if (pool.result == Result::kIndexOfMax || pool.result == Result::kColumnMajorIndexOfMax) {
    operands.gives(Type::kS64);
  } else {
    operands.moves();
  }
}

void general_pool_shape(Operands& operands) {
  const auto& axes = operands.attributes<GeneralPool>().axes;
  operands.requires_rank(0, "its input", static_cast<int>(axes.size()) + 2);
  Shape shape = operands.in[0].shape;
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    require(axes[axis].size >= 1, "its window size is ", axes[axis].size);
    shape[axis + 1] = axes[axis].sweep_over(shape[axis + 1]).output;
  }
  operands.out[0].shape = shape;
}

}  // namespace

Sweep GeneralPool::Axis::sweep_over(int64_t input) const {
  Slide longer = slide;
  longer.pad_after += overhang;
  return sweep(longer, input, size);
}

const Op kAveragePool{.name = "average_pool", .type_rule = pool_type, .shape_rule = pool_shape};
const Op kMaxPool{.name = "max_pool", .type_rule = pool_type, .shape_rule = pool_shape};
const Op kL2Pool{
    .name = "l2_pool",
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input", {Type::kF32});
          operands.moves();
        },
    .shape_rule = pool_shape,
};

const Op kGeneralPool{
    .name = "general_pool",
    .type_rule = general_pool_type,
    .shape_rule = general_pool_shape,
};

}  // namespace npu::ir
