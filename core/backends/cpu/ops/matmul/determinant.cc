#include "ir/ops/determinant.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/loops.h"

namespace npu::cpu {
namespace {

// Finds the determinant by Gaussian elimination, which overwrites the matrix.
double eliminate(const StepContext& context, double* matrix, int64_t size) {
  double determinant = 1;
  for (int64_t column = 0; column < size; ++column) {
    context.check_stop();
    double* top = matrix + column * (size + 1);
    const int64_t rest = size - column;
    double* pivot = top;
    for (int64_t row = 1; row < rest; ++row) {
      if (std::fabs(top[row * size]) > std::fabs(*pivot)) pivot = top + row * size;
    }
    if (*pivot == 0) return 0;
    if (pivot != top) {
      std::swap_ranges(top, top + rest, pivot);
      determinant = -determinant;
    }
    determinant *= *top;
    context.parallel(rest - 1, static_cast<double>(rest), [&](int64_t row, int64_t end, int) {
      for (; row < end; ++row) {
        double* cells = top + (row + 1) * size;
        const double factor = *cells / *top;
        for (int64_t cell = 1; cell < rest; ++cell) cells[cell] -= factor * top[cell];
      }
    });
  }
  return determinant;
}

Step plan_determinant(const ir::Operands& operands, const Target& /*target*/) {
  const int64_t size = operands.in[0].shape[-1];
  const ir::Typespec output = operands.out[0];
  const auto run = [=](StepContext& context) {
    auto* matrix = context.scratch<double>();
    ir::dispatch<float, double>(output.type, [&]<class T>() {
      in_order(context, output.elements(), [&](int64_t index) {
        std::copy_n(context.in<T>(0) + index * size * size, size * size, matrix);
        context.out<T>()[index] = static_cast<T>(eliminate(context, matrix, size));
      });
    });
  };
  return {.kernel = "determinant_reference",
          .scratch_bytes = size * size * int64_t{sizeof(double)},
          .run = run};
}

}  // namespace

KernelRows determinant_kernels() { return {{&ir::kDeterminant, plain<plan_determinant>}}; }

}  // namespace npu::cpu
