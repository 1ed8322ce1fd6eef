#include "ir/ops/pool.h"

#include <algorithm>

namespace npu::ir {
namespace {

bool is_solid(const Pool::Axis& axis) {
  const Slide& slide = axis.slide;
  return slide.dilation == 1 &&
         (slide.same_padding ||
          std::max(slide.pad_before, slide.pad_after + axis.overhang) < axis.size);
}

void pool_type(Operands& operands) {
  const auto& pool = operands.attributes<Pool>();
  require(pool.power >= 1, "its power is ", pool.power);
  if (pool.function > PoolFunction::kAverage && !pool.gives_indices()) {
    operands.supports(0, "its input", {Type::kF32});
  }
  operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8, Type::kS16});
  if (pool.gives_indices()) return operands.gives(Type::kS64);
  operands.moves();
  if (operands.out[0].is_quantized()) require_per_tensor(operands.out[0], "its output");
}

void pool_shape(Operands& operands) {
  const auto& pool = operands.attributes<Pool>();
  operands.requires_rank(0, "its input", static_cast<int>(pool.axes.size()) + 2);
  Shape shape = operands.in[0].shape;
  for (int index = 1; const Pool::Axis& axis : pool.axes) {
    const Slide& slide = axis.slide;
    const int64_t input = shape[index];
    require(axis.size >= 1, "its window size is ", axis.size);
    shape[index++] = axis.sweep_over(input).output;
    if (is_solid(axis)) {
      require(slide.same_padding || input != 0, "its input has no cells to pool");
    } else if (!pool.allows_empty_windows) {
      require_support(slide.dilation == 1, "its window is dilated");
      fail(ErrorKind::kInvalidModel, "its padding of ", slide.pad_before, " and ", slide.pad_after,
           " is not less than its window of ", axis.size);
    }
  }
  operands.out[0].shape = shape;
}

void pool_traits(const Node& node, Traits& traits) {
  constexpr const char* kNames[] = {"max_pool",  "average_pool", "average_pool", "l2_pool",
                                    "norm_pool", "arg_max_pool", "arg_max_pool"};
  const auto& pool = std::any_cast<const Pool&>(node.attributes);
  traits.name = kNames[static_cast<size_t>(pool.function)];
  if (pool.function == PoolFunction::kMax && pool.activation == kNoActivation &&
      pool.has_solid_windows()) {
    traits.moved_inputs = kFirstInput;
  }
}

}  // namespace

Sweep Pool::Axis::sweep_over(int64_t input) const {
  Slide longer = slide;
  longer.pad_after += overhang;
  return sweep(longer, input, size);
}

bool Pool::has_solid_windows() const { return std::ranges::all_of(axes, is_solid); }

const Op kPool{
    .name = "pool",
    .type_rule = pool_type,
    .shape_rule = pool_shape,
    .traits = {.only_copies = false},
    .trait_rule = pool_traits,
};

}  // namespace npu::ir
