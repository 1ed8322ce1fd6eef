#pragma once

// The integer products of block_linear.cc, for each instruction set. A group of 16 weights comes as
// four quads, which are vectors with four bytes of one column in each lane.

#include "backends/cpu/microkernels/gemm/tile_rows.h"

#ifdef NPU_X86
#include "backends/cpu/microkernels/gemm/int16_vectors.h"
#elif defined(NPU_DOTPROD) || defined(NPU_I8MM)
#include "backends/cpu/microkernels/simd/neon_products.h"
#endif

namespace npu::cpu::NPU_ISA {

using Quads = U32[4];

#if defined(NPU_VNNI) || defined(NPU_DOTPROD) || defined(NPU_I8MM) || \
    !(defined(NPU_X86) || defined(NPU_NEON))
inline constexpr bool kSumsInWords = false;
#else
// Products are added in 16 bits first, which takes more care if the weights are whole bytes.
inline constexpr bool kSumsInWords = true;
#endif

// Arm multiplies signed bytes, so there whole bytes of weights lose this much.
inline constexpr int32_t kByteOffset = kIsNeon ? 128 : 0;

#ifdef NPU_X86

template <bool kHasBytes>
NPU_INLINE void add_group(S32& sums, const Quads& quads, const int8_t* inputs) {
  using V = Int16Vectors<kVectorBytes>;
  const auto four = [=](int quad) NPU_INLINE_LAMBDA {
    return (V::S16)splat<S32>(load<int32_t>(inputs + 4 * quad));
  };
  if constexpr (!kSumsInWords) {
    NPU_UNROLL
    for (int quad = 0; quad < 4; ++quad)
      sums = (S32)V::add_byte_products((V::Wrapping)sums, (V::S16)quads[quad], four(quad));
  } else {
    NPU_UNROLL
    for (int shift = 0; shift < (kHasBytes ? 8 : 4); shift += 4) {
      V::S16 pairs{};
      NPU_UNROLL
      for (int quad = 0; quad < 4; ++quad) {
        const U32 nibbles = kHasBytes ? quads[quad] >> shift & 0x0F0F0F0F : quads[quad];
        pairs += V::byte_pair_products((V::S16)nibbles, four(quad));
      }
      sums += (S32)V::pair_products(pairs, splat<V::S16>(static_cast<int16_t>(1 << shift)));
    }
  }
}

#elif defined(NPU_DOTPROD) || defined(NPU_I8MM)

template <bool kHasBytes>
NPU_INLINE void add_group(S32& sums, const Quads& quads, const int8_t* inputs) {
  const auto group = load<int8x16_t>(inputs);
  for_each_index<4>([&]<int kQuad>()
                        NPU_INLINE_LAMBDA { sdot_lane<kQuad>(sums, quads[kQuad], group); });
}

#elif defined(NPU_NEON)

template <bool kHasBytes>
NPU_INLINE void add_group(S32& sums, const Quads& quads, const int8_t* inputs) {
  const auto group = load<S32>(inputs);
  // So many products fit 16 bits.
  constexpr int kAtOnce = kHasBytes ? 2 : 4;
  NPU_UNROLL
  for (int first = 0; first < 4; first += kAtOnce) {
    int16x8_t low{};
    int16x8_t high{};
    NPU_UNROLL
    for (int quad = first; quad < first + kAtOnce; ++quad) {
      const auto weights = (int8x16_t)quads[quad];
      const auto four = (int8x16_t)splat<S32>(group[quad]);
      low = quad == first ? vmull_s8(vget_low_s8(weights), vget_low_s8(four))
                          : vmlal_s8(low, vget_low_s8(weights), vget_low_s8(four));
      high = quad == first ? vmull_high_s8(weights, four) : vmlal_high_s8(high, weights, four);
    }
    sums = kHasBytes ? sums + vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high))
                     : vpadalq_s16(sums, vpaddq_s16(low, high));
  }
}

#else

template <bool kHasBytes>
NPU_INLINE void add_group(S32& sums, const Quads& quads, const int8_t* inputs) {
  for (int at = 0; at < 16; ++at)
    sums += bit_cast<S32>(quads[at / 4] >> (at % 4 * 8) & 255) * int32_t{inputs[at]};
}

#endif

// How the kernel for many rows keeps a group, and adds its products to a block's sums.
#ifdef NPU_I8MM

// A vector holds eight weights of two columns, and the sums are squares of two rows by two columns.
struct ManyRows {
  NPU_INLINE static void arrange(Quads& quads) {
    const Quads paired = {vzip1q_u32(quads[0], quads[1]), vzip2q_u32(quads[0], quads[1]),
                          vzip1q_u32(quads[2], quads[3]), vzip2q_u32(quads[2], quads[3])};
    __builtin_memcpy(quads, paired, sizeof paired);
  }

  template <bool kHasBytes, int kRows, int kVectors>
  NPU_INLINE static void add_block(const Quads*& groups, const int8_t* (&inputs)[kRows],
                                   int64_t first, int64_t end, S32 (&sums)[kRows][kVectors]) {
    constexpr int kPairs = (kRows + 1) / 2;
    S32 squares[kPairs][kVectors][2]{};
    do {
      NPU_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        const auto upper = load<int64x2_t>(inputs[2 * pair] + first);
        const auto lower = load<int64x2_t>(inputs[min(2 * pair + 1, kRows - 1)] + first);
        const int64x2_t halves[2] = {vzip1q_s64(upper, lower), vzip2q_s64(upper, lower)};
        NPU_UNROLL
        for (int at = 0; at < 4 * kVectors; ++at) {
          const int vector = at % kVectors;
          const int quad = at / kVectors;
          smmla(squares[pair][vector][quad % 2], halves[quad / 2], groups[vector][quad]);
        }
      }
      groups += kVectors;
    } while ((first += 16) != end);
    NPU_UNROLL
    for (int at = 0; at < kRows * kVectors; ++at) {
      const int row = at / kVectors;
      const auto left = (int64x2_t)squares[row / 2][at % kVectors][0];
      const auto right = (int64x2_t)squares[row / 2][at % kVectors][1];
      sums[row][at % kVectors] +=
          (S32)(row % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right));
    }
  }
};

#else

struct ManyRows {
  NPU_INLINE static void arrange(Quads& /*quads*/) {}

  template <bool kHasBytes, int kRows, int kVectors>
  NPU_INLINE static void add_block(const Quads*& groups, const int8_t* (&inputs)[kRows],
                                   int64_t first, int64_t end, S32 (&sums)[kRows][kVectors]) {
    do {
#ifdef NPU_VNNI
      // Quad by quad, no product waits for the one before it, and few weights are in registers.
      using V = Int16Vectors<kVectorBytes>;
      NPU_UNROLL
      for (int at = 0; at < 4 * kRows; ++at) {
        const int quad = at / kRows;
        const auto four = (V::S16)splat<S32>(load<int32_t>(inputs[at % kRows] + first + 4 * quad));
        NPU_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          S32& sum = sums[at % kRows][vector];
          sum = (S32)V::add_byte_products((V::Wrapping)sum, (V::S16)groups[vector][quad], four);
        }
      }
#else
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        NPU_UNROLL
        for (int vector = 0; vector < kVectors; ++vector)
          add_group<kHasBytes>(sums[row][vector], groups[vector], inputs[row] + first);
      }
#endif
      groups += kVectors;
      keep_in_register(first += 16);
    } while (first != end);
  }
};

#endif

}  // namespace npu::cpu::NPU_ISA
