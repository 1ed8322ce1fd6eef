#include "backends/cpu/kernels/microkernels.h"

#define NPU_SPELL(name) #name
#define NPU_SPELL_VALUE(name) NPU_SPELL(name)

namespace npu::cpu::NPU_ISA {

extern const Microkernels kMicrokernels;
constinit const Microkernels kMicrokernels{
    NPU_SPELL_VALUE(NPU_ISA),
#define NPU_MICROKERNEL_FAMILY(Family, member) NPU_ISA::member##_family,
#include "backends/cpu/kernels/families.inc"
#undef NPU_MICROKERNEL_FAMILY
};

}  // namespace npu::cpu::NPU_ISA
