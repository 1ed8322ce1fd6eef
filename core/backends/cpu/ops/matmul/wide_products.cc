// Matrix products in f64, and in integers of 32 or 64 bits, which wrap round.

#include <algorithm>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"

namespace npu::cpu {
namespace {

// Each result adds its terms in order, however the columns are shared out.
template <class T>
void multiply_wide(const StepContext& context, const Products& shape) {
  parallel_rows(context, shape.batch.elements() * shape.rows, shape.columns,
                1 + static_cast<double>(shape.depth),
                [&](int64_t line, int64_t first, int64_t end) {
                  const int64_t member = line / shape.rows;
                  const T* a = context.in<T>(0) + shape.a_start(member) +
                               line % shape.rows * shape.a_row_stride;
                  const T* b = context.in<T>(1) + shape.b_start(member);
                  T* sums = context.out<T>() + line * shape.columns;
                  const int64_t stride = shape.b_column_stride;
                  std::fill(sums + first, sums + end, T{});
                  for (int64_t k = 0; k < shape.depth; ++k) {
                    const T factor = a[k * shape.a_depth_stride];
                    const T* row = b + k * shape.b_depth_stride;
                    for (int64_t column = first; column < end; ++column)
                      sums[column] += factor * row[column * stride];
                  }
                });
}

}  // namespace

Step plan_wide_products(const ir::Operands& operands, const Target& /*target*/) {
  const Products shape(operands);
  const ir::Type type = operands.in[0].type;
  const auto multiply = type == ir::Type::kF64      ? multiply_wide<double>
                        : ir::bit_width(type) == 64 ? multiply_wide<uint64_t>
                                                    : multiply_wide<uint32_t>;
  return {.kernel = cat("matmul_", type), .macs = shape.macs(), .run = [=](StepContext& context) {
            multiply(context, shape);
          }};
}

}  // namespace npu::cpu
