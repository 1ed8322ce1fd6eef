NPU_MICROKERNEL_FAMILY(LinearMicrokernels, linear)
NPU_MICROKERNEL_FAMILY(CopyMicrokernels, copy)
