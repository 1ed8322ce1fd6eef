#include "ir/ops/indexing.h"

#include <algorithm>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/movement/strided_copy.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Operands;
using ir::Shape;

Step plan_update_slice(const Operands& operands, const Target& target) {
  const Shape whole = operands.in[0].shape;
  const Shape part = operands.in[1].shape;
  Step step = view_step(operands);
  if (part.elements() == 0) return step;

  const int64_t width = ir::byte_width(operands.out[0].type);
  const Shape strides = whole.strides();
  const TiledCopy update(box_axes(part, part.strides(), strides), width, kCopyTileBytes, target);
  step.kernel = "update_slice";
  step.parts = {};
  step.run = [=, copy = std::move(step.run), type = operands.in[2].type](StepContext& context) {
    copy(context);
    std::byte* corner = context.out();
    for (int axis = 0; axis < whole.rank(); ++axis) {
      const int64_t start = ir::integer_at(type, context.in(2), axis);
      corner += std::clamp<int64_t>(start, 0, whole[axis] - part[axis]) * strides[axis] * width;
    }
    context.parallel(update.tiles(), kCopyTileBytes * kCopyCyclesPerByte,
                     [&](int64_t begin, int64_t end, int /*thread_index*/) {
                       update.run(context.in(1), corner, begin, end);
                     });
  };
  return step;
}

Step plan_reverse_sequence(const Operands& operands, const Target& /*target*/) {
  const Shape& shape = operands.in[0].shape;
  const auto& axes = operands.attributes<ir::ReverseSequence>();
  const int batch = shape.checked_axis(axes.batch_axis);
  const int sequence = shape.checked_axis(axes.sequence_axis);
  const int inner = std::max(batch, sequence) + 1;
  const Shape outer = shape.slice(0, inner);
  const Shape strides = outer.strides();
  const int64_t bytes = shape.elements(inner, shape.rank()) * ir::byte_width(operands.in[0].type);
  return {
      .kernel = "reverse_sequence",
      .kind = Step::Kind::kMove,
      .run =
          [=, type = operands.in[1].type](StepContext& context) {
            const auto length = [&](int64_t sample) {
              return ir::integer_at(type, context.in(1), sample);
            };
            in_order(context, outer[batch], [&](int64_t sample) {
              if (length(sample) >= 0 && length(sample) <= outer[sequence]) return;
              fail(ErrorKind::kInvalidInput, "length ", length(sample),
                   " is outside a sequence of ", outer[sequence]);
            });
            // Each item is one sequence, of cells that lie `step` bytes apart.
            const int64_t step = strides[sequence] * bytes;
            const int64_t cells = outer[sequence];
            parallel_rows(context, outer.elements() / cells, cells,
                          2 + kCopyCyclesPerByte * static_cast<double>(bytes),
                          [&](int64_t line, int64_t first, int64_t end) {
                            const int64_t row =
                                line / strides[sequence] * cells * strides[sequence] +
                                line % strides[sequence];
                            const int64_t last = length(row / strides[batch] % outer[batch]) - 1;
                            const std::byte* from = context.in(0) + row * bytes;
                            std::byte* to = context.out() + row * bytes;
                            for (int64_t cell = first; cell < end; ++cell)
                              copy_row(to + cell * step,
                                       from + (cell > last ? cell : last - cell) * step, bytes);
                          });
          },
  };
}

Step plan_one_hot(const Operands& operands, const Target& target) {
  const Shape& shape = operands.out[0].shape;
  const int axis = shape.checked_axis(operands.attributes<ir::OneHot>().axis);
  const int64_t depth = shape[axis];
  const int64_t inner = shape.strides()[axis];
  const int64_t width = ir::byte_width(operands.out[0].type);
  Step step = copy_step(operands, target, {{.axes = {{shape.elements(), 0, 1}}, .input = 3}});
  step.kernel = "one_hot";
  step.run = [=, fill = std::move(step.run),
              indices = ir::Typespec(operands.in[0])](StepContext& context) {
    fill(context);
    parallel_rows(context, indices.elements() / inner, inner, 10,
                  [&](int64_t row, int64_t first, int64_t end) {
                    for (int64_t cell = first; cell < end; ++cell) {
                      const int64_t hot =
                          ir::integer_at(indices.type, context.in(0), row * inner + cell);
                      if (hot < 0 || hot >= depth) continue;
                      copy_row(context.out() + ((row * depth + hot) * inner + cell) * width,
                               context.in(2), width);
                    }
                  });
  };
  return step;
}

}  // namespace

KernelRows indexing_kernels() {
  return {
      {&ir::kUpdateSlice, plain<plan_update_slice>},
      {&ir::kReverseSequence, plain<plan_reverse_sequence>},
      {&ir::kOneHot, plain<plan_one_hot>},
  };
}

}  // namespace npu::cpu
