#include "ir/ops/movement.h"

#include <algorithm>

#include "ir/ops/shapes.h"
#include "ir/real.h"

namespace npu::ir {
namespace {

// Arithmetic on checked sizes, which may be dynamic.
int64_t plus(int64_t a, int64_t b) { return a == kDynamic || b == kDynamic ? kDynamic : a + b; }
int64_t times(int64_t a, int64_t b) {
  return a == kDynamic || b == kDynamic ? kDynamic : checked_size(a * b, "a dimension");
}
int64_t divided(const Shape& shape, int axis, int64_t parts) {
  if (shape[axis] == kDynamic || parts == kDynamic) return kDynamic;
  require(shape[axis] % parts == 0, "axis ", axis, " of ", shape, " does not divide by ", parts);
  return shape[axis] / parts;
}

void require_one_for_each_axis(const Operands& operands, std::string_view role) {
  const Shape& input = operands.in[0].shape;
  require(compatible(operands.in[1].shape, {input.rank()}), role,
          " must have an entry for each axis of ", input, ", got the shape ", operands.in[1].shape);
}

void transpose_shape(Operands& operands) {
  require_one_for_each_axis(operands, "its permutation");
  const Shape& input = operands.in[0].shape;
  Shape& output = operands.out[0].shape = Shape::dynamic(input.rank());
  const auto permutation = operands.in[1].integers();
  if (!permutation) return;
  axis_mask(input, *permutation);
  for (int axis = 0; axis < input.rank(); ++axis) {
    output[axis] = input[input.checked_axis((*permutation)[axis])];
  }
}

void reverse_shape(Operands& operands) {
  if (const auto axes = operands.in[1].integers()) axis_mask(operands.in[0].shape, *axes);
  keeps_first_shape(operands);
}

void tile_shape(Operands& operands) {
  require_one_for_each_axis(operands, "its counts");
  const Shape& input = operands.in[0].shape;
  Shape& output = operands.out[0].shape = Shape::dynamic(input.rank());
  const auto counts = operands.in[1].integers();
  for (int axis = 0; counts && axis < input.rank(); ++axis) {
    output[axis] = times(input[axis], checked_size((*counts)[axis], "a count"));
  }
}

void broadcast_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  Shape& output = operands.out[0].shape = spelled_shape(operands.in[1]);
  if (output.has_rank() && operands.attributes_or_default<Broadcast>().is_mutual) {
    output = broadcast(input, output);
  }
  for (int axis = -1; output.has_rank() && axis >= -input.rank(); --axis) {
    require(axis >= -output.rank() && (input[axis] == 1 || compatible(input[axis], output[axis])),
            "the shape ", input, " does not broadcast to ", output);
  }
}

void concatenate_type(Operands& operands) {
  operands.moves();
  for (size_t index = 0; index < operands.in.size(); ++index) {
    operands.requires_same_type(index, 0);
    const Value& input = operands.in[index];
    if (input.is_quantized()) require_per_tensor(input, cat("input ", index));
  }
  if (operands.out[0].is_quantized()) require_per_tensor(operands.out[0], "its output");
}

void concatenate_shape(Operands& operands) {
  Shape output = operands.in[0].shape;
  const int axis = output.checked_axis(operands.attributes<Concatenate>().axis);
  int64_t total = 0;
  for (const Value& input : operands.in) {
    output[axis] = kDynamic;
    require(compatible(output, input.shape), "the shapes ", operands.in[0].shape, " and ",
            input.shape, " differ other than along axis ", axis);
    output = merge(output, input.shape);
    total = plus(total, input.shape[axis]);
  }
  output[axis] = total;
  operands.out[0].shape = output;
}

void append_type(Operands& operands) {
  operands.moves();
  operands.requires_same_type(1, 0);
  require(operands.in[2].is_present() == operands.in[3].is_present(),
          "it needs both starts and a length, or neither");
  if (!operands.in[2].is_present()) return;
  operands.supports(2, "its starts", {Type::kS32});
  operands.requires_indices(3, "its length");
}

void append_shape(Operands& operands) {
  const Shape& past = operands.in[0].shape;
  const Shape& added = operands.in[1].shape;
  Shape output = past;
  const int axis = output.checked_axis(operands.attributes<Concatenate>().axis);
  output[axis] = kDynamic;
  require(compatible(output, added), "the shapes ", past, " and ", added,
          " differ other than along axis ", axis);
  output = merge(output, added);
  output[axis] = plus(past[axis], added[axis]);
  if (const Value& length = operands.in[3]; length.is_present()) {
    require(axis > 0 && compatible(operands.in[2].elements(), output[0]) &&
                compatible(length.elements(), 1),
            "it needs a start for each sample of ", output, " and one length, got ",
            operands.in[2].shape, " and ", length.shape);
    output[axis] =
        length.data && past[axis] != kDynamic
            ? std::max(past[axis], checked_size(length.integers()->front(), "its length"))
            : kDynamic;
  }
  operands.out[0].shape = output;
}

std::vector<int64_t> split_sizes(const Operands& operands, int axis) {
  const Shape& input = operands.in[0].shape;
  const auto parts = std::ssize(operands.out);
  const Value& given = operands.in[2];
  if (!given.data) {
    std::vector<int64_t> equal(parts, given.is_present() ? kDynamic : divided(input, axis, parts));
    return equal;
  }
  std::vector<int64_t> sizes = *given.integers();
  require(std::ssize(sizes) == parts, "it has ", counted(parts, "output"), " for the sizes ",
          sizes);
  const auto free = std::find(sizes.begin(), sizes.end(), kDynamic);
  int64_t total = 0;
  for (auto size = sizes.begin(); size != sizes.end(); ++size) {
    if (size != free) total += checked_size(*size, "a size");
  }
  if (input[axis] == kDynamic) return sizes;
  require(free == sizes.end() ? total == input[axis] : total <= input[axis], "the sizes ", sizes,
          " do not add up to axis ", axis, " of ", input);
  if (free != sizes.end()) *free = input[axis] - total;
  return sizes;
}

void split_shape(Operands& operands) {
  require(!operands.out.empty(), "it has no outputs");
  require(compatible(operands.in[1].elements(), 1), "its axis must be one number, got the shape ",
          operands.in[1].shape);
  const Shape& input = operands.in[0].shape;
  const auto axes = operands.in[1].integers();
  for (Value& part : operands.out) part.shape = axes ? input : Shape::dynamic(input.rank());
  if (!axes) return;
  const int axis = input.checked_axis(axes->front());
  const std::vector<int64_t> sizes = split_sizes(operands, axis);
  for (size_t part = 0; part < sizes.size(); ++part) operands.out[part].shape[axis] = sizes[part];
}

void pad_type(Operands& operands) {
  operands.requires_indices(1, "its amounts");
  if (operands.in[2].is_present()) operands.requires_same_type(2, 0);
  operands.moves();
  if (operands.out[0].is_quantized()) require_per_tensor(operands.out[0], "its output");
}

void pad_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Value& amounts = operands.in[1];
  const Value& fill = operands.in[2];
  require(compatible(amounts.shape, {input.rank(), 2}), "its amounts must have the shape ",
          Shape{input.rank(), 2}, ", got ", amounts.shape);
  require(compatible(fill.elements(), 1), "its fill must be one value, got the shape ", fill.shape);
  Shape& output = operands.out[0].shape = Shape::dynamic(input.rank());
  if (!amounts.data) return;
  const PadMode mode = operands.attributes<Pad>().mode;
  const std::vector<Margin> added = margins(amounts);
  for (int axis = 0; axis < input.rank(); ++axis) {
    const auto [before, after] = added[axis];
    output[axis] = plus(input[axis], before + after);
    if (mode == PadMode::kFill || input[axis] == kDynamic) continue;
    if (mode == PadMode::kRepeatEdge || mode == PadMode::kWrap) {
      require(input[axis] > 0 || before + after == 0, "axis ", axis, " of ", input,
              " has no cell to repeat");
      require_support(mode == PadMode::kRepeatEdge || std::max(before, after) <= input[axis],
                      "it wraps more than once round axis ", axis, " of ", input);
      continue;
    }
    const int64_t most = std::max<int64_t>(input[axis] - (mode == PadMode::kMirror ? 1 : 0), 0);
    require(std::max(before, after) <= most, "it mirrors ", std::max(before, after),
            " cells of axis ", axis, " of ", input, ", which has ", most, " to mirror");
  }
}

void dilate_shape(Operands& operands) {
  require_one_for_each_axis(operands, "its steps");
  const Shape& fill = operands.in[2].shape;
  require(compatible(fill.elements(), 1), "its fill must be one value, got the shape ", fill);
  const Shape& input = operands.in[0].shape;
  Shape& output = operands.out[0].shape = Shape::dynamic(input.rank());
  const auto steps = operands.in[1].integers();
  for (int axis = 0; steps && axis < input.rank(); ++axis) {
    const int64_t step = checked_size((*steps)[axis], "a step");
    require(step >= 1, "its steps are ", *steps);
    output[axis] = input[axis] < 1 ? input[axis] : times(input[axis] - 1, step) + 1;
  }
}

int64_t checked_block(int64_t size) {
  require(size > 0, "its block size is ", size);
  return checked_size(size, "its block size");
}

void space_to_depth_shape(Operands& operands) {
  operands.requires_rank(0, "its input", 4);
  const Shape& input = operands.in[0].shape;
  const int64_t block = checked_block(operands.attributes<Blocks>().size);
  operands.out[0].shape = {input[0], divided(input, 1, block), divided(input, 2, block),
                           times(input[3], times(block, block))};
}

void depth_to_space_shape(Operands& operands) {
  operands.requires_rank(0, "its input", 4);
  const Shape& input = operands.in[0].shape;
  const int64_t block = checked_block(operands.attributes<Blocks>().size);
  operands.out[0].shape = {input[0], times(input[1], block), times(input[2], block),
                           divided(input, 3, times(block, block))};
}

void batch_blocks_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Value& sizes = operands.in[1];
  require(input.rank() >= 3 && compatible(sizes.shape, {input.rank() - 2}),
          "its block must have a size for each inner axis of ", input, ", got the shape ",
          sizes.shape);
  const bool to_batch = operands.node->op == &kSpaceToBatch;
  const auto block = sizes.integers();
  Shape& output = operands.out[0].shape = input;
  int64_t cells = 1;
  for (int axis = 1; axis < input.rank() - 1; ++axis) {
    const int64_t size = block ? checked_block((*block)[axis - 1]) : kDynamic;
    output[axis] = to_batch ? divided(input, axis, size) : times(input[axis], size);
    cells = times(cells, size);
  }
  output[0] = to_batch ? times(input[0], cells) : divided(input, 0, cells);
}

constexpr Op planned_by_second_input(const char* name, void (*shape_rule)(Operands&),
                                     const Traits& traits = {}) {
  return {.name = name,
          .min_inputs = 2,
          .planned_inputs = input_mask({1}),
          .type_rule = moves_by_indices,
          .shape_rule = shape_rule,
          .traits = traits};
}

}  // namespace

std::vector<Margin> margins(const Value& amounts) {
  std::vector<Margin> result;
  const auto amount = [&](int64_t index) {
    return checked_size(integer_at(amounts.type, amounts.data->data(), index), "an amount");
  };
  for (int64_t index = 0; index < amounts.elements(); index += 2) {
    result.push_back({amount(index), amount(index + 1)});
  }
  return result;
}

std::optional<std::vector<Margin>> zero_padding(const Operands& operands) {
  if (operands.node->op != &kPad || operands.attributes<Pad>().mode != PadMode::kFill) return {};
  const Value& output = operands.out[0];
  const Value& fill = operands.in[2];
  if (!operands.in[1].data || !output.shape.has_rank()) return {};
  if (operands.in[0].quantization != output.quantization) return {};
  if (fill.is_present()) {
    const Value zero = zeros_like(make_value(output.type, {}, output.quantization));
    if (!fill.data || !std::ranges::equal(fill.data->bytes(), zero.data->bytes())) return {};
  }
  return margins(operands.in[1]);
}

const Op kTranspose = planned_by_second_input("transpose", transpose_shape, {.rearranges = true});
const Op kReverse = planned_by_second_input("reverse", reverse_shape, {.axis_input = 1});
const Op kTile = planned_by_second_input("tile", tile_shape,
                                         {.moved_inputs = kFirstInput, .has_axis_table = true});
const Op kBroadcast =
    planned_by_second_input("broadcast", broadcast_shape, {.moved_inputs = kFirstInput});
const Op kSpaceToBatch = planned_by_second_input("space_to_batch", batch_blocks_shape);
const Op kBatchToSpace = planned_by_second_input("batch_to_space", batch_blocks_shape);

const Op kConcatenate{
    .name = "concatenate",
    .max_inputs = kAnyCount,
    .type_rule = concatenate_type,
    .shape_rule = concatenate_shape,
    .trait_rule =
        [](const Node& node, Traits& traits) {
          traits.moved_inputs = {0, node.inputs.size()};
        },
};

const Op kAppend{
    .name = "append",
    .min_inputs = 2,
    .max_inputs = 4,
    .planned_inputs = input_mask({3}),
    .type_rule = append_type,
    .shape_rule = append_shape,
};

const Op kSplit{
    .name = "split",
    .min_inputs = 2,
    .max_inputs = 3,
    .outputs = kAnyCount,
    .planned_inputs = input_mask({1, 2}),
    .type_rule = moves_by_indices,
    .shape_rule = split_shape,
    .traits = {.moved_inputs = kFirstInput, .axis_input = 1},
};

const Op kPad{
    .name = "pad",
    .min_inputs = 2,
    .max_inputs = 3,
    .planned_inputs = input_mask({1}),
    .type_rule = pad_type,
    .shape_rule = pad_shape,
    .traits = {.moved_inputs = kFirstInput, .only_copies = false, .has_axis_table = true},
};

const Op kDilate{
    .name = "dilate",
    .min_inputs = 3,
    .planned_inputs = input_mask({1}),
    .type_rule = pad_type,
    .shape_rule = dilate_shape,
    .traits = {.has_axis_table = true},
};

const Op kSpaceToDepth{
    .name = "space_to_depth",
    .type_rule = moves_first_input,
    .shape_rule = space_to_depth_shape,
    .traits = {.moved_inputs = kFirstInput},
};

const Op kDepthToSpace{
    .name = "depth_to_space",
    .type_rule = moves_first_input,
    .shape_rule = depth_to_space_shape,
    .traits = {.moved_inputs = kFirstInput},
};

}  // namespace npu::ir
