#pragma once

#include "backends/cpu/kernels/linear.h"
#include "backends/cpu/kernels/simd.h"

namespace npu::cpu::NPU_ISA {

// Each step has kDepth weights for each column, as s8. Of every 8 columns the first kLow come in
// the first half of a step, and the others in its second: see words.h.
template <int kColumns, int kDepth, int kLow>
void pack_byte_weights(const WeightBlock& shared, void* packed) {
  using Step = Vector<uint8_t, kDepth>;
  constexpr int64_t kStepBytes = int64_t{kColumns} * kDepth;
  const WeightBlock block = shared;
  const uint8_t flip = block.element == Element::kU8 ? 0x80 : 0;
  if (block.columns < kColumns || block.depth % kDepth != 0) {
    __builtin_memset(packed, 0, (block.depth + kDepth - 1) / kDepth * kStepBytes);
  }
  for (int64_t column = 0; column < block.columns; ++column) {
    const auto* from = static_cast<const uint8_t*>(block.data) + column * block.column_stride;
    const int64_t place = column % 8 / kLow * (kColumns / 2) + column / 8 * kLow + column % kLow;
    auto* to = static_cast<uint8_t*>(packed) + place * kDepth;
    int64_t k = 0;
    for (; block.depth_stride == 1 && k + kDepth <= block.depth; k += kDepth) {
      store(to + k * kColumns, load<Step>(from + k) ^ flip);
    }
    for (; k < block.depth; ++k) {
      to[k / kDepth * kStepBytes + k % kDepth] = from[k * block.depth_stride] ^ flip;
    }
  }
}

}  // namespace npu::cpu::NPU_ISA
