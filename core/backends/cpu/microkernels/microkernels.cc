#include "backends/cpu/microkernels/microkernels.h"

#define NPU_SPELL(name) #name
#define NPU_SPELL_VALUE(name) NPU_SPELL(name)

namespace npu::cpu::NPU_ISA {

extern const Microkernels kMicrokernels;
constinit const Microkernels kMicrokernels{
    NPU_SPELL_VALUE(NPU_ISA),
#define NPU_MICROKERNEL_FAMILY(Family, member) NPU_ISA::member##_family,
#include "backends/cpu/microkernels/families.inc"
#undef NPU_MICROKERNEL_FAMILY
};

// See Isa::reproducible. These hide the families whose results depend on the width of a vector.
namespace reproducible {
using namespace NPU_ISA;
constexpr WinogradMicrokernels winograd_family{};
#ifdef NPU_SOFTWARE_FMA
// The plain depthwise kernel adds in the same order, and is much less code.
constexpr DepthwiseBlockMicrokernels depthwise_blocks_family{};
#endif

extern const Microkernels kMicrokernels;
constinit const Microkernels kMicrokernels{
    NPU_SPELL_VALUE(NPU_ISA),
#define NPU_MICROKERNEL_FAMILY(Family, member) reproducible::member##_family,
#include "backends/cpu/microkernels/families.inc"
#undef NPU_MICROKERNEL_FAMILY
};
}  // namespace reproducible

}  // namespace npu::cpu::NPU_ISA
