#include "ir/ops/shapes.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/loops.h"

namespace npu::cpu {
namespace {

Step plan_view(const ir::Operands& operands, const Target& /*target*/) {
  return view_step(operands);
}

Step plan_bitcast(const ir::Operands& operands, const Target& /*target*/) {
  Step step = view_step(operands);
  // A wider element may need an alignment that the input lacks.
  if (ir::byte_width(operands.out[0].type) > ir::byte_width(operands.in[0].type)) {
    step.parts = {};
  }
  return step;
}

Step write_shape(const ir::Shape& shape, ir::Type type) {
  return {.kernel = "shape", .kind = Step::Kind::kMove, .run = [shape, type](StepContext& context) {
            ir::dispatch<int32_t, int64_t>(
                type, [&]<class T>() { std::copy(shape.begin(), shape.end(), context.out<T>()); });
          }};
}

Step plan_shape_of(const ir::Operands& operands, const Target& /*target*/) {
  return write_shape(operands.in[0].shape, operands.out[0].type);
}

Step plan_broadcast_shapes(const ir::Operands& operands, const Target& /*target*/) {
  return write_shape(
      ir::broadcast(ir::spelled_shape(operands.in[0]), ir::spelled_shape(operands.in[1])),
      operands.out[0].type);
}

// Integers wrap round.
template <class T>
void count_from(uint64_t value, uint64_t step, T* values, int64_t count) {
  using Pair [[gnu::vector_size(2 * sizeof(T))]] = std::make_unsigned_t<T>;
  const auto wrapped = [](uint64_t number) { return static_cast<std::make_unsigned_t<T>>(number); };
  Pair pairs[] = {{wrapped(value), wrapped(value + step)},
                  {wrapped(value + 2 * step), wrapped(value + 3 * step)}};
  int64_t at = 0;
  for (; at + 4 <= count; at += 4) {
    std::memcpy(values + at, &pairs[0], sizeof(Pair));
    std::memcpy(values + at + 2, &pairs[1], sizeof(Pair));
    pairs[0] += wrapped(4 * step);
    pairs[1] += wrapped(4 * step);
  }
  for (; at < count; ++at) values[at] = static_cast<T>(value + at * step);
}

Step plan_range(const ir::Operands& operands, const Target& /*target*/) {
  const int64_t count = operands.out[0].elements();
  return ir::dispatch<int32_t, int64_t, float, double>(
      operands.out[0].type, [&]<class T>() -> Step {
        const T start = *operands.in[0].data->data<T>();
        const T step = *operands.in[2].data->data<T>();
        return {.kernel = "range_reference", .run = [=](StepContext& context) {
                  T* values = context.out<T>();
                  if constexpr (std::is_integral_v<T>) {
                    context.parallel(count, 0.5, [=](int64_t at, int64_t end, int) {
                      count_from(static_cast<uint64_t>(start) + static_cast<uint64_t>(at) * step,
                                 step, values + at, end - at);
                    });
                  } else {
                    // A running sum, whose rounding is part of the answer.
                    values[0] = start;
                    in_order(context, count - 1, [=, last = start](int64_t index) mutable {
                      values[index + 1] = last += step;
                    });
                  }
                }};
      });
}

}  // namespace

KernelRows shape_kernels() {
  return {
      {&ir::kIdentity, plain<plan_view>},
      {&ir::kReshape, plain<plan_view>},
      {&ir::kSqueeze, plain<plan_view>},
      {&ir::kExpandDimensions, plain<plan_view>},
      {&ir::kBitcast, plain<plan_bitcast>},
      {&ir::kShapeOf, plain<plan_shape_of>},
      {&ir::kBroadcastShapes, plain<plan_broadcast_shapes>},
      {&ir::kRange, plain<plan_range>},
  };
}

}  // namespace npu::cpu
