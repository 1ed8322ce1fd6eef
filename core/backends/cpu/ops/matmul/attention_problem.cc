#include "backends/cpu/ops/matmul/attention_problem.h"

#include "ir/ops/attention.h"

namespace npu::cpu {

AttentionProblem::AttentionProblem(const ir::Operands& operands) {
  const auto& attention = operands.attributes<ir::Attention>();
  const ir::AttentionShapes shapes(operands);
  result = shapes.result;
  groups = attention.groups;
  const auto matrices = [&](Input input, const ir::Shape& sizes, std::span<const int64_t> axes) {
    return HeadMatrices(sizes, ir::permuted(operands.in[input].shape.strides(), axes), result,
                        input == kQueries ? 1 : groups);
  };
  queries = matrices(kQueries, shapes.queries, attention.query_axes);
  keys = matrices(kKeys, shapes.keys, attention.key_axes);
  values = matrices(kValues, shapes.values, attention.value_axes);
  cache_axes[0] = ir::Shape(attention.key_axes);
  cache_axes[1] = ir::Shape(attention.value_axes);
  if (const ir::Value& given = operands.in[kMask]; given.is_present()) {
    mask = {given.shape, given.shape.strides(), result};
  }
  const ir::Shape written = operands.out[0].shape.strides();
  ir::Shape strides = written;
  for (int axis = 0; axis < written.rank(); ++axis) {
    strides[static_cast<int>(attention.output_axes[axis])] = written[axis];
  }
  output = {result, strides, result};
  heads = result.elements(0, result.rank() - 2);
  rows = result[-2];
  width = result[-1];
  length = shapes.values[-2];
  depth = shapes.queries[-1];
  window = attention.window;
  scale = attention.scale;
  cap = attention.cap;
  clears_nans = attention.clears_nans;
}

AttentionProblem AttentionProblem::in_run(const StepContext& context) const {
  if (const auto* starts = context.in<int32_t>(kStarts)) {
    for (const int64_t start : std::span(starts, result[0])) {
      if (start >= 0 && start + rows <= length) continue;
      fail(ErrorKind::kInvalidInput, "it has ", counted(rows, "token"), " from position ", start,
           ", and only ", counted(length, "key"));
    }
  }
  AttentionProblem problem = *this;
  for (const Input input : {kKeys, kValues}) {
    const Slot& slot = context.input_slot(input);
    if (slot.extent == nullptr) continue;
    const ir::Shape& order = cache_axes[input - kKeys];
    const std::span axes(order.begin(), order.end());
    const ir::Shape sizes = ir::permuted(slot.shape, axes);
    const ir::Shape strides = ir::permuted(slot.extent->strides(), axes);
    HeadMatrices& matrices = input == kKeys ? problem.keys : problem.values;
    matrices = HeadMatrices(sizes, strides, result, groups);
  }
  return problem;
}

}  // namespace npu::cpu
