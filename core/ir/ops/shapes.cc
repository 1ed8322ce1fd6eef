#include "ir/ops/shapes.h"

#include <algorithm>
#include <cmath>

namespace npu::ir {
namespace {

// Leaving empty axes out of both sides lets an empty batch through.
int64_t free_size(const Shape& input, const Shape& others) {
  const auto product = [](const Shape& shape, bool skips_empty) {
    int64_t elements = 1;
    for (const int64_t size : shape) elements *= size > 0 || !skips_empty ? size : 1;
    return elements;
  };
  return product(input, others.elements() == 0) / product(others, true);
}

void reshape_shape(Operands& operands) {
  const auto reshape = operands.attributes_or_default<Reshape>();
  const Shape& input = operands.in[0].shape;
  Shape& output = operands.out[0].shape;
  const auto sizes = operands.in[1].integers();
  if (!sizes) {
    output = merge(Shape::dynamic(operands.in[1].elements()), reshape.known);
    return;
  }
  output = Shape(*sizes);
  check_size(output);
  require(std::count(output.begin(), output.end(), kDynamic) <= 1, "the new shape ", *sizes,
          " has more than one -1");

  // Copied axes cancel, so the rest can be worked out even if they are dynamic.
  Shape from = input;
  Shape to = output;
  for (int axis = 0; axis < output.rank() && reshape.zero_copies; ++axis) {
    if (output[axis] != 0) continue;
    require(axis < input.rank(), "the new shape ", *sizes, " copies axis ", axis, " of ", input);
    output[axis] = input[axis];
    from[axis] = to[axis] = 1;
  }
  if (!from.is_fixed()) return;
  if (const auto free = std::find(to.begin(), to.end(), kDynamic); free != to.end()) {
    const auto axis = static_cast<int>(free - to.begin());
    to[axis] = 1;
    output[axis] = free_size(from, to);
  }
  require(!input.is_fixed() || output.elements() == input.elements(), "the ", input.elements(),
          " elements of ", input, " do not fit the shape ", *sizes);
}

void squeeze_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Value& axes = operands.in[1];
  if (axes.is_present() ? !axes.data : !input.is_fixed()) return;
  const uint32_t mask = axes.data ? axis_mask(input, *axes.integers()) : 0;
  Shape output;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.is_present() ? (mask >> axis & 1) != 0 : input[axis] == 1) {
      require(compatible(input[axis], 1), "axis ", axis, " of ", input, " does not have size 1");
    } else {
      output.push_back(input[axis]);
    }
  }
  operands.out[0].shape = output;
}

void expand_dimensions_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Value& axes = operands.in[1];
  if (!axes.shape.is_fixed()) return;
  Shape& output = operands.out[0].shape = Shape::dynamic(input.rank() + axes.elements());
  if (!axes.data) return;
  const uint32_t mask = axis_mask(output, *axes.integers());
  for (int axis = 0, next = 0; axis < output.rank(); ++axis) {
    output[axis] = (mask >> axis & 1) != 0 ? 1 : input[next++];
  }
}

void bitcast_type(Operands& operands) {
  const Type from = operands.in[0].type;
  const Type to = operands.out[0].type;
  require(operands.out[0].is_present(), "its output has no type");
  require_support(bit_width(from) >= 8 && bit_width(to) >= 8 && to != Type::kPred,
                  "it reads the bits of ", from, " as ", to);
}

void bitcast_shape(Operands& operands) {
  const int64_t from = byte_width(operands.in[0].type);
  const int64_t to = byte_width(operands.out[0].type);
  Shape shape = operands.in[0].shape;
  if (from > to) shape.push_back(from / to);
  if (from < to) {
    require(shape.rank() > 0 && compatible(shape[-1], to / from), "the last dimension of ",
            operands.in[0], " must be ", to / from, " to make ", operands.out[0].type);
    shape = shape.slice(0, shape.rank() - 1);
  }
  operands.out[0].shape = shape;
}

void broadcast_shapes_shape(Operands& operands) {
  operands.requires_rank(0, "a shape", 1);
  operands.requires_rank(1, "a shape", 1);
  const Shape result = broadcast(spelled_shape(operands.in[0]), spelled_shape(operands.in[1]));
  const bool is_known = operands.in[0].shape.is_fixed() && operands.in[1].shape.is_fixed();
  operands.out[0].shape = {is_known ? result.rank() : kDynamic};
}

template <class T>
int64_t range_length(T start, T limit, T step) {
  require((step > 0 && start <= limit) || (step < 0 && start >= limit), "steps of ", step,
          " do not lead from ", start, " to ", limit);
  double length = 0;
  if constexpr (std::is_integral_v<T>) {
    const auto gap = [](T a, T b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    const uint64_t whole_steps = gap(start, limit) / gap(step, 0);
    length = static_cast<double>(whole_steps) + (gap(start, limit) % gap(step, 0) != 0 ? 1 : 0);
  } else {
    length = std::ceil(std::abs((limit - start) / step));
  }
  if (!(length <= limits::kElements)) {
    fail(ErrorKind::kLimit, "a range from ", start, " to ", limit, " in steps of ", step,
         " has more than the ", limits::kElements, " elements allowed");
  }
  return static_cast<int64_t>(length);
}

void range_shape(Operands& operands) {
  const std::vector<Value>& in = operands.in;
  for (const Value& bound : in) {
    require(compatible(bound.elements(), 1), "its inputs must be scalars, got ", bound.shape);
  }
  operands.out[0].shape = {kDynamic};
  if (!in[0].data || !in[1].data || !in[2].data) return;
  operands.out[0].shape[0] = dispatch<int32_t, int64_t, float, double>(in[0].type, [&]<class T>() {
    return range_length(*in[0].data->data<T>(), *in[1].data->data<T>(), *in[2].data->data<T>());
  });
}

}  // namespace

int64_t checked_size(int64_t size, std::string_view role) {
  require(size >= 0, role, " is ", size, ", which is negative");
  if (size > limits::kElements) {
    fail(ErrorKind::kLimit, role, " is ", size, ", and the most allowed is ", limits::kElements);
  }
  return size;
}

Shape spelled_shape(const Value& sizes) {
  require(sizes.shape.rank() == 1, "a shape must have 1 dimension, got ", sizes.shape);
  Shape shape = Shape::dynamic(sizes.shape[0]);
  if (const auto numbers = sizes.integers()) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      shape[axis] = checked_size((*numbers)[axis], "a dimension");
    }
  }
  return shape;
}

uint32_t axis_mask(const Shape& shape, std::span<const int64_t> axes) {
  uint32_t mask = 0;
  for (const int64_t axis : axes) {
    const uint32_t bit = uint32_t{1} << shape.checked_axis(axis);
    require((mask & bit) == 0, "the axes ", axes, " name one axis twice");
    mask |= bit;
  }
  return mask;
}

void moves_by_indices(Operands& operands) {
  for (size_t input = 1; input < operands.in.size(); ++input) {
    if (operands.in[input].is_present()) operands.requires_indices(input, cat("input ", input));
  }
  for (size_t output = 0; output < operands.out.size(); ++output) operands.moves(0, output);
}

const Op kReshape{
    .name = "reshape",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = moves_by_indices,
    .shape_rule = reshape_shape,
    .traits = {.rearranges = true},
};

const Op kSqueeze{
    .name = "squeeze",
    .max_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = moves_by_indices,
    .shape_rule = squeeze_shape,
    .traits = {.rearranges = true},
};

const Op kExpandDimensions{
    .name = "expand_dimensions",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = moves_by_indices,
    .shape_rule = expand_dimensions_shape,
    .traits = {.rearranges = true},
};

const Op kBitcast{.name = "bitcast", .type_rule = bitcast_type, .shape_rule = bitcast_shape};

const Op kShapeOf{
    .name = "shape_of",
    .reads_only_shapes = true,
    .type_rule =
        [](Operands& operands) {
          operands.gives(operands.out[0].type == Type::kS32 ? Type::kS32 : Type::kS64);
        },
    .shape_rule = [](Operands& operands) { operands.out[0].shape = {operands.in[0].shape.rank()}; },
};

const Op kBroadcastShapes{
    .name = "broadcast_shapes",
    .min_inputs = 2,
    .planned_inputs = input_mask({0, 1}),
    .type_rule =
        [](Operands& operands) {
          operands.requires_indices(0, "a shape");
          operands.requires_same_type(1, 0);
          operands.gives(operands.in[0].type);
        },
    .shape_rule = broadcast_shapes_shape,
};

const Op kRange{
    .name = "range",
    .min_inputs = 3,
    .planned_inputs = input_mask({0, 1, 2}),
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its start", {Type::kS32, Type::kS64, Type::kF32, Type::kF64});
          operands.requires_same_type(1, 0);
          operands.requires_same_type(2, 0);
          operands.gives(operands.in[0].type);
        },
    .shape_rule = range_shape,
};

}  // namespace npu::ir
