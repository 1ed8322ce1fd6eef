#include <utility>

#include "backends/cpu/microkernels/gemm/int16_vectors.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"
#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {
namespace {

// A sum for each byte of a vector. Bytes are widened by taking the low and the high one of each
// int16 apart, which needs no shuffle.
class PixelSums {
  using W = Int16Vectors<kVectorBytes>;
  using S16 = W::S16;
  using Halves = Vector<uint16_t, W::kChannels>;

 public:
  NPU_INLINE explicit PixelSums(int32_t start) {
    NPU_UNROLL for (auto& sum : sums_) sum = splat<W::Wrapping>(static_cast<uint32_t>(start));
  }

  // Adds first * weights[0] + second * weights[1].
  NPU_INLINE void add(const uint8_t* first, const uint8_t* second, const int16_t* weights) {
#ifdef NPU_NEON
    add_row(first, weights[0]);
    add_row(second, weights[1]);
#else
    const auto pair = (S16)splat<S32>(load<int32_t>(weights));
    const auto a = load<S16>(first);
    const auto b = load<S16>(second);
    const auto low = (Halves)W::interleave_low(a, b);
    const auto high = (Halves)W::interleave_high(a, b);
    sums_[0] = W::add_products(sums_[0], (S16)(low & 0xff), pair);
    sums_[1] = W::add_products(sums_[1], (S16)(high & 0xff), pair);
    sums_[2] = W::add_products(sums_[2], (S16)(low >> 8), pair);
    sums_[3] = W::add_products(sums_[3], (S16)(high >> 8), pair);
#endif
  }

  template <int kShift, bool kSaturates>
  NPU_INLINE void store_to(uint8_t* target) const {
    const auto finish = [](W::Wrapping low, W::Wrapping high) {
      const S16 words = W::pack((S32)low >> kShift, (S32)high >> kShift);
      return (Halves)(kSaturates ? clamp(words, S16{}, splat<S16>(int16_t{255})) : words);
    };
    store(target, finish(sums_[0], sums_[1]) | finish(sums_[2], sums_[3]) << 8);
  }

 private:
#ifdef NPU_NEON
  // Arm multiplies and widens in one step, and so needs no pairs.
  NPU_INLINE void add_row(const uint8_t* row, int16_t weight) {
    const auto words = load<Halves>(row);
    NPU_UNROLL for (int part = 0; part < 4; part += 2) {
      const auto bytes = (S16)(part == 0 ? words & 0xff : words >> 8);
      sums_[part] = (W::Wrapping)vmlal_n_s16((S32)sums_[part], vget_low_s16(bytes), weight);
      sums_[part + 1] = (W::Wrapping)vmlal_high_n_s16((S32)sums_[part + 1], bytes, weight);
    }
  }
#endif

  W::Wrapping sums_[4];
};

// kPairs is the count of pairs of taps, or 0 for any.
template <int kPairs>
void filter_pairs(const PixelFilter& given) {
  // A copy, since any store of bytes might change one that is in memory.
  const PixelFilter filter = given;
  const int64_t stride = filter.source_stride;
  const int64_t pairs = kPairs > 0 ? kPairs : (filter.taps + 1) / 2;
  // An odd tap is paired with itself.
  const int64_t last_step = filter.taps % 2 == 0 ? stride : 0;
  const auto sum_vector = [&](int64_t row, int64_t at) __attribute__((always_inline)) {
    const uint8_t* source = filter.source + (filter.origin + filter.starts[row] * stride + at);
    const int16_t* weights = filter.weights + row * 2 * pairs;
    PixelSums sums(1 << (kFilterBits - 1));
#pragma GCC unroll 3
    for (int64_t pair = 1; pair < pairs; ++pair, source += 2 * stride, weights += 2) {
      sums.add(source, source + stride, weights);
    }
    sums.add(source, source + last_step, weights);
    sums.store_to<kFilterBits, false>(filter.target + row * filter.target_stride + at);
  };
  for (int64_t row = 0; row < filter.count; ++row) {
    if (filter.length == kPixelRun) {
      for (int64_t at = 0; at < kPixelRun; at += kVectorBytes) sum_vector(row, at);
      continue;
    }
    // A tile's rows are too short for the processor to see which come next.
    const int64_t fresh = filter.starts[min(row + 1, filter.count - 1)] + filter.taps;
    const int64_t coming = filter.starts[min(row + 2, filter.count - 1)] + filter.taps;
    for (int64_t next = 0; next < filter.length; next += kVectorBytes) {
      const int64_t at = min(next, filter.length - kVectorBytes);
      for (int64_t ahead = fresh; next % kPixelRun == 0 && ahead < coming; ++ahead) {
        __builtin_prefetch(filter.source + (filter.origin + ahead * stride + at));
      }
      sum_vector(row, at);
    }
  }
}

void filter_pixels(const PixelFilter& filter) {
  if (filter.taps <= 2) return filter_pairs<1>(filter);
  if (filter.taps <= 4) return filter_pairs<2>(filter);
  if (filter.taps <= 6) return filter_pairs<3>(filter);
  filter_pairs<0>(filter);
}

using Words = Vector<int16_t, kVectorBytes / 2>;
using UnsignedWords = Vector<uint16_t, kVectorBytes / 2>;

// (a * b) >> 16, unless both are -32768.
NPU_INLINE Words high_product(Words a, Words b) {
#if defined(NPU_AVX512)
  return (Words)_mm512_mulhi_epi16((__m512i)a, (__m512i)b);
#elif defined(NPU_AVX2)
  return (Words)_mm256_mulhi_epi16((__m256i)a, (__m256i)b);
#elif defined(NPU_NEON)
  return (Words)vqdmulhq_s16((int16x8_t)a, (int16x8_t)b) >> 1;
#else
  Words high{};
  for (int lane = 0; lane < kVectorBytes / 2; ++lane) {
    high[lane] = static_cast<int16_t>(a[lane] * b[lane] >> 16);
  }
  return high;
#endif
}

// As in PixelSums, the low and the high byte of each int16 are worked on apart.
void blend_pixels(const PixelBlend& given) {
  const PixelBlend blend = given;
  for (int64_t at = 0; at < kPixelRun; at += kVectorBytes) {
    Words shares[2] = {};
    for (int byte = 0; byte < kVectorBytes; ++byte)
      shares[byte % 2][byte / 2] = blend.shares[at + byte];
    for (int64_t row = 0; row < blend.count; ++row) {
      const TwoTaps taps = blend.taps[row];
      // Out of -65536, which fits 16 bits even for a half.
      const auto pull = splat<Words>(static_cast<int16_t>(taps.share * (-65536 / TwoTaps::kWhole)));
      Words quarters[2] = {splat<Words>(int16_t{2}), splat<Words>(int16_t{2})};
      NPU_UNROLL for (int source = 0; source < 2; ++source) {
        const auto read = [&](int64_t index, int part) __attribute__((always_inline)) {
          const auto words = load<UnsignedWords>(blend.sources[source] +
                                                 (blend.origin + index * blend.source_stride + at));
          return (Words)((part == 0 ? words & 0xff : words >> 8) << 7);
        };
        NPU_UNROLL for (int part = 0; part < 2; ++part) {
          const Words nearer = read(taps.nearer, part);
          const Words level = nearer + high_product(nearer - read(taps.farther, part), pull);
          const Words rest = int16_t{TwoTaps::kWhole} - shares[part];
          quarters[part] += high_product(level, source == 0 ? rest : shares[part]);
        }
      }
      store(blend.target + row * blend.target_stride + at,
            (UnsignedWords)(quarters[0] >> 2) | (UnsignedWords)(quarters[1] >> 2) << 8);
    }
  }
}

void mix_pixels(const PixelMix& given) {
  const PixelMix mix = given;
  const int16_t last[2] = {mix.recipe.weights[2], 0};
  for (int64_t row = 0; row < mix.count; ++row) {
    for (int64_t at = 0; at < kPixelRun; at += kVectorBytes) {
      const int64_t from = row * kPixelRun + at;
      PixelSums sums(mix.recipe.bias);
      sums.add(mix.sources[0] + from, mix.sources[1] + from, mix.recipe.weights);
      sums.add(mix.sources[2] + from, mix.sources[2] + from, last);
      sums.store_to<kMixBits, true>(mix.target + row * mix.target_stride + at);
    }
  }
}

using PixelBytes = Vector<uint8_t, kVectorBytes>;
constexpr int kSquare = 16;
constexpr int kSquares = kVectorBytes / kSquare;

// Interleaves the first or the second halves of each 16 bytes.
template <int kStart, int... kIndex>
NPU_INLINE PixelBytes zip_squares(PixelBytes a, PixelBytes b,
                                  std::integer_sequence<int, kIndex...> /*indices*/) {
  return __builtin_shufflevector(
      a, b,
      (kIndex / kSquare * kSquare + kStart + kIndex % kSquare / 2 + kIndex % 2 * kVectorBytes)...);
}

// The vectors hold kSquares squares side by side, and each is transposed in its place.
NPU_INLINE void transpose_side_by_side(PixelBytes (&vectors)[kSquare]) {
  constexpr std::make_integer_sequence<int, kVectorBytes> kIndices;
  NPU_UNROLL for (int round = 1; round < kSquare; round *= 2) {
    PixelBytes zipped[kSquare];
    NPU_UNROLL for (int index = 0; index < kSquare / 2; ++index) {
      const PixelBytes a = vectors[index];
      const PixelBytes b = vectors[index + kSquare / 2];
      zipped[2 * index] = zip_squares<0>(a, b, kIndices);
      zipped[2 * index + 1] = zip_squares<kSquare / 2>(a, b, kIndices);
    }
    NPU_UNROLL for (int index = 0; index < kSquare; ++index) vectors[index] = zipped[index];
  }
}

// Each 16 bytes of the vector are `step` apart in memory.
NPU_INLINE PixelBytes load_squares(const uint8_t* from, [[maybe_unused]] int64_t step) {
#ifdef NPU_AVX512
  __m512i vector = _mm512_maskz_broadcast_i32x4(0xffff, load<__m128i>(from));
  NPU_UNROLL for (int part = 1; part < kSquares; ++part) {
    vector =
        _mm512_mask_broadcast_i32x4(vector, 0xf << 4 * part, load<__m128i>(from + part * step));
  }
  return (PixelBytes)vector;
#elif defined(NPU_AVX2)
  return (PixelBytes)_mm256_set_m128i(load<__m128i>(from + step), load<__m128i>(from));
#else
  return load<PixelBytes>(from);
#endif
}

void transpose_pixels(const uint8_t* from, int64_t from_stride, int64_t rows, int64_t columns,
                      uint8_t* to, int64_t to_stride) {
  for (int64_t row = 0; row < rows; row += kVectorBytes) {
    for (int64_t column = 0; column < columns; column += kSquare) {
      PixelBytes vectors[kSquare];
      const uint8_t* source = from + row * from_stride + column;
      NPU_UNROLL for (PixelBytes& vector : vectors) {
        vector = load_squares(source, kSquare * from_stride);
        source += from_stride;
      }
      transpose_side_by_side(vectors);
      uint8_t* target = to + column * to_stride + row;
      NPU_UNROLL for (const PixelBytes& vector : vectors) {
        store(target, vector);
        target += to_stride;
      }
    }
  }
}

void normalize_levels(const uint8_t* levels, int64_t count, const LevelScales& given, void* reals) {
  const LevelScales scales = given;
  for (int64_t start = 0; start < count; start += kLevelPeriod) {
    NPU_UNROLL for (int64_t at = 0; at < kLevelPeriod; at += kLanes) {
      const auto level = convert<F32>(load_byte_lanes<kLanes>(levels + start + at));
      store(static_cast<char*>(reals) + (start + at) * sizeof(float),
            (level - load<F32>(scales.means + at)) / load<F32>(scales.deviations + at));
    }
  }
}

}  // namespace

constinit const PixelMicrokernels pixels_family{filter_pixels, blend_pixels, mix_pixels,
                                                transpose_pixels, normalize_levels};

}  // namespace npu::cpu::NPU_ISA
