#include "backends/cpu/kernels/microkernels.h"
#include "backends/cpu/kernels/simd.h"

namespace npu::cpu::NPU_ISA {

const LinearMicrokernels linear_family{};

}  // namespace npu::cpu::NPU_ISA
