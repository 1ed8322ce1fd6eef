#include "backends/cpu/microkernels/elementwise/strip.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"

#ifdef NPU_NEON
#include "backends/cpu/microkernels/gemm/int16_neon.h"
#else
#include "backends/cpu/microkernels/gemm/int16_paired.h"
#endif
#if !defined(NPU_VNNI) && !defined(NPU_AVX512)
#include "backends/cpu/microkernels/gemm/int16_winograd.h"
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

#if defined(NPU_VNNI) || defined(NPU_AVX512)
constexpr const ExactWinogradMicrokernel* kExactSizes[2] = {};
#endif

}  // namespace

constinit const Int16LinearMicrokernels int16_linear_family{
    list_of(kGemms), list_of(kDepthwise), centre, {kExactSizes[0], kExactSizes[1]}};

}  // namespace npu::cpu::NPU_ISA
