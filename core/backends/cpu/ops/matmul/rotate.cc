#include <algorithm>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/matmul/head_matrices.h"
#include "ir/ops/attention.h"

namespace npu::cpu {
namespace {

struct Rotation {
  explicit Rotation(const ir::Operands& operands) {
    const auto& rotate = operands.attributes<ir::Rotate>();
    const ir::Shape& shape = operands.out[0].shape;
    for (const size_t input : {0, 1, 2}) {
      const ir::Shape& own = operands.in[input].shape;
      inputs[input] = {own, own.strides(), shape};
    }
    heads = shape.elements(0, shape.rank() - 2);
    rows = shape[-2];
    width = shape[-1];
    pairs = (rotate.turned != 0 ? rotate.turned : width) / 2;
    step = rotate.is_interleaved ? 2 : 1;
    partner = rotate.is_interleaved ? 1 : pairs;
    has_full_tables = rotate.has_full_tables;
  }

  void turn(const float* x, const float* cosines, const float* sines, float* out) const {
    const int64_t cosine_stride = inputs[1].column_stride();
    const int64_t sine_stride = inputs[2].column_stride();
    const int64_t entry_step = has_full_tables ? step : 1;
    const int64_t entry_partner = has_full_tables ? partner : 0;
    const float* other_cosines = cosines + entry_partner * cosine_stride;
    const float* other_sines = sines + entry_partner * sine_stride;
    for (int64_t at = 0, entry = 0; at < pairs * step; at += step, entry += entry_step) {
      const float first = x[at];
      const float second = x[at + partner];
      out[at] = first * cosines[entry * cosine_stride] - second * sines[entry * sine_stride];
      out[at + partner] =
          second * other_cosines[entry * cosine_stride] + first * other_sines[entry * sine_stride];
    }
    std::copy(x + 2 * pairs, x + width, out + 2 * pairs);
  }

  void run(const StepContext& context) const {
    parallel_rows(context, heads, rows, 2.0 * static_cast<double>(width),
                  [&](int64_t head, int64_t row, int64_t end) {
                    const float* from[3];
                    for (const size_t input : {0, 1, 2})
                      from[input] = context.in<float>(input) + inputs[input].at(head, row);
                    for (; row < end; ++row) {
                      turn(from[0], from[1], from[2],
                           context.out<float>() + (head * rows + row) * width);
                      for (const size_t input : {0, 1, 2})
                        from[input] += inputs[input].row_stride();
                    }
                  });
  }

  HeadMatrices inputs[3];
  int64_t heads;
  int64_t rows;
  int64_t width;
  int64_t pairs;
  // These lead from a pair's first element to the next pair's, and to its own second.
  int64_t step;
  int64_t partner;
  bool has_full_tables;
};

Step plan_rotate(const ir::Operands& operands, const Target& /*target*/) {
  return {.kernel = "rotate",
          .run = [rotation = Rotation(operands)](StepContext& context) { rotation.run(context); }};
}

}  // namespace

KernelRows rotate_kernels() { return {{&ir::kRotate, plain<plan_rotate>}}; }

}  // namespace npu::cpu
