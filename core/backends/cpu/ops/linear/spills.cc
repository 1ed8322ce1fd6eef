#include "backends/cpu/ops/linear/spills.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <utility>
#include <vector>

#include "backends/cpu/ops/linear/problem.h"

namespace npu::cpu {
namespace {

constexpr int64_t kMostSampledPairs = 1 << 11;

bool may_saturate(int64_t first, int64_t second) { return std::abs(first + second) > 128; }

}  // namespace

double spilled_share(const ir::Operands& operands, const TileMicrokernel& kernel) {
  const WeightLayout layout(operands);
  const ir::Value& weights = operands.in[1];
  const auto* bytes = weights.data->data<uint8_t>();
  const int flip = weights.type == ir::Type::kU8 ? 0x80 : 0;
  const auto weight = [&](int64_t index) { return static_cast<int8_t>(bytes[index] ^ flip); };
  const int64_t starts = weights.elements() - layout.depth_stride;
  const int64_t stride = starts / kMostSampledPairs | 1;
  int sampled = 0;
  int spilled = 0;
  for (int64_t index = 0; index < starts; index += stride, ++sampled) {
    spilled += may_saturate(weight(index), weight(index + layout.depth_stride)) ? 1 : 0;
  }
  return 1 - std::pow(1 - spilled / std::max<double>(sampled, 1), 2 * kernel.columns);
}

// After the panels come the start of each one's record and the end of the last, and then the
// records: Spills::sums, and Spills::steps.
Buffer PackedPanels::spill(Buffer panels, bool saturates) const {
  const int64_t steps_per_run = bytes_each / (runs * columns * step_depth);
  const int step_bits = std::countr_zero(static_cast<uint64_t>(step_depth));
  std::vector<int64_t> starts{0};
  std::vector<int32_t> records;
  auto* weights = panels.data<int8_t>();
  for (int64_t panel = 0; panel < count; ++panel) {
    const auto sums = std::ssize(records);
    records.resize(sums + columns);
    for (int64_t step = 0; step < runs * steps_per_run; ++step) {
      bool has_spilled = false;
      for (int64_t at = 0; at < columns * step_depth; at += 2, weights += 2) {
        records[sums + (at >> step_bits)] += weights[0] + weights[1];
        if (!saturates || !may_saturate(weights[0], weights[1])) continue;
        if (!std::exchange(has_spilled, true)) {
          records.push_back(static_cast<int32_t>(step / steps_per_run));
          records.push_back(static_cast<int32_t>(step % steps_per_run * step_depth));
          records.resize(records.size() + columns);
        }
        reinterpret_cast<int8_t*>(records.data() + records.size() - columns)[at] =
            std::exchange(weights[0], 0);
      }
    }
    starts.push_back(std::ssize(records));
  }
  const int64_t start_bytes = std::ssize(starts) * int64_t{sizeof(int64_t)};
  const int64_t record_bytes = std::ssize(records) * int64_t{sizeof(int32_t)};
  Buffer whole(panels.size() + start_bytes + record_bytes);
  copy_bytes(whole.data(), panels.data(), panels.size());
  copy_bytes(whole.data() + panels.size(), starts.data(), start_bytes);
  copy_bytes(whole.data() + panels.size() + start_bytes, records.data(), record_bytes);
  return whole;
}

Spills PackedPanels::spills_of(const Buffer& spilled, int64_t panel) const {
  const auto* starts = reinterpret_cast<const int64_t*>(spilled.data() + count * bytes_each);
  const auto* records = reinterpret_cast<const int32_t*>(starts + count + 1);
  return {records + starts[panel], records + starts[panel] + columns, records + starts[panel + 1]};
}

}  // namespace npu::cpu
