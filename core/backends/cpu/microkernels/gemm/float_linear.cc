#include "backends/cpu/microkernels/gemm/tile_rows.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/simd.h"
#include "backends/cpu/microkernels/simd/zip.h"

#ifdef NPU_NEON
#include "backends/cpu/microkernels/gemm/neon_loop.h"
#endif

namespace npu::cpu::NPU_ISA {
namespace {

// For weights that run along the depth, of which there is at least a vector.
[[gnu::noinline]] void pack_by_squares(const WeightBlock& block, int64_t width, float* to) {
  for (int64_t left = 0; left < width; left += kLanes) {
    for (int64_t next = 0; next < block.depth; next += kLanes) {
      const int64_t k = min(next, block.depth - kLanes);
      const float* from = static_cast<const float*>(block.data) + k;
      F32 square[kLanes];
      NPU_UNROLL
      for (int index = 0; index < kLanes; ++index) {
        const int64_t column = left + index;
        square[index] =
            column < block.columns ? load<F32>(from + column * block.column_stride) : F32{};
      }
      zip_rounds<kLanes>(square);
      NPU_UNROLL
      for (int index = 0; index < kLanes; ++index)
        store(to + (k + index) * width + left, square[index]);
    }
  }
}

// A panel is depth by columns, with the columns past the block's set to zero.
template <int kVectors>
void pack_float_weights(const WeightBlock& block, void* packed) {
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
  if (block.depth_stride == 1 && block.depth >= kLanes) return pack_by_squares(block, kColumns, to);
  for (int64_t k = 0; k < block.depth; ++k, from += block.depth_stride, to += kColumns) {
    NPU_UNROLL
    for (int64_t at = 0; at < kColumns; at += kLanes) store(to + at, F32{});
    for (int64_t column = 0; column < block.columns; ++column) {
      to[column] = from[column * block.column_stride];
    }
  }
}

template <int kVectors>
void pack_channels(const ChannelConstants* channels, int64_t count, EpilogueKind /*kind*/,
                   void* packed) {
  for (int64_t column = 0; column < int64_t{kVectors} * kLanes; ++column) {
    static_cast<float*>(packed)[column] = column < count ? channels[column].real_bias : 0;
  }
}

template <int kRows, int kVectors, class Visit>
NPU_INLINE void for_each_accumulator(F32 (&accumulators)[kRows][kVectors], const Visit& visit) {
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    NPU_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      visit(accumulators[row][vector], row, int64_t{vector} * kLanes);
    }
  }
}

// Clamps take the multipliers' time, so those that change nothing are left out.
template <int kRows, int kVectors>
NPU_INLINE void store_whole(const Tile& tile, int64_t first_row,
                            F32 (&accumulators)[kRows][kVectors]) {
  int64_t offsets[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) offsets[row] = tile.output_offsets[first_row + row];
  if (const float* addend = tile.addend) {
    for_each_accumulator(accumulators, [&](F32& sum, int row, int64_t column) NPU_INLINE_LAMBDA {
      sum += load<F32>(addend + offsets[row] + column);
    });
  }
  if (tile.epilogue.real_min > -__builtin_inff()) {
    const F32 low = splat<F32>(tile.epilogue.real_min);
    for_each_accumulator(accumulators,
                         [&](F32& sum, int, int64_t) NPU_INLINE_LAMBDA { sum = max(low, sum); });
  }
  if (tile.epilogue.real_max < __builtin_inff()) {
    const F32 high = splat<F32>(tile.epilogue.real_max);
    for_each_accumulator(accumulators,
                         [&](F32& sum, int, int64_t) NPU_INLINE_LAMBDA { sum = min(high, sum); });
  }
  auto* output = static_cast<float*>(tile.output);
  for_each_accumulator(accumulators, [&](F32& sum, int row, int64_t column) NPU_INLINE_LAMBDA {
    store(output + offsets[row] + column, sum);
  });
}

template <int kRows, int kVectors>
NPU_INLINE void store_part(const Tile& tile, int64_t first_row,
                           F32 (&accumulators)[kRows][kVectors]) {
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
          accumulators[row][vector] += load<F32>(addend + offsets[row] + column);
        }
      }
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        store(output + offsets[row] + column, clamp(accumulators[row][vector], low, high));
      }
    } else if (count > 0) {
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        F32 sum = accumulators[row][vector];
        if (addend != nullptr) sum += load_first<F32>(addend + offsets[row] + column, count);
        store_first(output + offsets[row] + column, clamp(sum, low, high), count);
      }
    }
  }
}

#ifdef NPU_NEON
struct FloatMultiply {
  template <int kLane, class Inputs>
  NPU_INLINE static void add(F32& sum, int8x16_t weights, Inputs inputs) {
    asm("fmla %0.4s, %1.4s, %2.s[%c3]" : "+w"(sum) : "w"(weights), "w"(inputs), "i"(kLane));
  }
};

template <bool kFetches, int kRows, int kVectors>
NPU_INLINE void sum_floats(const Tile& tile, int64_t first_row, Fetch fetch,
                           F32 (&accumulators)[kRows][kVectors]) {
  load_starts(static_cast<const F32*>(tile.channels), accumulators);
  add_runs<LaneProduct<float, FloatMultiply>>(tile, first_row, accumulators,
                                              [&](int steps) NPU_INLINE_LAMBDA {
                                                if (!kFetches) return;
                                                __builtin_prefetch(fetch.from, 0, 2);
                                                fetch.from += fetch.bytes * steps;
                                              });
}
#else
template <bool kFetches, int kRows, int kVectors>
NPU_INLINE void sum_floats(const Tile& tile, int64_t first_row, Fetch fetch,
                           F32 (&accumulators)[kRows][kVectors]) {
  const float* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const float*>(tile.input) + tile.input_offsets[first_row + row];
  }
  for_each_accumulator(accumulators, [&](F32& sum, int, int64_t column) NPU_INLINE_LAMBDA {
    sum = static_cast<const F32*>(tile.channels)[column / kLanes];
  });
  const auto* weights = static_cast<const F32*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    do {
      if constexpr (kFetches) fetch.step<kVectors>();
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const F32 input = splat<F32>(inputs[row][k]);
        NPU_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          accumulators[row][vector] =
              multiply_add(input, weights[vector], accumulators[row][vector]);
        }
      }
      weights += kVectors;
      keep_in_register(++k);
    } while (k < end);
  } while (++run < tile.runs);
}
#endif

template <int kRows, int kVectors, bool kFetches>
[[gnu::noinline]] void float_gemm_rows(const Tile& tile, int64_t first_row, Fetch fetch) {
  reads_any_memory();
  F32 accumulators[kRows][kVectors];
  sum_floats<kFetches>(tile, first_row, fetch, accumulators);
  tile.columns == int64_t{kVectors} * kLanes ? store_whole(tile, first_row, accumulators)
                                             : store_part(tile, first_row, accumulators);
}

// Left alone, the first group of rows would wait for memory, and memory would idle during the rest.
// So the first few groups each fetch a share of the next weights into the second-level cache.
template <int kRows, int kVectors>
void float_gemm(const Tile& tile) {
  constexpr uint32_t kMostFetchingGroups = 8;
  constexpr uint32_t kStepBytes = kVectors * kVectorBytes;
  constexpr int64_t kLeastFetchedDepth = 48;
  constexpr int kLeastFetchingRows = 4;
  const int64_t depth = tile.runs * tile.run_length;
  Fetch fetch{static_cast<const char*>(tile.next_weights), 0};
  uint32_t groups = 0;
  if (fetch.from != nullptr && tile.rows >= kRows + kLeastFetchingRows &&
      depth >= kLeastFetchedDepth) {
    groups = min<int64_t>((tile.rows + kRows - kLeastFetchingRows) / kRows, kMostFetchingGroups);
    fetch.bytes = (kStepBytes + groups - 1) / groups;
  }
  in_row_groups<kRows>(tile.rows, [&]<int kCount>(int64_t row) {
    if constexpr (kCount >= kLeastFetchingRows) {
      if (groups > 0) {
        float_gemm_rows<kCount, kVectors, true>(tile, row, fetch);
        fetch.from += fetch.bytes * depth;
        --groups;
        return;
      }
    }
    float_gemm_rows<kCount, kVectors, false>(tile, row, {});
  });
}

// One vector of channels of kPixels pixels. With kSlides, the window has three columns and moves
// one at a time, so each input serves three pixels.
template <int kPixels, bool kSlides, bool kIsWhole>
NPU_INLINE void depthwise_vector(const DepthwiseSpan& span, const float* input, int64_t channel,
                                 float* output) {
  const int64_t count = kIsWhole ? kLanes : span.channels - channel;
  const auto fetch = [&](const float* from) NPU_INLINE_LAMBDA {
    return kIsWhole ? load<F32>(from) : load_first<F32>(from, count);
  };
  const F32 bias = span.bias == nullptr ? F32{} : fetch(span.bias + channel);
  F32 accumulators[kPixels];
  NPU_UNROLL
  for (F32& sum : accumulators) sum = bias;

  const float* inputs = input + channel;
  const float* weights = span.weights + channel;
  for (int64_t row = 0; row < span.rows; ++row) {
    if constexpr (kSlides) {
      const F32 taps[] = {fetch(weights), fetch(weights + span.channels),
                          fetch(weights + 2 * span.channels)};
      NPU_UNROLL
      for (int cell = 0; cell < kPixels + 2; ++cell) {
        F32 value = fetch(inputs + cell * span.channels);
        keep_in_register(value);
        NPU_UNROLL
        for (int tap = 0; tap < 3; ++tap) {
          const int pixel = cell - tap;
          if (pixel >= 0 && pixel < kPixels)
            accumulators[pixel] = multiply_add(value, taps[tap], accumulators[pixel]);
        }
      }
    } else {
      for (int64_t column = 0; column < span.columns; ++column) {
        const F32 tap = fetch(weights + column * span.channels);
        const float* cells = inputs + column * span.column_stride;
        NPU_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          accumulators[pixel] =
              multiply_add(fetch(cells + pixel * span.pixel_stride), tap, accumulators[pixel]);
        }
      }
    }
    inputs += span.row_stride;
    weights += span.weight_row_stride;
  }
  NPU_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    const F32 result = clamp(accumulators[pixel], splat<F32>(span.min), splat<F32>(span.max));
    float* to = output + pixel * span.channels + channel;
    kIsWhole ? store(to, result) : store_first(to, result, count);
  }
}

template <int kPixels, bool kSlides>
[[gnu::noinline]] void depthwise_pixels(const DepthwiseSpan& shared, int64_t first) {
  // A copy, which no store can alias, stays in registers.
  const DepthwiseSpan span = shared;
  const float* input = span.input + first * span.pixel_stride;
  float* output = span.output + first * span.channels;
  if (span.channels < kLanes)
    return depthwise_vector<kPixels, kSlides, false>(span, input, 0, output);
  // The last vector overlaps its neighbour, rather than being masked.
  for (int64_t channel = 0; channel < span.channels; channel += kLanes) {
    depthwise_vector<kPixels, kSlides, true>(span, input, min(channel, span.channels - kLanes),
                                             output);
  }
}

void float_depthwise(const DepthwiseSpan& span) {
  const bool slides = span.columns == 3 && span.pixel_stride == span.channels &&
                      span.column_stride == span.channels;
  in_row_groups<6>(span.pixels, [&]<int kCount>(int64_t first) {
    (slides ? depthwise_pixels<kCount, true> : depthwise_pixels<kCount, false>)(span, first);
  });
}

template <int kVectors>
constexpr TileMicrokernel describe_float(const char* name, int rows, int speed,
                                         void (*run)(const Tile&)) {
  return {name,
          rows,
          kVectors * kLanes,
          speed,
          1,
          sizeof(float),
          kVectors * kVectorBytes,
          pack_float_weights<kVectors>,
          pack_channels<kVectors>,
          run};
}

constexpr TileMicrokernel kFloatGemms[] = {
#ifdef NPU_AVX512
    describe_float<4>("gemm_f32_6x64", 6, 100, float_gemm<6, 4>),
    describe_float<3>("gemm_f32_8x48", 8, 99, float_gemm<8, 3>),
    describe_float<2>("gemm_f32_8x32", 8, 92, float_gemm<8, 2>),
    describe_float<1>("gemm_f32_8x16", 8, 75, float_gemm<8, 1>),
#elif defined(NPU_AVX2)
    describe_float<2>("gemm_f32_6x16", 6, 100, float_gemm<6, 2>),
    describe_float<3>("gemm_f32_4x24", 4, 95, float_gemm<4, 3>),
    describe_float<1>("gemm_f32_8x8", 8, 70, float_gemm<8, 1>),
    // A single row needs four accumulators to hide the latency of its multiply-adds.
    describe_float<4>("gemm_f32_2x32", 2, 60, float_gemm<2, 4>),
#elif defined(NPU_NEON)
    describe_float<4>("gemm_f32_5x16", 5, 100, float_gemm<5, 4>),
    describe_float<3>("gemm_f32_7x12", 7, 98, float_gemm<7, 3>),
    describe_float<2>("gemm_f32_8x8", 8, 90, float_gemm<8, 2>),
#else
    describe_float<2>("gemm_f32_6x8", 6, 100, float_gemm<6, 2>),
    describe_float<4>("gemm_f32_2x16", 2, 60, float_gemm<2, 4>),
#endif
};

}  // namespace

constinit const FloatLinearMicrokernels float_linear_family{list_of(kFloatGemms), float_depthwise};

}  // namespace npu::cpu::NPU_ISA
