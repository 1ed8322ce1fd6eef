#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/engine/kernel.h"
#include "ir/ops/classical.h"

namespace npu::cpu {
namespace {

// It minimizes p'Qp over chances p that add up to 1, one class at a time. `slopes` is Qp.
void couple(const float* pairs, int64_t classes, double* scratch, float* out) {
  constexpr int kMostSweeps = 100;
  const double tolerance = 0.005 / static_cast<double>(classes);
  double* chances = scratch;
  double* slopes = chances + classes;
  double* diagonal = slopes + classes;
  const auto entry = [&](int64_t i, int64_t j) {
    return i == j ? diagonal[i] : -double{pairs[i * classes + j]} * pairs[j * classes + i];
  };
  for (int64_t i = 0; i < classes; ++i) {
    chances[i] = 1 / static_cast<double>(classes);
    diagonal[i] = 0;
    for (int64_t j = 0; j < classes; ++j)
      diagonal[i] += j == i ? 0 : std::pow(double{pairs[j * classes + i]}, 2);
  }
  for (int64_t i = 0; i < classes; ++i) {
    slopes[i] = 0;
    for (int64_t j = 0; j < classes; ++j) slopes[i] += entry(i, j) * chances[j];
  }
  const auto objective = [&] {
    return std::inner_product(chances, chances + classes, slopes, 0.0);
  };
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    const auto is_settled = [&, least = objective()](double slope) {
      return std::abs(slope - least) < tolerance;
    };
    if (std::all_of(slopes, slopes + classes, is_settled)) break;
    for (int64_t i = 0; i < classes; ++i) {
      const double step = (objective() - slopes[i]) / diagonal[i];
      chances[i] += step;
      for (int64_t j = 0; j < classes; ++j) {
        slopes[j] = (slopes[j] + step * entry(i, j)) / (1 + step);
        chances[j] /= 1 + step;
      }
    }
  }
  std::copy_n(chances, classes, out);
}

Step plan_coupling(const ir::Operands& operands, const Target& /*target*/) {
  const int64_t rows = operands.in[0].shape[0];
  const int64_t classes = operands.in[0].shape[1];
  const auto run = [=](StepContext& context) {
    context.parallel(rows, 60.0 * static_cast<double>(classes * classes),
                     [&](int64_t row, int64_t end, int thread) {
                       for (; row < end; ++row)
                         couple(context.in<float>(0) + row * classes * classes, classes,
                                context.thread_scratch<double>(thread),
                                context.out<float>() + row * classes);
                     });
  };
  return {.kernel = "couple_pairs_reference",
          .thread_scratch_bytes = 3 * classes * int64_t{sizeof(double)},
          .run = run};
}

}  // namespace

KernelRows coupling_kernels() { return {{&ir::kCouplePairs, plain<plan_coupling>}}; }

}  // namespace npu::cpu
