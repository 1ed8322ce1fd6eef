#include "backends/cpu/ops/conv/spills.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/ops/conv/problem.h"

namespace npu::cpu {
namespace {

constexpr int64_t kMostSampledPairs = 1 << 11;

bool may_saturate(int64_t first, int64_t second) { return std::abs(first + second) > 128; }

// These are written with vectors, since they would else be a quarter of a load.
using Pairs [[gnu::vector_size(16)]] = int16_t;
using Fours [[gnu::vector_size(16)]] = int32_t;
using Bits [[gnu::vector_size(16)]] = uint32_t;

Pairs add_neighbours(const int8_t* weights) {
  Bits bytes;
  std::memcpy(&bytes, weights, sizeof bytes);
  return ((Pairs)(bytes << 8) >> 8) + ((Pairs)bytes >> 8);
}

bool has_large_pair(const int8_t* weights, int64_t count) {
  Pairs is_large{};
  for (int64_t at = 0; at < count; at += sizeof(Pairs)) {
    const Pairs pairs = add_neighbours(weights + at);
    is_large |= (pairs > 128) | (pairs < -128);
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

void PackedPanels::sum_columns(std::byte* packed, int64_t panel) const {
  // The sums of so many pairs fit 16 bits.
  constexpr int64_t kMostSteps = 128;
  const auto* weights = reinterpret_cast<const int8_t*>(packed + panel * bytes_each);
  auto* sums = reinterpret_cast<uint32_t*>(packed + record_offset(panel));
  std::memset(sums, 0, record_offset(1) - record_offset(0));
  const int64_t step_bytes = columns * step_depth;
  for (int64_t first = 0; first < bytes_each; first += kMostSteps * step_bytes) {
    const int64_t end = std::min(first + kMostSteps * step_bytes, bytes_each);
    for (int64_t place = 0; place < step_bytes; place += sizeof(Pairs)) {
      Pairs pairs{};
      for (int64_t at = first + place; at < end; at += step_bytes)
        pairs += add_neighbours(weights + at);
      const Fours fours = ((Fours)((Bits)pairs << 16) >> 16) + ((Fours)pairs >> 16);
      for (int lane = 0; lane < 4; ++lane)
        sums[(place / 4 + lane) >> (step_depth / 8)] += fours[lane];
    }
  }
}

Buffer PackedPanels::spill(const Buffer& packed) const {
  const int64_t step_bytes = columns * step_depth;
  const int64_t steps_per_run = bytes_each / (runs * step_bytes);
  std::vector<int64_t> large_steps;
  for (int64_t step = 0; step < count * runs * steps_per_run; ++step) {
    if (has_large_pair(packed.data<int8_t>() + step * step_bytes, step_bytes))
      large_steps.push_back(step);
  }
  const int64_t spilled_bytes = 2 * int64_t{sizeof(int32_t)} + step_bytes;
  Buffer safe(packed.size() + std::ssize(large_steps) * spilled_bytes);
  copy_bytes(safe.data(), packed.data(), packed.size());
  int64_t offset = packed.size();
  for (const int64_t step : large_steps) {
    const int64_t panel = step / (runs * steps_per_run);
    auto* bounds = reinterpret_cast<int64_t*>(safe.data() + record_offset(panel + 1)) - 2;
    if (bounds[1] == 0) bounds[0] = offset;
    auto* place = reinterpret_cast<int32_t*>(safe.data() + offset);
    place[0] = static_cast<int32_t>(step / steps_per_run % runs);
    place[1] = static_cast<int32_t>(step % steps_per_run * step_depth);
    auto* spilled = reinterpret_cast<int8_t*>(place + 2);
    int8_t* weights = safe.data<int8_t>() + step * step_bytes;
    std::memset(spilled, 0, step_bytes);
    for (int64_t at = 0; at < step_bytes; at += 2) {
      if (may_saturate(weights[at], weights[at + 1])) spilled[at] = std::exchange(weights[at], 0);
    }
    bounds[1] = offset += spilled_bytes;
  }
  return safe;
}

}  // namespace npu::cpu
