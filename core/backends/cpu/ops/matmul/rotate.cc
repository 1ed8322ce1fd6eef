#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/matmul/rotation.h"

namespace npu::cpu {
namespace {

Step plan_rotate(const ir::Operands& operands, const Target& /*target*/) {
  const ir::Shape& shape = operands.out[0].shape;
  const auto matrices = [&](size_t input) {
    return HeadMatrices(operands.in[input].shape, operands.in[input].shape.strides(), shape);
  };
  const int64_t heads = shape.elements(0, shape.rank() - 2);
  const int64_t rows = shape[-2];
  const int64_t width = shape[-1];
  const Rotation rotation(operands.attributes<ir::Rotate>(), width, matrices(1), matrices(2));
  return {.kernel = "rotate", .run = [=, x = matrices(0)](StepContext& context) {
            parallel_rows(context, heads, rows, 2.0 * static_cast<double>(width),
                          [&](int64_t head, int64_t row, int64_t end) {
                            for (; row < end; ++row) {
                              rotation.turn(context.in<float>(0) + x.at(head, row),
                                            context.in<float>(1), context.in<float>(2), head, row,
                                            context.out<float>() + (head * rows + row) * width);
                            }
                          });
          }};
}

}  // namespace

KernelRows rotate_kernels() { return {{&ir::kRotate, plain<plan_rotate>}}; }

}  // namespace npu::cpu
