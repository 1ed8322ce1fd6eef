#pragma once

// Operands of the kernels that multiply int16 values.

#include "backends/cpu/microkernels/gemm/int16_vectors.h"
#include "backends/cpu/microkernels/gemm/linear.h"

namespace npu::cpu::NPU_ISA {

// Loads bytes of either sign as int16, less their zero point. Flipping the top bit of a u8 gives
// the s8 that is 128 less.
template <int kBytes>
class ByteCentrer {
  using V = Int16Vectors<kBytes>;

 public:
  NPU_INLINE ByteCentrer(Element element, int32_t zero_point)
      : flip_(splat<typename V::Bytes>(static_cast<uint8_t>(element == Element::kU8 ? 0x80 : 0))),
        zero_(splat<typename V::S16>(
            static_cast<int16_t>(zero_point - (element == Element::kU8 ? 128 : 0)))) {}

  NPU_INLINE typename V::S16 operator()(typename V::Bytes bytes) const {
    return V::widen_signed(bytes ^ flip_) - zero_;
  }

 private:
  typename V::Bytes flip_;
  typename V::S16 zero_;
};

// One step of depth, for a vector of columns from `first_column` on. Columns past the block's may
// hold anything, since their results are dropped; steps past its depth are zero.
template <int kBytes>
NPU_INLINE typename Int16Vectors<kBytes>::S16 weights_at(const WeightBlock& block, int64_t k,
                                                         int64_t first_column = 0) {
  using V = Int16Vectors<kBytes>;
  using S16 = typename V::S16;
  const int64_t columns = min<int64_t>(block.columns - first_column, V::kChannels);
  if (k >= block.depth || columns <= 0) return S16{};
  const int64_t first = k * block.depth_stride + first_column * block.column_stride;
  if (block.element == Element::kS16) {
    const int16_t* words = static_cast<const int16_t*>(block.data) + first;
    if (block.column_stride == 1) return load_first<S16>(words, columns);
    S16 gathered{};
    for (int64_t column = 0; column < columns; ++column) {
      gathered[column] = words[column * block.column_stride];
    }
    return gathered;
  }
  const ByteCentrer<kBytes> centred(block.element, block.zero_point);
  const uint8_t* row = static_cast<const uint8_t*>(block.data) + first;
  if (block.column_stride == 1 && columns == V::kChannels) {
    return centred(load<typename V::Bytes>(row));
  }
  uint8_t gathered[V::kChannels] = {};
  for (int64_t column = 0; column < columns; ++column) {
    gathered[column] = row[column * block.column_stride];
  }
  return centred(load<typename V::Bytes>(gathered));
}

// Packed weights are int16, or s8 that are widened as they are read: a few more instructions, for
// half the memory.
template <int kBytes, class Weight>
NPU_INLINE void store_weights(Weight* to, typename Int16Vectors<kBytes>::S16 weights) {
  if constexpr (sizeof(Weight) == 1) {
    store(to, Int16Vectors<kBytes>::narrow(weights));
  } else {
    store(to, weights);
  }
}

template <class Weight, int kBytes>
NPU_INLINE typename Int16Vectors<kBytes>::S16 load_weights(const Weight* from) {
  using V = Int16Vectors<kBytes>;
  if constexpr (sizeof(Weight) == 1) {
    return V::widen_signed(load<typename V::Bytes>(from));
  } else {
    return load<typename V::S16>(from);
  }
}

}  // namespace npu::cpu::NPU_ISA
