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
                        groups);
  };
  // The queries and their tables may each broadcast to the others.
  const auto like_queries = [&](Input input) {
    const ir::Shape& own = operands.in[input].shape;
    ir::Shape sizes;
    for (int axis = -shapes.queries.rank(); axis < 0; ++axis)
      sizes.push_back(axis < -own.rank() ? 1 : own[axis]);
    return HeadMatrices(ir::permuted(sizes, attention.query_axes),
                        ir::permuted(sizes.strides(), attention.query_axes), result);
  };
  queries = like_queries(kQueries);
  if (operands.in[kCosines].is_present()) {
    rotation = {attention.rotate, shapes.queries[-1], like_queries(kCosines), like_queries(kSines)};
  }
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

void AttentionProblem::read_query(const StepContext& context, int64_t head, int64_t row,
                                  float* to) const {
  const float* from = context.in<float>(kQueries) + queries.at(head, row);
  if (const auto* cosines = context.in<float>(kCosines)) {
    return rotation.turn(from, cosines, context.in<float>(kSines), head, row, to);
  }
  const int64_t stride = queries.column_stride();
  if (stride == 1) return copy_bytes(to, from, depth * int64_t{sizeof(float)});
  for (int64_t k = 0; k < depth; ++k) to[k] = from[k * stride];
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
