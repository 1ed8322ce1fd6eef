#include "backends/cpu/ops/conv/spills.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "backends/cpu/ops/conv/problem.h"

namespace npu::cpu {
namespace {

constexpr int64_t kMostSampledPairs = 1 << 11;

bool may_saturate(int64_t first, int64_t second) { return std::abs(first + second) > 128; }

// Adds each four weights to a sum, and tells whether any pair may saturate. Written with vectors,
// since it would else be a quarter of a load.
bool add_up_in_fours(const int8_t* weights, std::span<int32_t> sums) {
  using Pairs [[gnu::vector_size(16)]] = int16_t;
  using Fours [[gnu::vector_size(16)]] = int32_t;
  using Bits [[gnu::vector_size(16)]] = uint32_t;
  Pairs is_large{};
  for (size_t at = 0; at < sums.size(); at += 4) {
    Bits bytes;
    Fours fours;
    std::memcpy(&bytes, weights + 4 * at, sizeof bytes);
    std::memcpy(&fours, &sums[at], sizeof fours);
    const Pairs pairs = ((Pairs)(bytes << 8) >> 8) + ((Pairs)bytes >> 8);
    is_large |= (pairs > 128) | (pairs < -128);
    fours += ((Fours)((Bits)pairs << 16) >> 16) + ((Fours)pairs >> 16);
    std::memcpy(&sums[at], &fours, sizeof fours);
  }
  const auto flags = (Bits)is_large;
  return (flags[0] | flags[1] | flags[2] | flags[3]) != 0;
}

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
  const int64_t step_bytes = columns * step_depth;
  std::vector<int64_t> starts{0};
  std::vector<int32_t> records;
  std::vector<int32_t> sums_of_four(step_bytes / 4);
  auto* weights = panels.data<int8_t>();
  for (int64_t panel = 0; panel < count; ++panel) {
    const auto sums = std::ssize(records);
    records.resize(sums + columns);
    for (int64_t step = 0; step < runs * steps_per_run; ++step, weights += step_bytes) {
      const bool has_large_pair = add_up_in_fours(weights, sums_of_four);
      if (!saturates || !has_large_pair) continue;
      records.push_back(static_cast<int32_t>(step / steps_per_run));
      records.push_back(static_cast<int32_t>(step % steps_per_run * step_depth));
      records.resize(records.size() + columns);
      auto* spilled = reinterpret_cast<int8_t*>(records.data() + records.size() - columns);
      for (int64_t at = 0; at < step_bytes; at += 2) {
        if (may_saturate(weights[at], weights[at + 1])) spilled[at] = std::exchange(weights[at], 0);
      }
    }
    for (int64_t at = 0; at < step_bytes; at += 4) {
      records[sums + at / step_depth] += std::exchange(sums_of_four[at / 4], 0);
    }
    starts.push_back(std::ssize(records));
  }
  const int64_t start_bytes = std::ssize(starts) * int64_t{sizeof(int64_t)};
  const int64_t record_bytes = std::ssize(records) * int64_t{sizeof(int32_t)};
  const int64_t panel_bytes = count * bytes_each;
  if (start_bytes + record_bytes > least_record_bytes()) {
    Buffer larger(panel_bytes + start_bytes + record_bytes);
    copy_bytes(larger.data(), panels.data(), panel_bytes);
    panels = std::move(larger);
  }
  copy_bytes(panels.data() + panel_bytes, starts.data(), start_bytes);
  copy_bytes(panels.data() + panel_bytes + start_bytes, records.data(), record_bytes);
  return panels;
}

}  // namespace npu::cpu
