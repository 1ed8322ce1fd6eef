#pragma once

namespace npu::cpu {

struct LinearMicrokernels {};

}  // namespace npu::cpu
