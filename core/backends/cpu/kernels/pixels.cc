#include "backends/cpu/kernels/microkernels.h"
#include "backends/cpu/kernels/simd.h"
#include "backends/cpu/kernels/words.h"

namespace npu::cpu::NPU_ISA {
namespace {

// A sum for each byte of a vector. Bytes are widened by taking the low and the high one of each
// word apart, which needs no shuffle.
class PixelSums {
  using W = WordVectors<kVectorBytes>;
  using Words = W::Words;
  using Halves = Vector<uint16_t, W::kChannels>;

 public:
  NPU_INLINE explicit PixelSums(int32_t start) {
    NPU_UNROLL for (auto& sum : sums_) sum = splat<W::Wrapping>(static_cast<uint32_t>(start));
  }

  // Adds first * weights[0] + second * weights[1].
  NPU_INLINE void add(const uint8_t* first, const uint8_t* second, const int16_t* weights) {
    const auto pair = (Words)splat<S32>(load<int32_t>(weights));
    const auto a = load<Words>(first);
    const auto b = load<Words>(second);
    const auto low = (Halves)W::interleave_low(a, b);
    const auto high = (Halves)W::interleave_high(a, b);
    sums_[0] = W::add_products(sums_[0], (Words)(low & 0xff), pair);
    sums_[1] = W::add_products(sums_[1], (Words)(high & 0xff), pair);
    sums_[2] = W::add_products(sums_[2], (Words)(low >> 8), pair);
    sums_[3] = W::add_products(sums_[3], (Words)(high >> 8), pair);
  }

  template <int kShift, bool kSaturates>
  NPU_INLINE void store_to(uint8_t* target) const {
    const auto finish = [](W::Wrapping low, W::Wrapping high) {
      const Words words = W::pack((S32)low >> kShift, (S32)high >> kShift);
      return (Halves)(kSaturates ? clamp(words, Words{}, splat<Words>(int16_t{255})) : words);
    };
    store(target, finish(sums_[0], sums_[1]) | finish(sums_[2], sums_[3]) << 8);
  }

 private:
  W::Wrapping sums_[4];
};

void filter_pixels(const PixelFilter& given) {
  // A copy, since any store of bytes might change one that is in memory.
  const PixelFilter filter = given;
  const int64_t stride = filter.source_stride;
  for (int64_t row = 0; row < filter.count; ++row) {
    const int16_t* weights = filter.weights + row * (filter.taps + filter.taps % 2);
    for (int64_t next = 0; next < filter.length; next += kVectorBytes) {
      const int64_t at = min(next, filter.length - kVectorBytes);
      const uint8_t* source = filter.source + filter.starts[row] * stride + at;
      PixelSums sums(1 << (kFilterBits - 1));
      int64_t tap = 0;
      for (; tap + 1 < filter.taps; tap += 2) {
        sums.add(source + tap * stride, source + (tap + 1) * stride, weights + tap);
      }
      if (tap < filter.taps) sums.add(source + tap * stride, source + tap * stride, weights + tap);
      sums.store_to<kFilterBits, false>(filter.target + row * filter.target_stride + at);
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

}  // namespace

constinit const PixelMicrokernels pixels_family{filter_pixels, mix_pixels};

}  // namespace npu::cpu::NPU_ISA
