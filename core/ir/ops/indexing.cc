#include "ir/ops/indexing.h"

#include "ir/ops/shapes.h"

namespace npu::ir {
namespace {

using enum Type;

Shape chained(Shape front, const Shape& back) {
  for (const int64_t size : back) front.push_back(size);
  return front;
}

void gather_type(Operands& operands) {
  operands.supports(1, "its indices", {kS16, kS32, kS64});
  operands.moves();
}

void gather_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape& indices = operands.in[1].shape;
  const Gather gather = operands.attributes<Gather>().resolved(input, indices);
  const auto axis = static_cast<int>(gather.axis);
  const auto batch = static_cast<int>(gather.batch_axes);
  require(compatible(input.slice(0, batch), indices.slice(0, batch)), "the shapes ", input, " and ",
          indices, " differ in their first ", counted(batch, "dimension"));
  operands.out[0].shape =
      chained(chained(input.slice(0, axis), indices.slice(batch, indices.rank())),
              input.slice(axis + 1, input.rank()));
}

// The shape of the parts of the first input that the places in the second name.
Shape shape_at_places(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape& places = operands.in[1].shape;
  const int64_t batch_axes = operands.attributes_or_default<GatherPlaces>().batch_axes;
  require(batch_axes >= 0 && places.rank() > batch_axes && input.rank() >= batch_axes &&
              places[-1] <= input.rank() - batch_axes,
          "indices of shape ", places, " do not name places in ", input);
  const auto batch = static_cast<int>(batch_axes);
  require(compatible(input.slice(0, batch), places.slice(0, batch)), "the shapes ", input, " and ",
          places, " differ in their first ", counted(batch, "dimension"));
  if (places[-1] == kDynamic) return Shape::unranked();
  return chained(places.slice(0, places.rank() - 1),
                 input.slice(batch + static_cast<int>(places[-1]), input.rank()));
}

template <class Attributes>
void scatter_type(Operands& operands) {
  if (operands.attributes<Attributes>().combine != Combine::kReplace) {
    operands.supports(0, "its data",
                      {kF32, kF64, kS8, kU8, kS16, kU16, kS32, kU32, kS64, kU64, kPred});
  }
  operands.requires_same_type(2, 0);
  gather_type(operands);
}

void scatter_shape(Operands& operands) {
  const Shape wanted = shape_at_places(operands);
  const Shape& updates = operands.in[2].shape;
  require(updates.rank() == 0 || compatible(updates, wanted), "its updates must have the shape ",
          wanted, ", got ", updates);
  keeps_first_shape(operands);
}

void gather_elements_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape& indices = operands.in[1].shape;
  operands.requires_rank(1, "its indices", input.rank());
  const int along = input.checked_axis(operands.attributes<AlongAxis>().axis);
  for (int axis = 0; axis < input.rank(); ++axis) {
    require(axis == along || input[axis] == kDynamic || indices[axis] <= input[axis],
            "indices of shape ", indices, " reach outside axis ", axis, " of ", input);
  }
  operands.out[0].shape = indices;
}

void scatter_elements_shape(Operands& operands) {
  gather_elements_shape(operands);
  require(compatible(operands.in[2].shape, operands.in[1].shape),
          "its updates must have the shape ", operands.in[1].shape, ", got ", operands.in[2].shape);
  keeps_first_shape(operands);
}

void update_slice_type(Operands& operands) {
  operands.requires_same_type(1, 0);
  operands.requires_indices(2, "its start");
  operands.moves();
}

void update_slice_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape& update = operands.in[1].shape;
  operands.requires_rank(1, "its update", input.rank());
  require(compatible(operands.in[2].shape, {input.rank()}),
          "its start must have an entry for each axis of ", input, ", got the shape ",
          operands.in[2].shape);
  for (int axis = 0; axis < input.rank(); ++axis) {
    require(input[axis] == kDynamic || update[axis] <= input[axis], "an update of shape ", update,
            " does not fit in ", input);
  }
  keeps_first_shape(operands);
}

void reverse_sequence_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const auto& axes = operands.attributes<ReverseSequence>();
  const int batch = input.checked_axis(axes.batch_axis);
  require(batch != input.checked_axis(axes.sequence_axis), "its batch and sequence are both axis ",
          batch);
  require(compatible(operands.in[1].shape, {input[batch]}), "its lengths must have the shape ",
          Shape{input[batch]}, ", got ", operands.in[1].shape);
  keeps_first_shape(operands);
}

void one_hot_type(Operands& operands) {
  operands.requires_indices(0, "its indices");
  operands.requires_indices(1, "its depth");
  operands.requires_same_type(3, 2);
  operands.moves(2);
}

void one_hot_shape(Operands& operands) {
  for (const size_t index : {1, 2, 3}) {
    require(compatible(operands.in[index].elements(), 1), "input ", index,
            " must be one value, got the shape ", operands.in[index].shape);
  }
  const Shape& indices = operands.in[0].shape;
  const int axis =
      Shape::dynamic(indices.rank() + 1).checked_axis(operands.attributes<OneHot>().axis);
  const auto depth = operands.in[1].integers();
  Shape front = indices.slice(0, axis);
  front.push_back(depth ? checked_size(depth->front(), "its depth") : kDynamic);
  operands.out[0].shape = chained(front, indices.slice(axis, indices.rank()));
}

void non_zero_type(Operands& operands) {
  const Type type = operands.in[0].type;
  require_support(type == kF32 || type == kPred || (is_integer(type) && bit_width(type) >= 8),
                  "the type of its input is ", type, ", not f32, pred or an integer");
  operands.gives(kS64);
}

}  // namespace

Gather Gather::resolved(const Shape& input, const Shape& indices) const {
  const Gather gather{input.checked_axis(axis),
                      batch_axes < 0 ? batch_axes + indices.rank() : batch_axes, wraps_negative};
  require(gather.batch_axes >= 0 && gather.batch_axes <= gather.axis &&
              gather.batch_axes <= indices.rank(),
          "it cannot have ", batch_axes, " batch dimensions with axis ", axis,
          " and indices of shape ", indices);
  return gather;
}

const Op kGather{
    .name = "gather",
    .min_inputs = 2,
    .type_rule = gather_type,
    .shape_rule = gather_shape,
    .traits = {.moved_inputs = kFirstInput},
};

const Op kGatherPlaces{
    .name = "gather_places",
    .min_inputs = 2,
    .type_rule = gather_type,
    .shape_rule = [](Operands& operands) { operands.out[0].shape = shape_at_places(operands); },
    .traits = {.moved_inputs = kFirstInput},
};

const Op kScatter{
    .name = "scatter",
    .min_inputs = 3,
    .type_rule = scatter_type<Scatter>,
    .shape_rule = scatter_shape,
};

const Op kGatherElements{
    .name = "gather_elements",
    .min_inputs = 2,
    .type_rule = gather_type,
    .shape_rule = gather_elements_shape,
    .traits = {.moved_inputs = kFirstInput},
};

const Op kScatterElements{
    .name = "scatter_elements",
    .min_inputs = 3,
    .type_rule = scatter_type<AlongAxis>,
    .shape_rule = scatter_elements_shape,
};

const Op kUpdateSlice{
    .name = "update_slice",
    .min_inputs = 3,
    .type_rule = update_slice_type,
    .shape_rule = update_slice_shape,
};

const Op kReverseSequence{
    .name = "reverse_sequence",
    .min_inputs = 2,
    .type_rule = moves_by_indices,
    .shape_rule = reverse_sequence_shape,
};

const Op kOneHot{
    .name = "one_hot",
    .min_inputs = 4,
    .planned_inputs = input_mask({1}),
    .type_rule = one_hot_type,
    .shape_rule = one_hot_shape,
};

const Op kNonZero{
    .name = "non_zero",
    .sized_by_running = true,
    .type_rule = non_zero_type,
    .shape_rule =
        [](Operands& operands) {
          operands.out[0].shape = {kDynamic, operands.in[0].shape.rank()};
        },
};

}  // namespace npu::ir
