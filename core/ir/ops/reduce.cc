#include "ir/ops/reduce.h"

#include "ir/ops/shapes.h"
#include "ir/ops/window.h"

namespace npu::ir {
namespace {

std::vector<int64_t> known_integers(const Value& value) {
  return value.integers().value_or(std::vector<int64_t>{});
}

void fold_windows_shape(Operands& operands) {
  requires_one_number(operands.in[1], "its size");
  const Shape& windows = operands.in[0].shape;
  require(windows.rank() == 5, "its windows are ", windows);
  const int64_t size =
      operands.in[1].data ? checked_size(known_integers(operands.in[1])[0], "its size") : kDynamic;
  const int64_t count = sweep(operands.attributes<Slide>(), size, windows[1]).output;
  require(compatible(count, windows[3]), "it has ", windows[3], " windows, where ", count, " fit");
  operands.out[0].shape = {windows[0], windows[2], size, windows[4]};
}

void arithmetic_type(Operands& operands) {
  operands.supports(0, "its input",
                    {Type::kF32, Type::kU8, Type::kS8, Type::kS16, Type::kS32, Type::kS64,
                     Type::kU32, Type::kU64, Type::kF64});
  operands.requires_indices(1, "its axes");
  const Value& input = operands.in[0];
  operands.gives(input.type);
  if (bit_width(input.type) <= 16) {
    require_per_tensor(input, "its input");
    require_per_tensor(operands.out[0], "its output");
  } else {
    require_support(input.quantization == operands.out[0].quantization && input.zero_point() == 0,
                    "it cannot rescale ", input.type);
  }
}

void supports_ordered_input(const Operands& operands) {
  operands.supports(0, "its input",
                    {Type::kF32, Type::kU8, Type::kS8, Type::kS16, Type::kS32, Type::kS64,
                     Type::kU64, Type::kF64, Type::kPred});
  if (operands.in[0].is_quantized()) require_per_tensor(operands.in[0], "its input");
}

void extreme_type(Operands& operands) {
  supports_ordered_input(operands);
  operands.requires_indices(1, "its axes");
  operands.moves();
  require_support(operands.in[0].quantization == operands.out[0].quantization,
                  "its input and output differ in scale or zero point");
}

void reduce_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const bool keep = operands.attributes<Reduce>().keep_dimensions;
  if (!operands.in[1].data) {
    if (keep) operands.out[0].shape = Shape::dynamic(input.rank());
    return;
  }
  const uint32_t reduced = reduced_axes(operands);
  Shape output;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if ((reduced >> axis & 1) == 0) {
      output.push_back(input[axis]);
    } else if (keep) {
      output.push_back(1);
    }
  }
  operands.out[0].shape = output;
}

void reduce_type(Operands& operands) {
  const bool compares = operands.attributes<Reduce>().function >= ReduceFunction::kMax;
  (compares ? extreme_type : arithmetic_type)(operands);
}

void reduce_traits(const Node& node, Traits& traits) {
  constexpr const char* kNames[] = {"mean", "reduce_sum", "reduce_product", "reduce_max",
                                    "reduce_min"};
  const auto& reduce = std::any_cast<const Reduce&>(node.attributes);
  traits.name = kNames[static_cast<size_t>(reduce.function)];
  traits.drops_axes = !reduce.keep_dimensions;
}

void arg_type(Operands& operands) {
  supports_ordered_input(operands);
  operands.requires_indices(1, "its axis");
  operands.gives(operands.out[0].type == Type::kS64 ? Type::kS64 : Type::kS32);
}

void arg_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  requires_one_number(operands.in[1], "its axis");
  require(input.rank() > 0, "its input is a scalar, which has no axis");
  if (!operands.in[1].data) {
    operands.out[0].shape = Shape::dynamic(input.rank() - 1);
    return;
  }
  const int searched = single_axis(operands);
  Shape output;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axis != searched) output.push_back(input[axis]);
  }
  require(input[searched] != 0 || output.elements() <= 0, "axis ", searched, " of ", input,
          " has no element to choose");
  operands.out[0].shape = output;
}

void arg_traits(const Node& node, Traits& traits) {
  traits.name = std::any_cast<const ArgReduce&>(node.attributes).smallest ? "arg_min" : "arg_max";
}

void cumulative_sum_type(Operands& operands) {
  operands.supports(0, "its input",
                    {Type::kF32, Type::kF64, Type::kS32, Type::kU32, Type::kS64, Type::kU64});
  operands.requires_indices(1, "its axis");
  require_support(operands.in[0].zero_point() == 0, "its input has a zero point");
  operands.moves();
}

void cumulative_sum_shape(Operands& operands) {
  requires_one_number(operands.in[1], "its axis");
  if (operands.in[1].data) single_axis(operands);
  keeps_first_shape(operands);
}

void top_k_type(Operands& operands) {
  supports_ordered_input(operands);
  operands.supports(1, "its k", {Type::kS16, Type::kS32, Type::kS64});
  operands.moves();
  const Type declared = operands.out[1].type;
  operands.gives(is_one_of(declared, {Type::kS16, Type::kS64}) ? declared : Type::kS32, 1);
}

void top_k_shape(Operands& operands) {
  Shape shape = operands.in[0].shape;
  requires_one_number(operands.in[1], "its k");
  require(shape.rank() > 0, "its input is a scalar, which has no axis");
  const int64_t length = shape[-1];
  require(length - 1 <= integer_range(operands.out[1].type).max, operands.out[1].type,
          " cannot hold indices into ", shape);
  shape[-1] = kDynamic;
  if (operands.in[1].data) {
    const int64_t k = known_integers(operands.in[1]).front();
    require(k >= 0 && (length == kDynamic || k <= length), "its k is ", k, ", and its input is ",
            operands.in[0].shape);
    shape[-1] = k;
  }
  operands.out[0].shape = operands.out[1].shape = shape;
}

}  // namespace

uint32_t reduced_axes(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  // TensorFlow lets a scalar be reduced over any axes.
  if (input.rank() == 0) return 0;
  uint32_t mask = 0;
  for (const int64_t axis : known_integers(operands.in[1])) {
    mask |= uint32_t{1} << input.checked_axis(axis);
  }
  return mask;
}

void requires_one_number(const Value& value, std::string_view role) {
  require(compatible(value.elements(), 1), role, " must be one number, got ", value.shape);
}

int single_axis(const Operands& operands) {
  return operands.in[0].shape.checked_axis(known_integers(operands.in[1]).at(0));
}

const Op kReduce{
    .name = "reduce",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = reduce_type,
    .shape_rule = reduce_shape,
    .traits = {.axis_input = 1, .rounds_by_axes = true},
    .trait_rule = reduce_traits,
};

const Op kArgReduce{
    .name = "arg_reduce",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = arg_type,
    .shape_rule = arg_shape,
    .traits = {.axis_input = 1, .drops_axes = true},
    .trait_rule = arg_traits,
};

const Op kWindowReduce{
    .name = "window_reduce",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input",
                            {Type::kF32, Type::kF64, Type::kS8, Type::kU8, Type::kS16, Type::kU16,
                             Type::kS32, Type::kU32, Type::kS64, Type::kU64});
          operands.requires_indices(1, "its axis");
          const auto& window = operands.attributes<WindowReduce>();
          require_support(
              !operands.in[0].is_quantized() && window.function != ReduceFunction::kMean,
              "it is quantized, or takes a mean");
          require(window.size >= 1, "its window size is ", window.size);
          operands.gives(operands.in[0].type);
        },
    .shape_rule =
        [](Operands& operands) {
          requires_one_number(operands.in[1], "its axis");
          Shape& shape = operands.out[0].shape = operands.in[1].data
                                                     ? operands.in[0].shape
                                                     : Shape::dynamic(operands.in[0].shape.rank());
          if (!operands.in[1].data) return;
          const auto& window = operands.attributes<WindowReduce>();
          const int axis = single_axis(operands);
          shape[axis] = sweep({window.stride, window.dilation}, shape[axis], window.size).output;
        },
    .traits = {.axis_input = 1},
};

const Op kFoldWindows{
    .name = "fold_windows",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input", {Type::kF32, Type::kF64, Type::kU64});
          operands.requires_indices(1, "its size");
          operands.gives(operands.in[0].type);
        },
    .shape_rule = fold_windows_shape,
};

const Op kCumulativeSum{
    .name = "cumulative_sum",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = cumulative_sum_type,
    .shape_rule = cumulative_sum_shape,
    .traits = {.axis_input = 1},
};

const Op kTopK{
    .name = "top_k",
    .min_inputs = 2,
    .outputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = top_k_type,
    .shape_rule = top_k_shape,
};

}  // namespace npu::ir
