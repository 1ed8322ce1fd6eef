#include "backends/cpu/microkernels/elementwise/strip.h"
#include "backends/cpu/microkernels/microkernels.h"

#ifdef NPU_X86
#include "backends/cpu/microkernels/gemm/int8_x86.h"
#elif defined(NPU_DOTPROD) || defined(NPU_I8MM)
#include "backends/cpu/microkernels/gemm/int8_neon.h"
#else
#define NPU_NO_INT8_PRODUCTS
#endif

#if defined(NPU_VNNI) || defined(NPU_DOTPROD) || defined(NPU_I8MM)
#include "backends/cpu/microkernels/depthwise/int8_depthwise.h"
#define NPU_BYTE_DEPTHWISE &kInt8Depthwise<3>, &kInt8Depthwise<5>
#else
#define NPU_BYTE_DEPTHWISE nullptr
#endif

namespace npu::cpu::NPU_ISA {

#ifdef NPU_NO_INT8_PRODUCTS
constinit const Int8LinearMicrokernels int8_linear_family{};
#else
namespace {

void flip_signs(const void* from, int64_t count, void* to) {
  map_vectors<uint8_t, kVectorBytes>(
      {count, {from}, {1}, to}, [](Vector<uint8_t, kVectorBytes> bytes) { return bytes ^ 0x80; });
}

void find_row_terms(const Tile& shared, int32_t weight_zero_point, uint32_t* terms) {
  const Tile tile = shared;
  const auto zeros = static_cast<uint32_t>(tile.runs * tile.run_length * tile.input_zero_point);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const char* input = static_cast<const char*>(tile.input) + tile.input_offsets[row];
    ByteTotal total;
    for (int64_t run = 0; run < tile.runs; ++run) {
      total.add(input + tile.run_offsets[run], tile.run_length);
    }
    terms[row] = (zeros - total.get()) * static_cast<uint32_t>(weight_zero_point);
  }
}

}  // namespace

constinit const Int8LinearMicrokernels int8_linear_family{
    list_of(kInt8Gemms), kInt8Input, kSaturates, flip_signs, find_row_terms, {NPU_BYTE_DEPTHWISE}};
#endif

}  // namespace npu::cpu::NPU_ISA
