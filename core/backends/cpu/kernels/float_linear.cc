#include "backends/cpu/kernels/microkernels.h"
#include "backends/cpu/kernels/simd.h"
#include "backends/cpu/kernels/tile_rows.h"

namespace npu::cpu::NPU_ISA {
namespace {

// A panel is depth by columns, with the columns past the block's set to zero.
template <int kVectors>
void pack_weights(const WeightBlock& block, void* packed) {
  constexpr int64_t kColumns = int64_t{kVectors} * kLanes;
  const auto* from = static_cast<const float*>(block.data);
  auto* to = static_cast<float*>(packed);
  if (block.column_stride == 1 && block.columns == kColumns) {
    for (int64_t k = 0; k < block.depth; ++k, from += block.depth_stride, to += kColumns) {
      NPU_UNROLL
      for (int64_t at = 0; at < kColumns; at += kLanes) store(to + at, load<F32>(from + at));
    }
    return;
  }
  for (int64_t k = 0; k < block.depth; ++k, from += block.depth_stride, to += kColumns) {
    NPU_UNROLL
    for (int64_t at = 0; at < kColumns; at += kLanes) store(to + at, F32{});
    for (int64_t column = 0; column < block.columns; ++column) {
      to[column] = from[column * block.column_stride];
    }
  }
}

template <int kVectors>
void pack_channels(const Channel* channels, int64_t count, Finish /*finish*/, void* packed) {
  for (int64_t column = 0; column < int64_t{kVectors} * kLanes; ++column) {
    static_cast<float*>(packed)[column] = column < count ? channels[column].real_bias : 0;
  }
}

template <int kRows, int kVectors>
NPU_INLINE void finish(const Tile& tile, int64_t first_row, F32 (&sums)[kRows][kVectors]) {
  const F32 low = splat<F32>(tile.epilogue.real_min);
  const F32 high = splat<F32>(tile.epilogue.real_max);
  const int32_t* offsets = tile.output_offsets + first_row;
  const float* addend = tile.addend;
  auto* output = static_cast<float*>(tile.output);
  const int64_t columns = tile.columns;
  NPU_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    const int64_t column = int64_t{vector} * kLanes;
    const int64_t count = columns - column;
    if (count >= kLanes) {
      if (addend != nullptr) {
        NPU_UNROLL
        for (int row = 0; row < kRows; ++row) {
          sums[row][vector] += load<F32>(addend + offsets[row] + column);
        }
      }
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        store(output + offsets[row] + column, clamp(sums[row][vector], low, high));
      }
    } else if (count > 0) {
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        F32 sum = sums[row][vector];
        if (addend != nullptr) sum += load_first<F32>(addend + offsets[row] + column, count);
        store_first(output + offsets[row] + column, clamp(sum, low, high), count);
      }
    }
  }
}

template <int kRows, int kVectors>
[[gnu::noinline]] void gemm_rows(const Tile& tile, int64_t first_row) {
  F32 sums[kRows][kVectors];
  const float* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const float*>(tile.input) + tile.input_offsets[first_row + row];
    NPU_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      sums[row][vector] = static_cast<const F32*>(tile.channels)[vector];
    }
  }
  const auto* weights = static_cast<const F32*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    do {
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const F32 input = splat<F32>(inputs[row][k]);
        NPU_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          sums[row][vector] = multiply_add(input, weights[vector], sums[row][vector]);
        }
      }
      weights += kVectors;
      keep_in_register(++k);
    } while (k < end);
  } while (++run < tile.runs);
  finish(tile, first_row, sums);
}

template <int kRows, int kVectors>
void gemm(const Tile& tile) {
  in_row_groups<kRows>(tile.rows,
                       [&]<int kCount>(int64_t row) { gemm_rows<kCount, kVectors>(tile, row); });
}

template <int kRows, bool kIsWhole>
NPU_INLINE void depthwise_rows(const Tile& tile, int64_t first_row) {
  F32 sums[kRows][1];
  const float* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const float*>(tile.input) + tile.input_offsets[first_row + row];
    sums[row][0] = *static_cast<const F32*>(tile.channels);
  }
  for (int64_t tap = 0; tap < tile.runs; ++tap) {
    const F32 weight = static_cast<const F32*>(tile.weights)[tap];
    const int64_t offset = tile.run_offsets[tap];
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const float* input = inputs[row] + offset;
      sums[row][0] = multiply_add(
          kIsWhole ? load<F32>(input) : load_first<F32>(input, tile.columns), weight, sums[row][0]);
    }
  }
  finish(tile, first_row, sums);
}

template <int kRows>
void depthwise(const Tile& shared) {
  // A copy that no store can alias stays in registers.
  const Tile tile = shared;
  if (tile.columns == kLanes) {
    in_row_groups<kRows>(tile.rows, [&]<int kCount>(int64_t row) NPU_INLINE_LAMBDA {
      depthwise_rows<kCount, true>(tile, row);
    });
  } else {
    in_row_groups<kRows>(tile.rows, [&]<int kCount>(int64_t row) NPU_INLINE_LAMBDA {
      depthwise_rows<kCount, false>(tile, row);
    });
  }
}

template <int kVectors>
constexpr TileMicrokernel describe(const char* name, int rows, int speed,
                                   void (*run)(const Tile&)) {
  return {name,
          rows,
          kVectors * kLanes,
          speed,
          1,
          sizeof(float),
          kVectors * kVectorBytes,
          pack_weights<kVectors>,
          pack_channels<kVectors>,
          run};
}

constexpr TileMicrokernel kGemms[] = {
#if NPU_VECTOR_BYTES == 64
    describe<4>("gemm_f32_6x64", 6, 100, gemm<6, 4>),
    describe<3>("gemm_f32_8x48", 8, 99, gemm<8, 3>),
    describe<2>("gemm_f32_8x32", 8, 92, gemm<8, 2>),
    describe<1>("gemm_f32_8x16", 8, 70, gemm<8, 1>),
#elif NPU_VECTOR_BYTES == 32
    describe<2>("gemm_f32_6x16", 6, 100, gemm<6, 2>),
    describe<3>("gemm_f32_4x24", 4, 95, gemm<4, 3>),
    describe<1>("gemm_f32_8x8", 8, 70, gemm<8, 1>),
#else
    describe<2>("gemm_f32_6x8", 6, 100, gemm<6, 2>),
#endif
};

constexpr TileMicrokernel kDepthwise[] = {describe<1>("depthwise_f32", 8, 100, depthwise<8>)};

}  // namespace

constinit const FloatLinearMicrokernels float_linear_family{list_of(kGemms), list_of(kDepthwise)};

}  // namespace npu::cpu::NPU_ISA
