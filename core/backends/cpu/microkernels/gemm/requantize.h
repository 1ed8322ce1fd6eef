#pragma once

// From a block's 32-bit accumulators to its results, bit for bit as Multiplier::rescale gives them.
//
// That rounds twice: t = (v * m + 2^30) >> 31, then (t + 2^(s-1) - (t < 0)) >> s. Floors of
// divisions compose, so both are one shift by 31 + s of v * m + 2^30 + 2^(30+s) - (v < 0) * 2^31.
// (Where v < 0 but t = 0 the result is 0 either way.) For s >= 1 that is a shift of the product's
// upper half. Ratios of 1/2 and more have no second rounding; they double v, and drop the last
// term. Arm has an instruction for the first rounding, and AVX-512 gets the same floor from floats.

#include "backends/cpu/microkernels/gemm/int16_vectors.h"
#include "backends/cpu/microkernels/gemm/tile_rows.h"
#include "backends/cpu/microkernels/simd/round_to_even.h"

namespace npu::cpu::NPU_ISA {

template <int kBytes>
class BlockConstants {
  using V = Int16Vectors<kBytes>;
  using Accumulators = typename V::Accumulators;
  using Longs = typename V::Longs;
  using Wrapping = typename V::Wrapping;
  using S16 = typename V::S16;
  using Reals = Vector<float, V::kAccumulators>;

  static constexpr bool kFloorsInFloats = kBytes == 64;
  static constexpr int kLeastFloatExponent = -14;
  // On Arm a product is shifted so that its upper 16 bits hold twice the result, saturated.
  static constexpr int kDoublingShift = 17;

 public:
  static void pack(const ChannelConstants* channels, int64_t count, EpilogueKind kind,
                   void* packed) {
    BlockConstants block{};
    for (int64_t index = 0; kFloorsInFloats && index < count; ++index) {
      const ChannelConstants& channel = channels[index];
      block.has_tiny_ratio_ |= channel.mantissa != 0 && channel.exponent < kLeastFloatExponent;
    }
    for (int64_t index = 0; index < count; ++index) block.set(index, channels[index], kind);
    __builtin_memcpy(packed, &block, sizeof block);
  }

  // What rescale() reads, vector by vector, since GCC would put a plain copy on the stack.
  NPU_INLINE explicit BlockConstants(const BlockConstants* from)
      : mantissa_{from->mantissa_[0], from->mantissa_[1]},
        odd_mantissa_{from->odd_mantissa_[0], from->odd_mantissa_[1]},
        shift_{from->shift_[0], from->shift_[1]},
        offset_{{from->offset_[0][0], from->offset_[0][1]},
                {from->offset_[1][0], from->offset_[1][1]}},
        left_{from->left_[0], from->left_[1]} {}

  // Returns what the accumulators start from.
  NPU_INLINE Wrapping bias(int half) const { return (Wrapping)bias_[half]; }

  // Returns the epilogue that serves this block in place of the layer's.
  NPU_INLINE EpilogueKind serving(EpilogueKind kind) const {
    return kFloorsInFloats && has_tiny_ratio_ && is_shortcut(kind) ? EpilogueKind::kInt8 : kind;
  }

  template <EpilogueKind kEpilogue>
  NPU_INLINE S16 rescale(Accumulators low, Accumulators high, S16 min, S16 max,
                         S16 zero_point) const {
#if defined(NPU_NEON) || defined(NPU_AVX512)
    if constexpr (kIsNeon ? kEpilogue != EpilogueKind::kInt8TiesToEven
                          : kFloorsInFloats && is_shortcut(kEpilogue)) {
      return clamp(V::halve(doubled<kEpilogue>(low, high)), min, max) + zero_point;
    }
#endif
    const S16 scaled = V::pack(rescale<kEpilogue>(low, 0), rescale<kEpilogue>(high, 1));
    return clamp(scaled, min, max) + zero_point;
  }

#if defined(NPU_NEON) || defined(NPU_AVX512)
  // Returns saturated numbers that give the results when they are halved, with ties going upward.
  template <EpilogueKind kEpilogue>
  NPU_INLINE S16 doubled(Accumulators low, Accumulators high) const {
#ifdef NPU_NEON
    if constexpr (kEpilogue == EpilogueKind::kInt8TiesToEven) {
      const S16 results = V::pack(rescale<kEpilogue>(low, 0), rescale<kEpilogue>(high, 1));
      return vqaddq_s16(results, results);
    } else {
      return vuzp2q_s16((S16)vqshlq_s32(rounded_once<kEpilogue>(low, 0), shift_[0]),
                        (S16)vqshlq_s32(rounded_once<kEpilogue>(high, 1), shift_[1]));
    }
#else
    return V::pack(doubled_in_floats<kEpilogue>(low, 0), doubled_in_floats<kEpilogue>(high, 1));
#endif
  }
#endif

  // The epilogues that real networks spend little time in.
  [[gnu::noinline]] void write_rare(const Tile& tile, int64_t offset, int64_t columns,
                                    Accumulators low, Accumulators high) const {
    const Epilogue& epilogue = tile.epilogue;
    if (epilogue.kind == EpilogueKind::kInt16) {
      const S16 scaled =
          V::pack(rescale<EpilogueKind::kInt8>(low, 0), rescale<EpilogueKind::kInt8>(high, 1));
      return store_first(static_cast<int16_t*>(tile.output) + offset,
                         clamp(scaled, splat<S16>(epilogue.min), splat<S16>(epilogue.max)),
                         columns);
    }
    const Accumulators halves[2] = {low, high};
    if (epilogue.kind == EpilogueKind::kInt16Wide) {
      return requantize_wide(halves, epilogue, columns,
                             static_cast<int16_t*>(tile.output) + offset);
    }
    store_accumulators(static_cast<int32_t*>(tile.output) + offset, columns, low, high);
  }

  // These are for kScaledToFloat.
  NPU_INLINE Reals real_scale(int half) const { return (Reals)mantissa_[half]; }
  NPU_INLINE Reals real_bias(int half) const { return (Reals)shift_[half]; }

  NPU_INLINE static void store_accumulators(int32_t* output, int64_t columns, Accumulators low,
                                            Accumulators high) {
    const Accumulators first = V::template in_channel_order<0>(low, high);
    const Accumulators second = V::template in_channel_order<1>(low, high);
    if (__builtin_expect(columns == V::kChannels, 1)) {
      store(output, first);
      return store(output + V::kAccumulators, second);
    }
    if (columns <= V::kAccumulators) return store_first(output, first, columns);
    store(output, first);
    store_first(output + V::kAccumulators, second, columns - V::kAccumulators);
  }

 private:
  BlockConstants() = default;

  static constexpr bool is_shortcut(EpilogueKind kind) {
    return kind == EpilogueKind::kInt8Rectified || kind == EpilogueKind::kInt8Signed;
  }

  void set(int64_t index, const ChannelConstants& channel, EpilogueKind kind) {
    const int half = V::half_of(index);
    const int lane = V::lane_of(index);
    if (kind == EpilogueKind::kScaledToFloat || kind == EpilogueKind::kInt8TiesToEven) {
      bias_[half][lane] = static_cast<int32_t>(channel.bias);
      mantissa_[half][lane] = bit_cast<int32_t>(channel.real_scale);
      shift_[half][lane] = bit_cast<int32_t>(channel.real_bias);
      return;
    }
    if (kind == EpilogueKind::kInt16Wide) {
      const int64_t mantissa = min<int64_t>((int64_t{channel.mantissa} + 0x8000) >> 16, INT16_MAX);
      const int shift = 15 - channel.exponent;
      mantissa_[half][lane] = static_cast<int32_t>(mantissa);
      shift_[half][lane] = shift;
      offset_[half][lane % 2][lane / 2] = channel.bias * mantissa + (int64_t{1} << (shift - 1));
      return;
    }
    bias_[half][lane] = static_cast<int32_t>(channel.bias);
    mantissa_[half][lane] = channel.mantissa;
    // From 2^16 on, every sum but 0 saturates.
    const int exponent = channel.mantissa == 0 ? -1 : min(channel.exponent, 16);
    if constexpr (kIsNeon) {
      shift_[half][lane] = kDoublingShift + min(exponent, 0);
      left_[half][lane] = max(exponent, 0);
      return;
    }
    if (kFloorsInFloats && is_shortcut(serving(kind))) {
      // A float holds the upper 24 bits of the mantissa, and another holds the lower 7.
      const float unit = bit_cast<float>((127 + exponent - 30) << 23);
      mantissa_[half][lane] = bit_cast<int32_t>(static_cast<float>(channel.mantissa & ~127) * unit);
      odd_mantissa_[half][lane] =
          bit_cast<int32_t>(static_cast<float>(channel.mantissa & 127) * unit);
      shift_[half][lane] = bit_cast<int32_t>(unit * 0x1p30F);
      return;
    }
    if (lane % 2 == 1) odd_mantissa_[half][lane - 1] = channel.mantissa;
    const int right = max(-exponent, 1);
    shift_[half][lane] = right - 1;
    left_[half][lane] = exponent < 0 ? 0 : exponent + 1;
    offset_[half][lane % 2][lane / 2] = (int64_t{1} << (30 + right)) + (exponent < 0 ? 1 << 30 : 0);
  }

  template <EpilogueKind kEpilogue>
  NPU_INLINE Accumulators rescale(Accumulators accumulators, int half) const {
    if constexpr (kEpilogue == EpilogueKind::kInt8TiesToEven) {
      const Reals steps = convert<Reals>(accumulators) * (Reals)mantissa_[half];
#ifdef NPU_NEON
      // The conversion saturates.
      return vcvtnq_s32_f32(steps);
#else
      return round_within(steps, splat<Reals>(-256.0F), splat<Reals>(256.0F));
#endif
    }
#ifdef NPU_NEON
    return vrshlq_s32(rounded_once<kEpilogue>(accumulators, half), shift_[half] - kDoublingShift);
#else
    Accumulators signs = accumulators;
    if constexpr (kEpilogue == EpilogueKind::kInt8) {
      const Accumulators limit = splat<Accumulators>(INT32_MAX) >> left_[half];
      signs = left_[half] == 0 ? accumulators : Accumulators{};
      accumulators =
          (Accumulators)((Wrapping)clamp(accumulators, ~limit, limit) << (Wrapping)left_[half]);
    }
    Longs even = V::multiply_even(accumulators, mantissa_[half]) + offset_[half][0];
    Longs odd =
        V::multiply_even(V::odd_lanes(accumulators), odd_mantissa_[half]) + offset_[half][1];
    if constexpr (kEpilogue != EpilogueKind::kInt8Rectified) {
      constexpr int64_t kSignBit = int64_t{1} << 31;
      even -= (Longs)signs & kSignBit;
      odd -= (Longs)V::odd_lanes(signs) & kSignBit;
    }
    return V::upper_halves(even, odd) >> shift_[half];
#endif
  }

#ifdef NPU_NEON
  template <EpilogueKind kEpilogue>
  NPU_INLINE Accumulators rounded_once(Accumulators accumulators, int half) const {
    if constexpr (kEpilogue == EpilogueKind::kInt8)
      accumulators = vqshlq_s32(accumulators, left_[half]);
    Accumulators high = vqrdmulhq_s32(accumulators, mantissa_[half]);
    // The shift takes ties upward, so a negative number that is shifted at all loses 1 first.
    if constexpr (kEpilogue == EpilogueKind::kInt8)
      high += (high & (shift_[half] - kDoublingShift)) >> 31;
    // Given the intrinsic, GCC first copies the vector.
    if constexpr (kEpilogue == EpilogueKind::kInt8Signed)
      asm("ssra %0.4s, %0.4s, #31" : "+w"(high));
    return high;
  }
#elif defined(NPU_AVX512)
  // Returns the floor of v * ratio * 2 + 2^-s, or of v * ratio * 2 - 2^-s if v is negative. Each
  // step rounds downward. Where the result does not saturate, v fits a float and the inner sum is
  // within 2^(1-s), so it keeps every bit that the outer product has, and the floor is exact.
  template <EpilogueKind kEpilogue>
  NPU_INLINE Accumulators doubled_in_floats(Accumulators accumulators, int half) const {
    constexpr int kDown = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
    Accumulators nudge = shift_[half];
    if constexpr (kEpilogue == EpilogueKind::kInt8Signed) nudge |= accumulators & INT32_MIN;
    const auto v = convert<Reals>(accumulators);
    const Reals inner = _mm512_fmadd_round_ps(v, (Reals)odd_mantissa_[half], (Reals)nudge, kDown);
    const Reals outer = _mm512_fmadd_round_ps(v, (Reals)mantissa_[half], inner, kDown);
    return (Accumulators)_mm512_maskz_cvt_roundps_epi32(UINT16_MAX, outer, kDown);
  }
#endif

  NPU_INLINE void requantize_wide(const Accumulators (&halves)[2], const Epilogue& epilogue,
                                  int64_t count, int16_t* output) const {
    Accumulators results[2];
    NPU_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto scale = [&](Accumulators accumulators, Accumulators mantissa, Accumulators shift,
                             Longs offset) {
        const Longs scaled =
            (V::multiply_even(accumulators, mantissa) + offset) >> ((Longs)shift & 63);
        return clamp(scaled, splat<Longs>(int64_t{epilogue.min}),
                     splat<Longs>(int64_t{epilogue.max}))
               << 32;
      };
      results[half] =
          V::upper_halves(scale(halves[half], mantissa_[half], shift_[half], offset_[half][0]),
                          scale(V::odd_lanes(halves[half]), V::odd_lanes(mantissa_[half]),
                                V::odd_lanes(shift_[half]), offset_[half][1]));
    }
    store_first(output, V::pack(results[0], results[1]), count);
  }

  // For kScaledToFloat and kInt8TiesToEven, mantissa_ holds the scale and shift_ the bias, as
  // floats. For kInt16Wide the bias is in offset_. For a floor in floats, the two mantissas hold
  // the two parts of twice the ratio, and shift_ holds 2^-s.
  Accumulators bias_[2]{};
  Accumulators mantissa_[2];
  Accumulators odd_mantissa_[2];
  Accumulators shift_[2];
  bool has_tiny_ratio_ = false;
  // Each half has an offset for its even lanes and one for its odd lanes.
  Longs offset_[2][2];
  Accumulators left_[2];
};

}  // namespace npu::cpu::NPU_ISA
