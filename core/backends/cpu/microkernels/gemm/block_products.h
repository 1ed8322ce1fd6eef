#pragma once

// The integer products of block_linear.cc, for each instruction set. A group of 16 weights comes as
// four quads, which are vectors with four bytes of one column in each lane.

#include <type_traits>

#include "backends/cpu/microkernels/gemm/tile_rows.h"

#ifdef NPU_X86
#include "backends/cpu/microkernels/gemm/int16_vectors.h"
#elif defined(NPU_DOTPROD) || defined(NPU_I8MM)
#include "backends/cpu/microkernels/gemm/neon_loop.h"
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

// Arm multiplies signed bytes, so this is subtracted from 8-bit weights there.
inline constexpr int32_t kByteOffset = kIsNeon ? 128 : 0;

#ifdef NPU_X86

template <bool kHasBytes>
NPU_INLINE void add_group(S32& sums, const Quads& quads, const char* inputs) {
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
NPU_INLINE void add_group(S32& sums, const Quads& quads, const char* inputs) {
  const auto group = load<int8x16_t>(inputs);
  for_each_index<4>([&]<int kQuad>()
                        NPU_INLINE_LAMBDA { sdot_lane<kQuad>(sums, quads[kQuad], group); });
}

#elif defined(NPU_NEON)

template <bool kHasBytes>
NPU_INLINE void add_group(S32& sums, const Quads& quads, const char* inputs) {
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
NPU_INLINE void add_group(S32& sums, const Quads& quads, const char* inputs) {
  for (int at = 0; at < 16; ++at)
    sums += bit_cast<S32>(quads[at / 4] >> (at % 4 * 8) & 255) * int32_t{load<int8_t>(inputs + at)};
}

#endif

template <int kCount>
NPU_INLINE void take_scales(const char*& weights, F32 (&scales)[kCount]) {
#if defined(NPU_DOTPROD) || defined(NPU_I8MM)
  int8x16_t loaded[kCount];
  load_next(weights, loaded);
  NPU_UNROLL
  for (int part = 0; part < kCount; ++part) scales[part] = (F32)loaded[part];
#else
  NPU_UNROLL
  for (F32& part : scales) part = load<F32>(weights), weights += kVectorBytes;
#endif
}

// The kernel for many rows works on a strip of rows by so many vectors of columns.
inline constexpr int kStripRows = kLanes == 16 ? 6 : kIsNeon ? 4 : kLanes == 8 ? 3 : 2;
inline constexpr int kStripVectors = 2;

#ifdef NPU_I8MM

// A vector of sums is a square of two rows by two columns. So a strip's rows come in pairs, whose
// inputs alternate every eight bytes, and whose factors each stand twice.
struct BlockSums {
  static constexpr int kJoined = 2;
  static constexpr int kDown = kStripRows / 2;
  static constexpr int kAcross = kStripVectors * 2;

  template <class V>
  NPU_INLINE static void row_factors(const char* factors, V (&pairs)[kDown]) {
    NPU_UNROLL
    for (int pair = 0; pair < kDown; ++pair) pairs[pair] = load<V>(factors + pair * kVectorBytes);
  }
  NPU_INLINE static U32 column_factors(U32 columns, int half) {
    return (U32)splat<uint64x2_t>(((uint64x2_t)columns)[half]);
  }
  NPU_INLINE static void arrange(Quads& quads) {
    const Quads paired = {vzip1q_u32(quads[0], quads[1]), vzip2q_u32(quads[0], quads[1]),
                          vzip1q_u32(quads[2], quads[3]), vzip2q_u32(quads[2], quads[3])};
    __builtin_memcpy(quads, paired, sizeof paired);
  }

  template <bool kHasBytes>
  NPU_INLINE static void add(const char*& weights, const char*& inputs,
                             S32 (&sums)[kDown][kAcross]) {
    int8x16_t halves[kDown][2];
    NPU_UNROLL
    for (auto& pair : halves) load_next(inputs, pair);
    NPU_UNROLL
    for (int vector = 0; vector < kStripVectors; ++vector) {
      int8x16_t quads[4];
      load_next(weights, quads);
      NPU_UNROLL
      for (int at = 0; at < 4 * kDown; ++at) {
        const int pair = at % kDown;
        const int quad = at / kDown;
        smmla(sums[pair][2 * vector + quad % 2], halves[pair][quad / 2], quads[quad]);
      }
    }
  }

  NPU_INLINE static F32 result(const F32 (&totals)[kDown][kAcross], int row, int vector) {
    const auto left = (int64x2_t)totals[row / 2][2 * vector];
    const auto right = (int64x2_t)totals[row / 2][2 * vector + 1];
    return (F32)(row % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right));
  }
};

#else

struct BlockSums {
  static constexpr int kJoined = 1;
  static constexpr int kDown = kStripRows;
  static constexpr int kAcross = kStripVectors;

  template <class V>
  NPU_INLINE static void row_factors(const char* factors, V (&rows)[kDown]) {
#ifdef NPU_NEON
    // Arm takes a factor from any lane of a register, but compilers would load each by itself.
    V all = load<V>(factors);
    keep_in_register(all);
    for_each_index<kDown>([&]<int kRow>() NPU_INLINE_LAMBDA {
      rows[kRow] = __builtin_shufflevector(all, all, kRow, kRow, kRow, kRow);
    });
#else
    using Factor = std::remove_cvref_t<decltype(V{}[0])>;
    NPU_UNROLL
    for (int row = 0; row < kDown; ++row) rows[row] = splat<V>(load<Factor>(factors + 4 * row));
#endif
  }
  NPU_INLINE static U32 column_factors(U32 columns, int /*part*/) { return columns; }
  NPU_INLINE static void arrange(Quads& /*quads*/) {}

  template <bool kHasBytes>
  NPU_INLINE static void add(const char*& weights, const char*& inputs,
                             S32 (&sums)[kDown][kAcross]) {
#if defined(NPU_VNNI)
    // Quad by quad, no product waits for the one before it, and few weights are in registers.
    using V = Int16Vectors<kVectorBytes>;
    const auto* groups = reinterpret_cast<const Quads*>(weights);
    NPU_UNROLL
    for (int at = 0; at < 4 * kDown; ++at) {
      const int row = at % kDown;
      const int quad = at / kDown;
      const auto four = (V::S16)splat<S32>(load<int32_t>(inputs + 16 * row + 4 * quad));
      NPU_UNROLL
      for (int vector = 0; vector < kAcross; ++vector) {
        S32& sum = sums[row][vector];
        sum = (S32)V::add_byte_products((V::Wrapping)sum, (V::S16)groups[vector][quad], four);
      }
    }
    weights += kAcross * sizeof(Quads);
#elif defined(NPU_DOTPROD)
    int8x16_t rows[kDown];
    NPU_UNROLL
    for (int row = 0; row < kDown; ++row) rows[row] = load<int8x16_t>(inputs + 16 * row);
    NPU_UNROLL
    for (int vector = 0; vector < kAcross; ++vector) {
      int8x16_t quads[4];
      load_next(weights, quads);
      for_each_index<4 * kDown>([&]<int kAt>() NPU_INLINE_LAMBDA {
        sdot_lane<kAt / kDown>(sums[kAt % kDown][vector], quads[kAt / kDown], rows[kAt % kDown]);
      });
    }
#else
    NPU_UNROLL
    for (int cell = 0; cell < kDown * kAcross; ++cell) {
      add_group<kHasBytes>(sums[cell / kAcross][cell % kAcross],
                           reinterpret_cast<const Quads*>(weights)[cell % kAcross],
                           inputs + 16 * (cell / kAcross));
    }
    weights += kAcross * sizeof(Quads);
#endif
    inputs += 16 * kDown;
  }

  NPU_INLINE static F32 result(const F32 (&totals)[kDown][kAcross], int row, int vector) {
    return totals[row][vector];
  }
};

#endif

}  // namespace npu::cpu::NPU_ISA
