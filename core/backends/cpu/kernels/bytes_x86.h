#pragma once

// Tile kernels for x86's products of u8 and s8. Without VNNI they add pairs in 16 bits first.

#include "backends/cpu/kernels/byte_weights.h"
#include "backends/cpu/kernels/integer_finish.h"
#include "backends/cpu/kernels/lanes.h"

namespace npu::cpu::NPU_ISA {

inline constexpr Element kByteInput = Element::kU8;
#ifdef NPU_VNNI
inline constexpr bool kSaturates = false;
#else
inline constexpr bool kSaturates = true;
#endif
inline constexpr int kStepDepth = 4;

template <int kBytes, int kRows>
[[gnu::noinline]] void byte_gemm_rows(const Tile& tile, int64_t first_row) {
  using V = WordVectors<kBytes>;
  using Words = typename V::Words;
  using Wrapping = typename V::Wrapping;
  const auto& constants = *static_cast<const BlockConstants<kBytes>*>(tile.channels);
  const auto start = [&](int half) NPU_INLINE_LAMBDA {
    return constants.bias(half) - load<Wrapping>(tile.spills.sums + half * V::kSums) *
                                      static_cast<uint32_t>(tile.input_zero_point);
  };
  Wrapping low[kRows];
  Wrapping high[kRows];
  const uint8_t* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const uint8_t*>(tile.input) + tile.input_offsets[first_row + row];
    low[row] = start(0);
    high[row] = start(1);
  }
  if (tile.row_terms != nullptr) {
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      low[row] += tile.row_terms[first_row + row];
      high[row] += tile.row_terms[first_row + row];
    }
  }
  const auto add_step = [&](int64_t k, const int32_t* weights) NPU_INLINE_LAMBDA {
    const auto low_weights = load<Words>(weights);
    const auto high_weights = load<Words>(weights + V::kSums);
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto four = (Words)splat<typename V::Sums>(load<int32_t>(inputs[row] + k));
      low[row] = V::add_byte_products(low[row], four, low_weights);
      high[row] = V::add_byte_products(high[row], four, high_weights);
    }
  };
  const auto* weights = static_cast<const int32_t*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    do {
      add_step(k, weights);
      weights += V::kChannels;
      keep_in_register(k += kStepDepth);
    } while (k < end);
  } while (++run < tile.runs);
  for (const int32_t* step = tile.spills.steps; kSaturates && step < tile.spills.end;
       step += 2 + V::kChannels) {
    add_step(tile.run_offsets[step[0]] + step[1], step + 2);
  }

  with_finish(tile, [&]<Finish kFinish>() NPU_INLINE_LAMBDA {
    const RowWriter<kBytes, kFinish> writer(tile);
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) writer.write(first_row + row, low[row], high[row]);
  });
}

template <int kBytes, int kRows>
void byte_gemm(const Tile& tile) {
  in_row_groups<kRows>(tile.rows,
                       [&]<int kCount>(int64_t row) { byte_gemm_rows<kBytes, kCount>(tile, row); });
}

template <int kBytes, int kRows>
constexpr TileMicrokernel describe_bytes(const char* name, int speed) {
  return {name,
          kRows,
          kBytes / 2,
          speed,
          kStepDepth,
          1,
          sizeof(BlockConstants<kBytes>),
          pack_byte_weights<kBytes / 2, kStepDepth, 4>,
          BlockConstants<kBytes>::pack,
          byte_gemm<kBytes, kRows>};
}

inline constexpr TileMicrokernel kByteGemms[] = {
#ifdef NPU_VNNI
    describe_bytes<64, 8>("gemm_u8s8_8x32", 200),
    describe_bytes<32, 8>("gemm_u8s8_8x16", 110),
#elif NPU_VECTOR_BYTES == 64
    describe_bytes<64, 8>("gemm_u8s8_8x32", 133),
    describe_bytes<32, 8>("gemm_u8s8_8x16", 87),
#else
    describe_bytes<32, 4>("gemm_u8s8_4x16", 133),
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
