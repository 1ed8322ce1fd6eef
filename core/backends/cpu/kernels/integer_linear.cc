#include "backends/cpu/kernels/integer_finish.h"
#include "backends/cpu/kernels/lanes.h"
#include "backends/cpu/kernels/microkernels.h"
#include "backends/cpu/kernels/strip.h"
#include "backends/cpu/kernels/tile_rows.h"

namespace npu::cpu::NPU_ISA {
namespace {

// Loads bytes of either sign as words less their zero point. Flipping the top bit of a u8 gives the
// s8 that is 128 less.
template <int kBytes>
class ByteCentrer {
  using V = WordVectors<kBytes>;

 public:
  NPU_INLINE ByteCentrer(Element element, int32_t zero_point)
      : flip_(splat<typename V::Bytes>(static_cast<uint8_t>(element == Element::kU8 ? 0x80 : 0))),
        zero_(splat<typename V::Words>(
            static_cast<int16_t>(zero_point - (element == Element::kU8 ? 128 : 0)))) {}

  NPU_INLINE typename V::Words operator()(typename V::Bytes bytes) const {
    return V::widen_signed(bytes ^ flip_) - zero_;
  }

 private:
  typename V::Bytes flip_;
  typename V::Words zero_;
};

void centre(const void* from, Element element, int32_t zero_point, int64_t count, int16_t* to) {
  using V = WordVectors<kVectorBytes>;
  if (element == Element::kS16) {
    __builtin_memcpy(to, from, count * sizeof(int16_t));
    return;
  }
  const ByteCentrer<kVectorBytes> centred(element, zero_point);
  const auto* bytes = static_cast<const uint8_t*>(from);
  if (count < V::kChannels) {
    return store_first(to, centred(load_first<V::Bytes>(bytes, count)), count);
  }
  cover<V::kChannels>(count,
                      [&](int64_t at) { store(to + at, centred(load<V::Bytes>(bytes + at))); });
}

template <class Weight, int kBytes>
NPU_INLINE typename WordVectors<kBytes>::Words load_weights(const Weight* from) {
  using V = WordVectors<kBytes>;
  if constexpr (sizeof(Weight) == 1) {
    return V::widen_signed(load<typename V::Bytes>(from));
  } else {
    return load<typename V::Words>(from);
  }
}

// For each two steps of depth a panel has the low channels' pairs of weights, then the high ones'.
template <class Weight, int kBytes>
void pack_weights(const WeightBlock& block, void* packed) {
  using V = WordVectors<kBytes>;
  using Words = typename V::Words;
  const ByteCentrer<kBytes> centred(block.element, block.zero_point);
  const auto* from = static_cast<const uint8_t*>(block.data);
  const auto load_row = [&](int64_t k) {
    if (k >= block.depth) return Words{};
    if (block.element == Element::kS16) {
      const int16_t* words = static_cast<const int16_t*>(block.data) + k * block.depth_stride;
      if (block.column_stride == 1) return load_first<Words>(words, block.columns);
      Words gathered{};
      for (int64_t column = 0; column < block.columns; ++column) {
        gathered[column] = words[column * block.column_stride];
      }
      return gathered;
    }
    const uint8_t* row = from + k * block.depth_stride;
    if (block.column_stride == 1 && block.columns == V::kChannels) {
      return centred(load<typename V::Bytes>(row));
    }
    // Columns past the block's may hold anything, since their results are dropped.
    uint8_t gathered[V::kChannels] = {};
    for (int64_t column = 0; column < block.columns; ++column) {
      gathered[column] = row[column * block.column_stride];
    }
    return centred(load<typename V::Bytes>(gathered));
  };
  auto* to = static_cast<Weight*>(packed);
  for (int64_t k = 0; k < block.depth; k += 2, to += 2 * V::kChannels) {
    const Words first = load_row(k);
    const Words second = load_row(k + 1);
    if constexpr (sizeof(Weight) == 1) {
      store(to, V::narrow(V::interleave_low(first, second)));
      store(to + V::kChannels, V::narrow(V::interleave_high(first, second)));
    } else {
      store(to, V::interleave_low(first, second));
      store(to + V::kChannels, V::interleave_high(first, second));
    }
  }
}

template <class Weight, int kBytes, int kRows>
[[gnu::noinline]] void gemm_rows(const Tile& tile, int64_t first_row) {
  using V = WordVectors<kBytes>;
  using Sums = typename V::Sums;
  const auto& constants = *static_cast<const BlockConstants<kBytes>*>(tile.channels);
  typename V::Wrapping low[kRows];
  typename V::Wrapping high[kRows];
  const int16_t* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    inputs[row] = static_cast<const int16_t*>(tile.input) + tile.input_offsets[first_row + row];
    low[row] = constants.bias(0);
    high[row] = constants.bias(1);
  }
  const auto* weights = static_cast<const Weight*>(tile.weights);
  int64_t run = 0;
  do {
    int64_t k = tile.run_offsets[run];
    const int64_t end = k + tile.run_length;
    do {
      const auto low_weights = load_weights<Weight, kBytes>(weights);
      const auto high_weights = load_weights<Weight, kBytes>(weights + V::kChannels);
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto pair = (typename V::Words)splat<Sums>(load<int32_t>(inputs[row] + k));
        low[row] = V::add_products(low[row], pair, low_weights);

        high[row] = V::add_products(high[row], pair, high_weights);
      }
      weights += 2 * V::kChannels;
      keep_in_register(k += 2);
    } while (k < end);
  } while (++run < tile.runs);

  with_finish(tile, [&]<Finish kFinish>() NPU_INLINE_LAMBDA {
    const RowWriter<kBytes, kFinish> writer(tile);
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) writer.write(first_row + row, low[row], high[row]);
  });
}

template <class Weight, int kBytes, int kRows>
void gemm(const Tile& tile) {
  in_row_groups<kRows>(
      tile.rows, [&]<int kCount>(int64_t row) { gemm_rows<Weight, kBytes, kCount>(tile, row); });
}

void flip_signs(const void* from, int64_t count, void* to) {
  map_vectors<uint8_t, kVectorBytes>(
      {count, {from}, {1}, to}, [](Vector<uint8_t, kVectorBytes> bytes) { return bytes ^ 0x80; });
}

#if NPU_VECTOR_BYTES >= 32
// Each step has four weights for each of the low channels, then for each of the high ones.
template <int kBytes>
void pack_byte_weights(const WeightBlock& block, void* packed) {
  using V = WordVectors<kBytes>;
  const int64_t steps = (block.depth + kByteStepDepth - 1) / kByteStepDepth;
  __builtin_memset(packed, 0, steps * 2 * kBytes);
  for (int64_t column = 0; column < block.columns; ++column) {
    const auto* from = static_cast<const uint8_t*>(block.data) + column * block.column_stride;
    auto* to = static_cast<uint8_t*>(packed) + V::half_of(column) * kBytes +
               V::lane_of(column) * kByteStepDepth;
    for (int64_t k = 0; k < block.depth; ++k) {
      to[k / kByteStepDepth * 2 * kBytes + k % kByteStepDepth] =
          static_cast<uint8_t>(from[k * block.depth_stride] - block.zero_point);
    }
  }
}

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
  const auto ones = splat<Words>(int16_t{1});
  const auto add_step = [&](int64_t k, const int32_t* weights) NPU_INLINE_LAMBDA {
    const auto low_weights = load<Words>(weights);
    const auto high_weights = load<Words>(weights + V::kSums);
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto four = (Words)splat<typename V::Sums>(load<int32_t>(inputs[row] + k));
      low[row] = V::add_products(low[row], V::byte_pair_products(four, low_weights), ones);
      high[row] = V::add_products(high[row], V::byte_pair_products(four, high_weights), ones);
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
      keep_in_register(k += kByteStepDepth);
    } while (k < end);
  } while (++run < tile.runs);
  for (const int32_t* step = tile.spills.steps; step < tile.spills.end; step += 2 + V::kChannels) {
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
#endif

// kTaps is 0 where the count is not fixed. Taps go in pairs; the odd one out pairs with itself, and
// a weight of zero.
template <int kBytes, int kTaps, Finish kFinish>
[[gnu::noinline]] void depthwise_rows(const Tile& tile) {
  using V = WordVectors<kBytes>;
  using Words = typename V::Words;
  const RowWriter<kBytes, kFinish> writer(tile);
  const auto& constants = *static_cast<const BlockConstants<kBytes>*>(tile.channels);
  const auto* weights = static_cast<const Words*>(tile.weights);
  const auto* input = static_cast<const int16_t*>(tile.input);
  const int32_t* input_offsets = tile.input_offsets;
  const int32_t* tap_offsets = tile.run_offsets;
  const int64_t rows = tile.rows;
  const int64_t taps = kTaps > 0 ? kTaps : tile.runs;
  constexpr bool kHoldsWeights = kTaps > 0 && kRegisters >= 32;
  Words held_weights[kTaps + 1];
  NPU_UNROLL
  for (int tap = 0; kHoldsWeights && tap <= kTaps; ++tap) held_weights[tap] = weights[tap];
  if (kHoldsWeights) weights = held_weights;
  const int16_t* fixed_taps[kTaps + 1];
  NPU_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) fixed_taps[tap] = input + tap_offsets[tap];

  for (int64_t row = 0; row < rows; ++row) {
    const int64_t offset = input_offsets[row];
    const auto load_tap = [&](int64_t tap) NPU_INLINE_LAMBDA {
      return load<Words>((kTaps > 0 ? fixed_taps[tap] : input + tap_offsets[tap]) + offset);
    };
    auto low = constants.bias(0);
    auto high = constants.bias(1);
    const auto add_taps = [&](int64_t tap, Words first, Words second) NPU_INLINE_LAMBDA {
      keep_in_register(first);
      keep_in_register(second);
      low = V::add_products(low, V::interleave_low(first, second), weights[tap]);
      high = V::add_products(high, V::interleave_high(first, second), weights[tap + 1]);
    };
    _Pragma("GCC unroll 4") for (int64_t tap = 0; tap < taps - 1; tap += 2)
        add_taps(tap, load_tap(tap), load_tap(tap + 1));
    if (taps % 2 == 1) add_taps(taps - 1, load_tap(taps - 1), load_tap(taps - 1));
    writer.write(row, low, high);
  }
}

template <int kBytes>
void depthwise(const Tile& tile) {
  with_finish(tile, [&]<Finish kFinish>() {
    (tile.runs == 9 ? depthwise_rows<kBytes, 9, kFinish>
                    : depthwise_rows<kBytes, 0, kFinish>)(tile);
  });
}

void find_range(const float* from, int64_t count, float* least, float* greatest) {
  F32 low{};
  F32 high{};
  for (int64_t at = 0; at < count; at += kLanes) {
    const F32 values =
        count - at >= kLanes ? load<F32>(from + at) : load_first<F32>(from + at, count - at);
    low = min(values, low);
    high = max(high, min(values, splat<F32>(__builtin_inff())));
  }
  *least = fold_lanes<float, kLanes>(low, kSmaller);
  *greatest = fold_lanes<float, kLanes>(high, kLarger);
}

void quantize(const float* from, int64_t count, float inverse_scale, int32_t zero_point,
              int16_t* to) {
  const auto convert_values = [&](F32 values) {
    // In this order a NaN becomes a number, for the conversion to be defined.
    const F32 steps =
        max(min(values * inverse_scale + static_cast<float>(zero_point), splat<F32>(127.0F)),
            splat<F32>(-128.0F));
    const S32 whole = convert<S32>(steps);
    const S32 rounded = whole + convert<S32>((steps - convert<F32>(whole)) * 2);
    return convert<Vector<int16_t>>(rounded - zero_point);
  };
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) store(to + at, convert_values(load<F32>(from + at)));
  if (at < count)
    store_first(to + at, convert_values(load_first<F32>(from + at, count - at)), count - at);
}

template <class Weight, int kBytes>
constexpr TileMicrokernel describe(const char* name, int rows, int speed,
                                   void (*run)(const Tile&)) {
  return {name,
          rows,
          kBytes / 2,
          speed,
          2,
          sizeof(Weight),
          sizeof(BlockConstants<kBytes>),
          pack_weights<Weight, kBytes>,
          BlockConstants<kBytes>::pack,
          run};
}

// The "s8" kernels widen their weights as they go: a few more instructions, for half the memory.
constexpr TileMicrokernel kGemms[] = {
#if NPU_VECTOR_BYTES == 64
    describe<int16_t, 64>("gemm_s16_8x32", 8, 100, gemm<int16_t, 64, 8>),
    describe<int8_t, 64>("gemm_s8_8x32", 8, 94, gemm<int8_t, 64, 8>),
    describe<int16_t, 32>("gemm_s16_8x16", 8, 65, gemm<int16_t, 32, 8>),
#elif NPU_VECTOR_BYTES == 32
    describe<int16_t, 32>("gemm_s16_6x16", 6, 100, gemm<int16_t, 32, 6>),
    describe<int8_t, 32>("gemm_s8_6x16", 6, 93, gemm<int8_t, 32, 6>),
#else
    describe<int16_t, 16>("gemm_s16_4x8", 4, 100, gemm<int16_t, 16, 4>),
#endif
};

#if NPU_VECTOR_BYTES >= 32
template <int kRows>
constexpr TileMicrokernel describe_byte_gemm(const char* name) {
  TileMicrokernel kernel =
      describe<int8_t, kVectorBytes>(name, kRows, 100, byte_gemm<kVectorBytes, kRows>);
  kernel.depth_multiple = kByteStepDepth;
  kernel.pack_weights = pack_byte_weights<kVectorBytes>;
  return kernel;
}

constexpr TileMicrokernel kByteGemmRows[] = {
#if NPU_VECTOR_BYTES == 64
    describe_byte_gemm<8>("gemm_u8s8_8x32"),
#else
    describe_byte_gemm<4>("gemm_u8s8_4x16"),
#endif
};
constexpr TileMicrokernels kByteGemms = list_of(kByteGemmRows);
#else
constexpr TileMicrokernels kByteGemms{};
#endif

constexpr TileMicrokernel kDepthwise[] = {
#if NPU_VECTOR_BYTES == 64
    describe<int16_t, 64>("depthwise_s16_32", 1, 100, depthwise<64>),
#endif
#if NPU_VECTOR_BYTES >= 32
    describe<int16_t, 32>("depthwise_s16_16", 1, 62, depthwise<32>),
#endif
    describe<int16_t, 16>("depthwise_s16_8", 1, 33, depthwise<16>),
};

}  // namespace

constinit const IntegerLinearMicrokernels integer_linear_family{
    list_of(kGemms), list_of(kDepthwise), kByteGemms, flip_signs, centre, find_range, quantize};

}  // namespace npu::cpu::NPU_ISA
