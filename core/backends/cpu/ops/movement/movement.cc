#include "ir/ops/movement.h"

#include <array>
#include <cmath>
#include <utility>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/movement/strided_copy.h"
#include "ir/ops/slice.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using Copies = std::vector<Copy>;
using ir::Operands;
using ir::Shape;

// Loops over the whole output, which are yet to be told where to read.
Copy over_output(const Operands& operands) {
  const Shape& output = operands.out[0].shape;
  Copy copy{box_axes(output, output.strides(), output.strides())};
  for (CopyAxis& axis : copy.axes) axis.from = 0;
  return copy;
}

Copies transpose(const Operands& operands) {
  const Shape strides = operands.in[0].shape.strides();
  const std::vector<int64_t> permutation = *operands.in[1].integers();
  Copy copy = over_output(operands);
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    copy.axes[axis].from = strides[strides.checked_axis(permutation[axis])];
  }
  return {copy};
}

Copies reverse(const Operands& operands) {
  const Shape& shape = operands.in[0].shape;
  const std::vector<int64_t> axes = *operands.in[1].integers();
  Copy copy{box_axes(shape, shape.strides(), shape.strides())};
  for (const int64_t index : axes) {
    CopyAxis& axis = copy.axes[shape.checked_axis(index)];
    copy.from += (axis.count - 1) * axis.from;
    axis.from = -axis.from;
  }
  return {copy};
}

Copies tile(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape strides = operands.out[0].shape.strides();
  const std::vector<int64_t> counts = *operands.in[1].integers();
  Copy copy{box_axes(input, input.strides(), strides)};
  for (int axis = 0; axis < input.rank(); ++axis) {
    copy.axes.push_back({counts[axis], 0, input[axis] * strides[axis]});
  }
  return {copy};
}

Copies broadcast(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape strides = input.strides();
  Copy copy = over_output(operands);
  for (int axis = -1; axis >= -input.rank(); --axis) {
    if (input[axis] != 1) copy.axes.end()[axis].from = strides[axis];
  }
  return {copy};
}

Copies slice(const Operands& operands) {
  const Shape strides = operands.in[0].shape.strides();
  const std::vector<ir::Cells> cells = ir::selection(operands).cells;
  Copy copy;
  int64_t written = 1;
  for (int axis = strides.rank() - 1; axis >= 0; --axis) {
    copy.from += cells[axis].first * strides[axis];
    copy.axes.push_back({cells[axis].count, cells[axis].step * strides[axis], written});
    written *= cells[axis].count;
  }
  return {copy};
}

Copies join(const std::vector<ir::Value>& parts, const Shape& whole, int64_t axis) {
  const int along = whole.checked_axis(axis);
  const int64_t rows = whole.elements(0, along);
  const int64_t whole_row = whole.elements(along, whole.rank());
  Copies copies;
  int64_t start = 0;
  for (const ir::Value& part : parts) {
    const int64_t row = part.shape.elements(along, whole.rank());
    copies.push_back({.axes = {{rows, row, whole_row}, {row, 1, 1}},
                      .to = start,
                      .input = static_cast<int>(copies.size())});
    start += row;
  }
  return copies;
}

Copies split(const Operands& operands) {
  Copies copies = join(operands.out, operands.in[0].shape, operands.in[1].integers()->front());
  for (Copy& copy : copies) copy = inverse(copy);
  return copies;
}

// Pads one axis after another, from the innermost. A margin spans the padded size of the axes that
// have been done: a fill does so in one piece, and the other modes with one for each piece so far.
Copies pad(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape from = input.strides();
  const Shape to = operands.out[0].shape.strides();
  const std::vector<ir::Margin> margins = ir::margins(operands.in[1]);
  const ir::PadMode mode = operands.attributes<ir::Pad>().mode;
  const int64_t skipped = mode == ir::PadMode::kMirror ? 1 : 0;
  Copies copies(1);
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    const Copies inner = std::exchange(copies, {});
    const auto place = [&](int64_t target, int64_t count, int64_t source, int64_t direction) {
      for (Copy copy : inner) {
        const int64_t stride = copy.input == 0 ? from[axis] : 0;
        copy.axes.push_back({count, direction * stride, to[axis]});
        copy.from += source * stride;
        copy.to += target * to[axis];
        copies.push_back(std::move(copy));
      }
    };
    const auto add_margin = [&](int64_t target, int64_t count, bool is_before) {
      if (count == 0) return;
      const int64_t last = input[axis] - 1;
      if (mode == ir::PadMode::kRepeatEdge) return place(target, count, is_before ? 0 : last, 0);
      if (mode == ir::PadMode::kWrap) {
        return place(target, count, is_before ? input[axis] - count : 0, 1);
      }
      if (mode != ir::PadMode::kFill) {
        return place(target, count, is_before ? count - 1 + skipped : last - skipped, -1);
      }
      copies.push_back({.axes = {{count * to[axis], 0, 1}},
                        .to = target * to[axis],
                        .input = operands.in[2].is_present() ? 2 : Copy::kZero});
    };
    const auto [before, after] = margins[axis];
    place(before, input[axis], 0, 1);
    add_margin(0, before, true);
    add_margin(before + input[axis], after, false);
  }
  return copies;
}

// Spreads one axis after another, from the innermost, as pad() does.
Copies dilate(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape from = input.strides();
  const Shape to = operands.out[0].shape.strides();
  const std::vector<int64_t> steps = *operands.in[1].integers();
  Copies copies(1);
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    if (input[axis] == 1) continue;
    const int64_t stride = steps[axis] * to[axis];
    for (Copy& copy : copies)
      copy.axes.push_back({input[axis], copy.input == 0 ? from[axis] : 0, stride});
    if (steps[axis] == 1) continue;
    copies.push_back({.axes = {{stride - to[axis], 0, 1}, {input[axis] - 1, 0, stride}},
                      .to = to[axis],
                      .input = 2});
  }
  return copies;
}

Copy space_to_depth(const Shape& space, const Shape& depth, int64_t block) {
  const Shape from = space.strides();
  const Shape to = depth.strides();
  return {{{space[0], from[0], to[0]},
           {depth[1], block * from[1], to[1]},
           {depth[2], block * from[2], to[2]},
           {block, from[1], block * space[3]},
           {block * space[3], 1, 1}}};
}

Copies move_depth(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape& output = operands.out[0].shape;
  const int64_t block = operands.attributes<ir::Blocks>().size;
  if (operands.node->op == &ir::kSpaceToDepth) return {space_to_depth(input, output, block)};
  return {inverse(space_to_depth(output, input, block))};
}

Copy space_to_batch(const Shape& space, const Shape& batch, const std::vector<int64_t>& block) {
  const Shape from = space.strides();
  const Shape to = batch.strides();
  Copy copy{{{space[0], from[0], to[0]}, {space[-1], 1, 1}}};
  int64_t cell_stride = space[0] * to[0];
  for (int axis = space.rank() - 2; axis > 0; --axis) {
    const int64_t size = block[axis - 1];
    copy.axes.push_back({batch[axis], size * from[axis], to[axis]});
    copy.axes.push_back({size, from[axis], cell_stride});
    cell_stride *= size;
  }
  return copy;
}

Copies move_batch(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const Shape& output = operands.out[0].shape;
  const std::vector<int64_t> block = *operands.in[1].integers();
  if (operands.node->op == &ir::kSpaceToBatch) return {space_to_batch(input, output, block)};
  return {inverse(space_to_batch(output, input, block))};
}

template <Copies (*kCopies)(const Operands&)>
Step plan_copies(const Operands& operands, const Target& target) {
  // No size limit holds for what would be multiplied by an empty axis.
  const auto is_empty = [](const ir::Value& output) { return output.elements() == 0; };
  return copy_step(operands, target,
                   std::ranges::all_of(operands.out, is_empty) ? Copies{} : kCopies(operands));
}

// Named apart from other copies, so that a report shows what changes of layout cost.
Step plan_transpose(const Operands& operands, const Target& target) {
  Step step = plan_copies<transpose>(operands, target);
  if (step.parts.list.empty()) {
    step.kernel = cat("transpose_", target.fast != nullptr ? target.fast->isa : "reference");
  }
  return step;
}

// Stretches of a concatenation's output rows that are still in their input's quantization.
struct Rescaling {
  int64_t start;
  int64_t count;
  std::array<uint8_t, 256> table;
};

std::array<uint8_t, 256> rescaling_table(const ir::Value& input, const ir::Value& output) {
  const ir::IntegerRange range = ir::integer_range(input.type);
  const float ratio = input.scale() * (1 / output.scale());
  const float bias = static_cast<float>(-input.zero_point()) * ratio;
  std::array<uint8_t, 256> table{};
  for (int64_t stored = range.min; stored <= range.max; ++stored) {
    const float steps = std::fma(static_cast<float>(stored), ratio, bias);
    table[static_cast<uint8_t>(stored)] =
        static_cast<uint8_t>(ir::quantize_one(steps, 1, output.zero_point(), range));
  }
  return table;
}

Step plan_concatenate(const Operands& operands, const Target& target) {
  const ir::Value& output = operands.out[0];
  const Copies copies =
      join(operands.in, output.shape, operands.attributes<ir::Concatenate>().axis);
  Step step = copy_step(operands, target, copies);
  std::vector<Rescaling> rescalings;
  for (const Copy& copy : copies) {
    const ir::Value& input = operands.in[copy.input];
    if (ir::is_8_bit_integer(input.type) && input.is_quantized() && output.is_quantized() &&
        input.quantization != output.quantization) {
      rescalings.push_back({copy.to, copy.axes[1].count, rescaling_table(input, output)});
    }
  }
  if (rescalings.empty()) return step;

  step.parts = {};
  step.run = [copy = std::move(step.run), rescalings,
              rows = copies[0].axes[0]](StepContext& context) {
    copy(context);
    for (const Rescaling& part : rescalings) {
      parallel_rows(context, rows.count, part.count, 1,
                    [&](int64_t row, int64_t first, int64_t end) {
                      uint8_t* cells = context.out<uint8_t>() + row * rows.to + part.start;
                      for (int64_t cell = first; cell < end; ++cell)
                        cells[cell] = part.table[cells[cell]];
                    });
    }
  };
  return step;
}

}  // namespace

KernelRows movement_kernels() {
  return {
      {&ir::kTranspose, plain<plan_transpose>},
      {&ir::kReverse, plain<plan_copies<reverse>>},
      {&ir::kTile, plain<plan_copies<tile>>},
      {&ir::kBroadcast, plain<plan_copies<broadcast>>},
      {&ir::kSlice, plain<plan_copies<slice>>},
      {&ir::kConcatenate, plain<plan_concatenate>},
      {&ir::kSplit, plain<plan_copies<split>>},
      {&ir::kPad, plain<plan_copies<pad>>},
      {&ir::kDilate, plain<plan_copies<dilate>>},
      {&ir::kSpaceToDepth, plain<plan_copies<move_depth>>},
      {&ir::kDepthToSpace, plain<plan_copies<move_depth>>},
      {&ir::kSpaceToBatch, plain<plan_copies<move_batch>>},
      {&ir::kBatchToSpace, plain<plan_copies<move_batch>>},
  };
}

}  // namespace npu::cpu
