#pragma once

// From a block's 32-bit accumulators to its results, bit for bit as Multiplier::rescale gives them.
//
// That rounds twice: t = (v * m + 2^30) >> 31, then (t + 2^(s-1) - (t < 0)) >> s. Floors of
// divisions compose, so both are one shift by 31 + s of v * m + 2^30 + 2^(30+s) - (v < 0) * 2^31.
// (Where v < 0 but t = 0 the result is 0 either way.) For s >= 1 that is a shift of the product's
// upper half. Ratios of 1/2 and more have no second rounding; they double v, and drop the last
// term. Arm has an instruction for each of the two roundings.

#include <type_traits>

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

 public:
  static void pack(const ChannelConstants* channels, int64_t count, EpilogueKind kind,
                   void* packed) {
    BlockConstants block{};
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

  template <EpilogueKind kEpilogue>
  NPU_INLINE S16 rescale(Accumulators low, Accumulators high, S16 min, S16 max,
                         S16 zero_point) const {
    const S16 scaled = V::pack(rescale<kEpilogue>(low, 0), rescale<kEpilogue>(high, 1));
    return clamp(scaled, min, max) + zero_point;
  }

  // The epilogues that real networks spend little time in.
  [[gnu::noinline]] void write_rare(const Tile& tile, int64_t offset, int64_t columns,
                                    Accumulators low, Accumulators high) const {
    const Epilogue& epilogue = tile.epilogue;
    if (epilogue.kind == EpilogueKind::kInt16) {
      return store_first(static_cast<int16_t*>(tile.output) + offset,
                         rescale<EpilogueKind::kInt8>(low, high, splat<S16>(epilogue.min),
                                                      splat<S16>(epilogue.max), S16{}),
                         columns);
    }
    const Accumulators halves[2] = {low, high};
    if (epilogue.kind == EpilogueKind::kInt16Wide) {
      return requantize_wide(halves, epilogue, columns,
                             static_cast<int16_t*>(tile.output) + offset);
    }
    store_accumulators(tile, offset, columns, low, high);
  }

  NPU_INLINE void write_reals(const Tile& tile, int64_t row, int64_t offset, int64_t columns,
                              Accumulators low, Accumulators high) const {
    const float row_scale = tile.row_scales != nullptr ? tile.row_scales[row] : 1;
    const auto real = [&](Accumulators accumulators, int half) NPU_INLINE_LAMBDA {
      const Reals scale = (Reals)mantissa_[half] * row_scale;
      return (Accumulators)clamp(convert<Reals>(accumulators) * scale + (Reals)shift_[half],
                                 splat<Reals>(tile.epilogue.real_min),
                                 splat<Reals>(tile.epilogue.real_max));
    };
    store_accumulators(tile, offset, columns, real(low, 0), real(high, 1));
  }

 private:
  BlockConstants() = default;

  NPU_INLINE static void store_accumulators(const Tile& tile, int64_t offset, int64_t columns,
                                            Accumulators low, Accumulators high) {
    int32_t* output = static_cast<int32_t*>(tile.output) + offset;
    const Accumulators first = V::template in_channel_order<0>(low, high);
    const Accumulators second = V::template in_channel_order<1>(low, high);
    if (columns <= V::kAccumulators) return store_first(output, first, columns);
    store(output, first);
    if (columns == V::kChannels) return store(output + V::kAccumulators, second);
    store_first(output + V::kAccumulators, second, columns - V::kAccumulators);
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
    if (lane % 2 == 1) odd_mantissa_[half][lane - 1] = channel.mantissa;
    // From 2^16 on, every sum but 0 saturates.
    const int exponent = channel.mantissa == 0 ? -1 : min(channel.exponent, 16);
    if constexpr (kIsNeon) {
      shift_[half][lane] = min(exponent, 0);
      left_[half][lane] = max(exponent, 0);
      return;
    }
    const int right = max(-exponent, 1);
    shift_[half][lane] = right - 1;
    left_[half][lane] = exponent < 0 ? 0 : exponent + 1;
    offset_[half][lane % 2][lane / 2] = (int64_t{1} << (30 + right)) + (exponent < 0 ? 1 << 30 : 0);
  }

  template <EpilogueKind kEpilogue>
  NPU_INLINE Accumulators rescale(Accumulators accumulators, int half) const {
    if constexpr (kEpilogue == EpilogueKind::kInt8TiesToEven) {
      return round_within(convert<Reals>(accumulators) * (Reals)mantissa_[half],
                          splat<Reals>(-256.0F), splat<Reals>(256.0F));
    }
#ifdef NPU_NEON
    if constexpr (kEpilogue == EpilogueKind::kInt8)
      accumulators = vqshlq_s32(accumulators, left_[half]);
    Accumulators high = vqrdmulhq_s32(accumulators, mantissa_[half]);
    // The shift takes ties upward, so a negative number that is shifted at all loses 1 first.
    if constexpr (kEpilogue == EpilogueKind::kInt8) high += (high & shift_[half]) >> 31;
    if constexpr (kEpilogue == EpilogueKind::kInt8Signed) high = vsraq_n_s32(high, high, 31);
    return vrshlq_s32(high, shift_[half]);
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
  // floats. For kInt16Wide the bias is in offset_.
  Accumulators bias_[2]{};
  Accumulators mantissa_[2];
  Accumulators odd_mantissa_[2];
  Accumulators shift_[2];
  // Each half has an offset for its even lanes and one for its odd lanes.
  Longs offset_[2][2];
  Accumulators left_[2];
};

// Writes rows of results, for one block of a panel's columns. kEpilogue is one of the 8-bit ones,
// kScaledToFloat, or any other for the rest.
template <int kBytes, EpilogueKind kEpilogue>
class RowWriter {
  using V = Int16Vectors<kBytes>;
  using S16 = typename V::S16;
  static constexpr bool kIsBytes = gives_int8(kEpilogue);

 public:
  NPU_INLINE explicit RowWriter(const Tile& tile, int64_t block = 0)
      : tile_(tile),
        constants_(static_cast<const BlockConstants<kBytes>*>(tile.channels) + block),
        min_(splat<S16>(tile.epilogue.min)),
        max_(splat<S16>(tile.epilogue.max)),
        zero_point_(splat<S16>(tile.epilogue.zero_point)),
        first_column_(block * V::kChannels),
        output_(static_cast<uint8_t*>(tile.output) + first_column_),
        offsets_(tile.output_offsets),
        columns_(min<int64_t>(tile.columns - first_column_, V::kChannels)) {}

  NPU_INLINE void write(int64_t row, typename V::Wrapping low_accumulators,
                        typename V::Wrapping high_accumulators) const {
    // Else GCC converts them inside the caller's loop, and keeps both forms of every sum.
    keep_in_register(low_accumulators);
    keep_in_register(high_accumulators);
    if (kEpilogue == EpilogueKind::kScaledToFloat && tile_.row_zero_points != nullptr) {
      const auto zero_point = static_cast<uint32_t>(tile_.row_zero_points[row]);
      const int32_t* sums = tile_.spills.column_sums + first_column_;
      low_accumulators -= load<typename V::Wrapping>(sums) * zero_point;
      high_accumulators -= load<typename V::Wrapping>(sums + V::kAccumulators) * zero_point;
    }
    const auto low = (typename V::Accumulators)low_accumulators;
    const auto high = (typename V::Accumulators)high_accumulators;
    if constexpr (kEpilogue == EpilogueKind::kScaledToFloat) {
      constants_->write_reals(tile_, row, offsets_[row] + first_column_, columns_, low, high);
    } else if constexpr (!kIsBytes) {
      constants_->write_rare(tile_, offsets_[row] + first_column_, columns_, low, high);
    } else {
      const auto bytes =
          V::narrow(constants().template rescale<kEpilogue>(low, high, min_, max_, zero_point_));
      if (__builtin_expect(columns_ == V::kChannels, 1)) {
        store(output_ + offsets_[row], bytes);
      } else {
        store_first(output_ + offsets_[row], bytes, columns_);
      }
    }
  }

 private:
  NPU_INLINE const BlockConstants<kBytes>& constants() const {
    if constexpr (kCopies) {
      return constants_;
    } else {
      return *constants_;
    }
  }

  const Tile& tile_;
  // A copy, which no store of bytes can alias, stays in registers where there are enough.
  static constexpr bool kCopies = kIsBytes && kRegisters >= 32;
  std::conditional_t<kCopies, const BlockConstants<kBytes>, const BlockConstants<kBytes>*>
      constants_;
  const S16 min_;
  const S16 max_;
  const S16 zero_point_;
  const int64_t first_column_;
  uint8_t* const output_;
  const int32_t* const offsets_;
  const int64_t columns_;
};

// Calls body<kEpilogue>() with the kind of epilogue, as RowWriter takes it.
template <class Body>
NPU_INLINE void with_epilogue(const Epilogue& epilogue, const Body& body) {
  switch (epilogue.kind) {
    case EpilogueKind::kInt8Rectified:
      return body.template operator()<EpilogueKind::kInt8Rectified>();
    case EpilogueKind::kInt8Signed:
      return body.template operator()<EpilogueKind::kInt8Signed>();
    case EpilogueKind::kInt8:
      return body.template operator()<EpilogueKind::kInt8>();
    case EpilogueKind::kInt8TiesToEven:
      return body.template operator()<EpilogueKind::kInt8TiesToEven>();
    case EpilogueKind::kScaledToFloat:
      return body.template operator()<EpilogueKind::kScaledToFloat>();
    default:
      return body.template operator()<EpilogueKind::kAccumulators>();
  }
}

}  // namespace npu::cpu::NPU_ISA
