#include "backends/cpu/ops/elementwise/choose_scale.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>

#include "backends/cpu/microkernels/microkernels.h"

namespace npu::cpu {
namespace {

void find_range_plainly(const float* from, int64_t count, float* least, float* greatest) {
  for (int64_t at = 0; at < count; ++at) {
    *least = std::min(*least, from[at]);
    *greatest = std::max(*greatest, std::isnan(from[at]) ? INFINITY : from[at]);
  }
}

template <class Beats>
void keep_extreme(std::atomic<float>& extreme, float value, Beats beats) {
  float known = extreme;
  while (beats(value, known) && !extreme.compare_exchange_weak(known, value)) {
  }
}

}  // namespace

RealRange find_range(const StepContext& context, const float* values, int64_t count,
                     const Microkernels* fast) {
  const auto find = fast != nullptr ? fast->dynamic.find_range : find_range_plainly;
  std::atomic<float> least = 0;
  std::atomic<float> greatest = 0;
  context.parallel(count, fast != nullptr ? 0.3 : 3,
                   [&](int64_t begin, int64_t end, int /*thread_index*/) {
                     float low = 0;
                     float high = 0;
                     find(values + begin, end - begin, &low, &high);
                     keep_extreme(least, low, std::less());
                     keep_extreme(greatest, high, std::greater());
                   });
  return {least, greatest};
}

ir::Scaling choose_scale(const StepContext& context, int64_t count, const Microkernels* fast) {
  const auto [least, greatest] = find_range(context, context.in<float>(0), count, fast);
  const float scale = least == greatest ? 1 : (greatest - least) / UINT8_MAX;
  return {scale, ir::round_to_even(-least / scale, 0, {0, UINT8_MAX})};
}

}  // namespace npu::cpu
