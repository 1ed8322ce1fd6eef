#include "backends/cpu/microkernels/elementwise/strip.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"

#ifdef NPU_NEON
#include "backends/cpu/microkernels/gemm/int16_neon.h"
#else
#include "backends/cpu/microkernels/gemm/int16_paired.h"
#endif

namespace npu::cpu::NPU_ISA {
namespace {

void centre(const void* from, Element element, int32_t zero_point, int64_t count, int16_t* to) {
  using V = Int16Vectors<kVectorBytes>;
  if (element == Element::kS16) {
    __builtin_memcpy(to, from, count * sizeof(int16_t));
    return;
  }
  const ByteCentrer<kVectorBytes> centred(element, zero_point);
  const auto* bytes = static_cast<const uint8_t*>(from);
  if (count < V::kChannels) {
    return store_first(to, centred(load_first<V::Bytes>(bytes, count)), count);
  }
  cover<V::kChannels>(count,
                      [&](int64_t at) { store(to + at, centred(load<V::Bytes>(bytes + at))); });
}

void find_range(const float* from, int64_t count, float* least, float* greatest) {
  F32 low{};
  F32 high{};
  for (int64_t at = 0; at < count; at += kLanes) {
    const F32 values =
        count - at >= kLanes ? load<F32>(from + at) : load_first<F32>(from + at, count - at);
    low = min(values, low);
    high = max(high, min(values, splat<F32>(__builtin_inff())));
  }
  *least = fold_lanes<float, kLanes>(low, kSmaller);
  *greatest = fold_lanes<float, kLanes>(high, kLarger);
}

void quantize(const float* from, int64_t count, float inverse_scale, int32_t zero_point,
              int16_t* to) {
  const auto convert_values = [&](F32 values) {
    // In this order a NaN becomes a number, for the conversion to be defined.
    const F32 steps =
        max(min(values * inverse_scale + static_cast<float>(zero_point), splat<F32>(127.0F)),
            splat<F32>(-128.0F));
    const S32 whole = convert<S32>(steps);
    const S32 rounded = whole + convert<S32>((steps - convert<F32>(whole)) * 2);
    return convert<Vector<int16_t>>(rounded - zero_point);
  };
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) store(to + at, convert_values(load<F32>(from + at)));
  if (at < count)
    store_first(to + at, convert_values(load_first<F32>(from + at, count - at)), count - at);
}

}  // namespace

constinit const Int16LinearMicrokernels int16_linear_family{list_of(kGemms), list_of(kDepthwise),
                                                            centre, find_range, quantize};

}  // namespace npu::cpu::NPU_ISA
