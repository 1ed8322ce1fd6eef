#pragma once

// Tile kernels for x86's products of u8 and s8. Without VNNI they add pairs in 16 bits first.

#include "backends/cpu/microkernels/gemm/int8_weights.h"
#include "backends/cpu/microkernels/gemm/narrow_requantize.h"
#include "backends/cpu/microkernels/gemm/row_writer.h"
#include "backends/cpu/microkernels/simd/lanes.h"

#if defined(NPU_VNNI) && defined(NPU_AVX512)
#include "backends/cpu/microkernels/gemm/int8_shallow.h"
#endif

namespace npu::cpu::NPU_ISA {

inline constexpr Element kInt8Input = Element::kU8;
#ifdef NPU_VNNI
inline constexpr bool kSaturates = false;
#else
inline constexpr bool kSaturates = true;
#endif
inline constexpr int kStepDepth = 4;

using Int8Vectors = Int16Vectors<kVectorBytes>;
using Int8Accumulators = Int8Vectors::Wrapping;

NPU_INLINE Int8Accumulators add_four_products(Int8Accumulators accumulators,
                                              Int8Vectors::S16 inputs, Int8Vectors::S16 weights) {
  return Int8Vectors::add_byte_products(accumulators, inputs, weights);
}

// Calls body<kCount>(first_row, fetch) for each group of rows. One that has nothing to fetch asks
// for the same line again and again, which is cheaper than a second copy of the kernel.
template <int kRows, int kStepBytes, int kDepth = kStepDepth, class Body>
NPU_INLINE void in_fetching_groups(const Tile& tile, const Body& body) {
  const int64_t steps = tile.runs * ((tile.run_length + kDepth - 1) / kDepth);
  Fetch fetch{static_cast<const char*>(tile.weights), 0};
  if (tile.next_weights != nullptr && tile.rows >= kRows) {
    const auto groups = static_cast<uint32_t>(tile.rows / kRows);
    fetch = {static_cast<const char*>(tile.next_weights),
             min<uint32_t>((kStepBytes - 1) / groups + 1, 64)};
  }
  int64_t left = kStepBytes;
  in_row_groups<kRows>(tile.rows, [&]<int kCount>(int64_t row) {
    body.template operator()<kCount>(row, fetch);
    fetch.from += fetch.bytes * steps;
    left -= fetch.bytes;
    fetch.bytes = min(fetch.bytes, left);
  });
}

// Returns what a vector of accumulators starts from, before Tile::row_terms are added.
NPU_INLINE Int8Accumulators start_of(const Tile& tile,
                                     const BlockConstants<kVectorBytes>& constants, int vector) {
  const int32_t* sums = tile.spills.column_sums + int64_t{vector} * Int8Vectors::kAccumulators;
  return constants.bias(vector) -
         load<Int8Accumulators>(sums) * static_cast<uint32_t>(tile.input_zero_point);
}

// A step of the weights has kVectors vectors, and `constants` has their biases.
template <int kRows, int kVectors>
NPU_INLINE void sum_byte_products(const Tile& tile, int64_t first_row, Fetch fetch,
                                  const BlockConstants<kVectorBytes>& constants,
                                  Int8Accumulators (&accumulators)[kRows][kVectors]) {
  using V = Int8Vectors;
  constexpr int64_t kStepWeights = int64_t{kVectors} * V::kAccumulators;
  const uint8_t* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const uint8_t*>(tile.input) + tile.input_offsets[first_row + row];
  }
  NPU_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    const Int8Accumulators start = start_of(tile, constants, vector);
    NPU_UNROLL
    for (auto& row : accumulators) row[vector] = start;
  }
  add_row_terms(tile, first_row, accumulators);
  const auto add_step = [&](Int8Accumulators(&to)[kRows][kVectors], int64_t k,
                            const int32_t* weights) NPU_INLINE_LAMBDA {
    V::S16 step[kVectors];
    NPU_UNROLL
    for (int64_t vector = 0; vector < kVectors; ++vector)
      step[vector] = load<V::S16>(weights + vector * V::kAccumulators);
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto four = (V::S16)splat<V::Accumulators>(load<int32_t>(inputs[row] + k));
      NPU_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        to[row][vector] = add_four_products(to[row][vector], four, step[vector]);
      }
    }
  };
  const auto* weights = static_cast<const int32_t*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    if constexpr (kRows == 1) {
      // With one row's accumulators alone, each product would wait for the one before.
      Int8Accumulators others[3][1][kVectors] = {};
      constexpr int kWeightsAhead = 1024;
      for (; k + 4 * kStepDepth <= end; k += 4 * kStepDepth, weights += 4 * kStepWeights) {
        NPU_UNROLL
        for (int64_t at = 0; at < 4; ++at) {
          NPU_UNROLL
          for (int line = 0; line < kStepWeights; line += 16)
            __builtin_prefetch(weights + kWeightsAhead + at * kStepWeights + line);
          add_step(at < 3 ? others[at] : accumulators, k + at * kStepDepth,
                   weights + at * kStepWeights);
        }
      }
      NPU_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        accumulators[0][vector] +=
            others[0][0][vector] + others[1][0][vector] + others[2][0][vector];
      }
      if (k == end) continue;
    }
    do {
      fetch.step<1>();
      add_step(accumulators, k, weights);
      weights += kStepWeights;
      keep_in_register(k += kStepDepth);
    } while (k < end);
  } while (++run < tile.runs);
  for (const int32_t* step = tile.spills.steps; kSaturates && step < tile.spills.end;
       step += 2 + kStepWeights) {
    add_step(accumulators, tile.run_offsets[step[0]] + step[1], step + 2);
  }
}

template <int kRows>
[[gnu::noinline]] void int8_gemm_rows(const Tile& tile, int64_t first_row, Fetch fetch) {
  Int8Accumulators accumulators[kRows][2];
  sum_byte_products(tile, first_row, fetch,
                    *static_cast<const BlockConstants<kVectorBytes>*>(tile.channels), accumulators);
  // Else GCC works out where each row's offset is beforehand, and keeps that on the stack.
  keep_in_register(first_row);
  with_epilogue(epilogue_of<kVectorBytes>(tile), [&]<EpilogueKind kEpilogue>() NPU_INLINE_LAMBDA {
    write_block(RowWriter<kVectorBytes, kEpilogue>(tile), first_row, accumulators);
  });
}

template <int kRows>
void int8_gemm(const Tile& tile) {
#if defined(NPU_VNNI) && defined(NPU_AVX512)
  if (run_if_shallow<2>(tile)) return;
#endif
  in_fetching_groups<kRows, 2 * kVectorBytes>(tile, [&]<int kCount>(int64_t row, Fetch fetch) {
    int8_gemm_rows<kCount>(tile, row, fetch);
  });
}

template <int kRows>
constexpr TileMicrokernel describe_int8(const char* name, int speed) {
  return {name,
          kRows,
          Int8Vectors::kChannels,
          speed,
          kStepDepth,
          1,
          sizeof(BlockConstants<kVectorBytes>),
          pack_int8_weights<Int8Vectors::kChannels, kStepDepth, 4>,
          BlockConstants<kVectorBytes>::pack,
          int8_gemm<kRows>,
          true};
}

#ifdef NPU_AVX512
template <int kRows>
[[gnu::noinline]] void narrow_int8_gemm_rows(const Tile& tile, int64_t first_row, Fetch fetch) {
  Int8Accumulators accumulators[kRows][1];
  sum_byte_products(tile, first_row, fetch,
                    static_cast<const NarrowConstants*>(tile.channels)->two_rows, accumulators);
  write_narrow_rows(tile, first_row, accumulators);
}

inline void narrow_int8_gemm(const Tile& tile) {
#ifdef NPU_VNNI
  if (run_if_shallow<1>(tile)) return;
#endif
  in_fetching_groups<8, kVectorBytes>(tile, [&]<int kCount>(int64_t row, Fetch fetch) {
    narrow_int8_gemm_rows<kCount>(tile, row, fetch);
  });
}
#endif

#if defined(NPU_VNNI) && defined(NPU_AVX512)
// The narrow kernel waits for its loads, one for each product. Here a load of eight inputs serves
// two products, and each column has two lanes, which are added at the end.
template <int kRows>
[[gnu::noinline]] void deep_narrow_int8_gemm_rows(const Tile& tile, int64_t first_row,
                                                  Fetch fetch) {
  using V = Int8Vectors;
  const uint8_t* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const uint8_t*>(tile.input) + tile.input_offsets[first_row + row];
  }
  Int8Accumulators halves[kRows][2] = {};
  const auto* weights = static_cast<const V::S16*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    do {
      fetch.step<1>();
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto eight = (V::S16)splat<V::Longs>(load<int64_t>(inputs[row] + k));
        halves[row][0] = add_four_products(halves[row][0], eight, weights[0]);
        halves[row][1] = add_four_products(halves[row][1], eight, weights[1]);
      }
      weights += 2;
      keep_in_register(k += 2 * kStepDepth);
    } while (k < end);
  } while (++run < tile.runs);

  const Int8Accumulators start =
      start_of(tile, static_cast<const NarrowConstants*>(tile.channels)->two_rows, 0);
  Int8Accumulators accumulators[kRows][1];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    auto [a, b] = halves[row];
    keep_in_register(a);
    keep_in_register(b);
    accumulators[row][0] =
        __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30) +
        __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31) +
        start;
  }
  add_row_terms(tile, first_row, accumulators);
  write_narrow_rows(tile, first_row, accumulators);
}

inline void deep_narrow_int8_gemm(const Tile& tile) {
  in_fetching_groups<8, 2 * kVectorBytes, 2 * kStepDepth>(
      tile, [&]<int kCount>(int64_t row, Fetch fetch) {
        deep_narrow_int8_gemm_rows<kCount>(tile, row, fetch);
      });
}
#endif

inline constexpr TileMicrokernel kInt8Gemms[] = {
#ifdef NPU_AVX512
    describe_int8<8>("gemm_u8s8_8x32", kSaturates ? 133 : 200),
    {"gemm_u8s8_8x16", 8, 16, kSaturates ? 115 : 170, kStepDepth, 1, sizeof(NarrowConstants),
     pack_int8_weights<16, kStepDepth, 4>, NarrowConstants::pack, narrow_int8_gemm, true},
#ifdef NPU_VNNI
    {"gemm_u8s8_8x16x8", 8, 16, 192, 2 * kStepDepth, 1, sizeof(NarrowConstants),
     pack_int8_weights<16, 2 * kStepDepth, 4>, NarrowConstants::pack, deep_narrow_int8_gemm, true,
     96},
#endif
#elif defined(NPU_VNNI)
    describe_int8<6>("gemm_u8s8_6x16", 200),
#else
    describe_int8<4>("gemm_u8s8_4x16", 133),
#endif
};

// Totals of stored bytes.
class ByteTotal {
 public:
  NPU_INLINE void add(const void* run, int64_t count) {
    const auto* bytes = static_cast<const uint8_t*>(run);
    int64_t at = 0;
    for (; at + 32 <= count; at += 32) add(load<Bytes>(bytes + at));
    if (at < count) add(load_first<Bytes>(bytes + at, count - at));
  }
  NPU_INLINE uint32_t get() const { return fold_lanes<uint64_t, 4>(lanes_, kAdd); }

 private:
  using Bytes = Vector<uint8_t, 32>;
  using Totals = Vector<uint64_t, 4>;

  NPU_INLINE void add(Bytes bytes) {
    lanes_ += (Totals)_mm256_sad_epu8((__m256i)bytes, _mm256_setzero_si256());
  }

  Totals lanes_{};
};

}  // namespace npu::cpu::NPU_ISA
