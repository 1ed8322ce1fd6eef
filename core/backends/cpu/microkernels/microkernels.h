#pragma once

// The one table of microkernels, which dispatch, tests and benchmarks all read.
//
// Every .cc file in this folder is compiled once for each instruction set, with NPU_ISA naming the
// namespace that its code goes in. Such a file must not call an inline function or a template from
// outside that namespace, the standard library's included: the linker would keep one copy of it,
// perhaps the one with instructions that the CPU lacks.
//
// A family is a header with a struct of function pointers, a .cc file that fills it in, and a line
// in families.inc. Microkernels take sizes and strides in elements, and touch nothing past them.

#include "backends/cpu/microkernels/copy.h"
#include "backends/cpu/microkernels/depthwise/depthwise_blocks.h"
#include "backends/cpu/microkernels/elementwise/dynamic.h"
#include "backends/cpu/microkernels/elementwise/elementwise.h"
#include "backends/cpu/microkernels/elementwise/rounded.h"
#include "backends/cpu/microkernels/gemm/compressed.h"
#include "backends/cpu/microkernels/gemm/linear.h"
#include "backends/cpu/microkernels/gemm/winograd.h"
#include "backends/cpu/microkernels/lstm.h"
#include "backends/cpu/microkernels/pixels.h"
#include "backends/cpu/microkernels/pool.h"
#include "backends/cpu/microkernels/resize.h"
#include "backends/cpu/microkernels/rows.h"
#include "backends/cpu/microkernels/spiking.h"

namespace npu::cpu {

struct Microkernels {
  const char* isa;
#define NPU_MICROKERNEL_FAMILY(Family, member) const Family& member;
#include "backends/cpu/microkernels/families.inc"
#undef NPU_MICROKERNEL_FAMILY
};

#ifdef NPU_ISA
namespace NPU_BASE_ISA {
#define NPU_MICROKERNEL_FAMILY(Family, member) extern const Family member##_family;
#include "backends/cpu/microkernels/families.inc"
#undef NPU_MICROKERNEL_FAMILY
}  // namespace NPU_BASE_ISA

// An instruction set with a base takes from it all the families that are not declared here.
namespace NPU_ISA {
using namespace NPU_BASE_ISA;
#ifndef NPU_SOFTWARE_FMA
extern const BlockLinearMicrokernels block_linear_family;
extern const Int8LinearMicrokernels int8_linear_family;
#endif
#ifdef NPU_VNNI
extern const Int16LinearMicrokernels int16_linear_family;
#endif
#ifdef NPU_SOFTWARE_FMA
extern const CompressedMicrokernels compressed_family;
extern const FloatLinearMicrokernels float_linear_family;
extern const FloatUnaryMicrokernels float_unary_family;
extern const LstmMicrokernels lstm_family;
extern const ResizeMicrokernels resize_family;
extern const RowMicrokernels rows_family;
#endif
}  // namespace NPU_ISA
#endif

}  // namespace npu::cpu
