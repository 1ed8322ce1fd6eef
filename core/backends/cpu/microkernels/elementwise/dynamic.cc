#include "backends/cpu/microkernels/elementwise/strip.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"
#include "backends/cpu/microkernels/simd/vector_math.h"

namespace npu::cpu::NPU_ISA {
namespace {

// A comparison takes a few cycles, so several chains of them run side by side.
constexpr int kRangeChains = 4;

void find_range(const float* from, int64_t count, float* least, float* greatest) {
  const F32 infinity = splat<F32>(__builtin_inff());
  F32 low[kRangeChains]{};
  F32 high[kRangeChains]{};
  const auto take = [&](int chain, F32 values) NPU_INLINE_LAMBDA {
#ifdef NPU_NEON
    low[chain] = vminnmq_f32(values, low[chain]);
    high[chain] = vmaxq_f32(values, high[chain]);
#else
    low[chain] = min(values, low[chain]);
    high[chain] = max(high[chain], min(values, infinity));
#endif
  };
  for (; count >= kRangeChains * kLanes; count -= kRangeChains * kLanes) {
    NPU_UNROLL
    for (int chain = 0; chain < kRangeChains; ++chain, from += kLanes) take(chain, load<F32>(from));
  }
  for (; count >= kLanes; count -= kLanes, from += kLanes) take(0, load<F32>(from));
  if (count > 0) take(1, load_first<F32>(from, count));
  NPU_UNROLL
  for (int chain = 1; chain < kRangeChains; ++chain) {
    low[0] = min(low[chain], low[0]);
    high[0] = maximum(high[chain], high[0]);
  }
  *least = fold_lanes<float, kLanes>(low[0], kSmaller);
  *greatest = fold_lanes<float, kLanes>(min(high[0], infinity), kLarger);
}

void quantize_sample(const float* from, int64_t count, float inverse_scale, int32_t zero_point,
                     Element element, void* to) {
  const auto steps_of = [=](F32 values) NPU_INLINE_LAMBDA {
    return values * inverse_scale + static_cast<float>(zero_point);
  };
  F32 most = splat<F32>(127.0F);
  F32 least = splat<F32>(-128.0F);
  // Against a constant, GCC would compare and blend.
  keep_in_register(most);
  keep_in_register(least);
  // In this order a NaN becomes a number, for the conversion to be defined.
  const auto rounded = [&](F32 values) NPU_INLINE_LAMBDA {
    return round_ties_away(max(min(steps_of(values), most), least));
  };
  Strip strip{count, {from}, {1}, to};
  if (element == Element::kS16) {
    return map_vectors<float>(strip, [&](F32 values) NPU_INLINE_LAMBDA {
      return from_lanes<int16_t>(rounded(values) - zero_point);
    });
  }
  const auto flip = static_cast<int8_t>(element == Element::kU8 ? -128 : 0);
#ifdef NPU_NEON
  // Arm's conversions saturate, and narrow sixteen numbers for little more than the cost of four.
  auto* bytes = static_cast<int8_t*>(to);
  for (; count >= 16; count -= 16, from += 16, bytes += 16) {
    const auto lanes = [&](int at) NPU_INLINE_LAMBDA {
      return round_ties_away(steps_of(load<F32>(from + at)));
    };
    const int16x8_t low = vqmovn_high_s32(vqmovn_s32(lanes(0)), lanes(4));
    const int16x8_t high = vqmovn_high_s32(vqmovn_s32(lanes(8)), lanes(12));
    store(bytes, vqmovn_high_s16(vqmovn_s16(low), high) ^ flip);
  }
  strip = {count, {from}, {1}, bytes};
#endif
  map_vectors<float>(strip, [&](F32 values) NPU_INLINE_LAMBDA {
    return from_lanes<int8_t>(rounded(values)) ^ flip;
  });
}

}  // namespace

const DynamicMicrokernels dynamic_family{find_range, quantize_sample};

}  // namespace npu::cpu::NPU_ISA
