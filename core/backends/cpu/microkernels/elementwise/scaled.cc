#include "backends/cpu/microkernels/elementwise/quantized_pair.h"
#include "backends/cpu/microkernels/elementwise/strip.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/halves.h"
#include "backends/cpu/microkernels/simd/multiply_high.h"
#include "backends/cpu/microkernels/simd/vector_math.h"
#include "ir/ops/elementwise.h"

namespace npu::cpu::NPU_ISA {
namespace {

using Function = ir::Binary::Function;

// Multiplier::rescale for a positive ratio, wherever the result is within 2^18. Past that it is
// only as sure to be outside every quantized type.
class Rescaler {
 public:
  explicit Rescaler(const Multiplier& multiplier)
      : mantissa_(splat<S32>(multiplier.mantissa)),
        left_(clamp(multiplier.exponent, 0, 20)),
        right_(max(-multiplier.exponent, 0)) {}

  NPU_INLINE S32 operator()(S32 value) const {
    if (left_ != 0) {
      const auto most = splat<S32>(INT32_MAX >> left_);
      value = clamp(value, -most, most) << left_;
    }
    const S32 high = multiply_high(value, mantissa_);
    return right_ == 0 ? high : (((high + (high >> 31)) >> (right_ - 1)) + 1) >> 1;
  }

 private:
  S32 mantissa_;
  int left_;
  int right_;
};

// QuantizedPair's formulas, from stored inputs to a result that lacks its zero point.
template <Function kFunction>
class Formula {
 public:
  explicit Formula(const QuantizedPair& pair)
      : first_zero_point_(splat<S32>(pair.first_zero_point)),
        second_zero_point_(splat<S32>(pair.second_zero_point)),
        shift_(pair.shift),
        first_(pair.first),
        second_(pair.second),
        result_(pair.result) {}

  NPU_INLINE S32 operator()(S32 a, S32 b) const {
    using enum ir::BinaryFunction;
    a -= first_zero_point_;
    b -= second_zero_point_;
    if constexpr (kFunction == kMultiply) return result_(a * b);
    if constexpr (kFunction == kPrelu) return a >= 0 ? first_(a) : result_(a * b);
    a = first_(a << shift_);
    b = second_(b << shift_);
    if constexpr (kFunction == kAdd) return result_(a + b);
    if constexpr (kFunction == kSubtract) return result_(a - b);
    return result_((a - b) * (a - b));
  }

 private:
  S32 first_zero_point_;
  S32 second_zero_point_;
  int shift_;
  Rescaler first_;
  Rescaler second_;
  Rescaler result_;
};

template <class T, class Centred>
NPU_INLINE void zip_centred(const Strip& strip, const QuantizedPair& pair, const Centred& centred) {
  const auto zero_point = splat<S32>(pair.result_zero_point);
  const S32 low = pair.min - zero_point;
  const S32 high = pair.max - zero_point;
  zip_vectors<T, kLanes, 1>(
      strip, [&](Vector<T> a, Vector<T> b) __attribute__((always_inline)) {
        return from_lanes<T>(clamp(centred(to_lanes(a), to_lanes(b)), low, high) + zero_point);
      });
}

template <class T, Function kFunction>
void exact(const Strip& strip, const QuantizedPair& pair) {
  zip_centred<T>(strip, pair, Formula<kFunction>(pair));
}

#ifdef NPU_NEON
struct Quarters {
  S32 of[4];
};

NPU_INLINE Quarters to_quarters(int16x8_t low, int16x8_t high) {
  return {vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)),
          vmovl_high_s16(high)};
}
NPU_INLINE Quarters to_quarters(int8x16_t bytes) {
  return to_quarters(vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes));
}
NPU_INLINE Quarters to_quarters(uint8x16_t bytes) {
  return to_quarters((int16x8_t)vmovl_u8(vget_low_u8(bytes)), (int16x8_t)vmovl_high_u8(bytes));
}

// Saturates.
template <class T>
NPU_INLINE Vector<T, 16> from_quarters(const Quarters& lanes, int16x8_t zero_point) {
  const auto low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(lanes.of[0]), lanes.of[1]), zero_point);
  const auto high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(lanes.of[2]), lanes.of[3]), zero_point);
  if constexpr (T(-1) < 0) {
    return vqmovn_high_s16(vqmovn_s16(low), high);
  } else {
    return vqmovun_high_s16(vqmovun_s16(low), high);
  }
}
#endif

// With the scales that calibration gives, about one vector in a hundred needs the exact formula.
template <class T, Function kFunction>
void sum(const Strip& strip, const QuantizedPair& pair) {
  const Formula<kFunction> formula(pair);
  const auto first = splat<S32>(pair.estimate.first);
  const auto second = splat<S32>(pair.estimate.second);
  const auto offset = splat<S32>(pair.estimate.offset);
  const auto margin = splat<S32>(pair.estimate.margin);
  const auto shift = splat<S32>(pair.estimate.shift);
#ifdef NPU_NEON
  // Sixteen at a time, since widening, narrowing and the test of the margin cost the same for four.
  using Bytes = Vector<T, 16>;
  const auto zero_point = vdupq_n_s16(static_cast<int16_t>(pair.result_zero_point));
  const auto low = splat<Bytes>(static_cast<T>(pair.min));
  const auto high = splat<Bytes>(static_cast<T>(pair.max));
  zip_vectors<T, 16, 1>(
      strip, [&](Bytes a_bytes, Bytes b_bytes) __attribute__((always_inline)) {
        const Quarters a = to_quarters(a_bytes);
        const Quarters b = to_quarters(b_bytes);
        Quarters results;
        U32 least = splat<U32>(UINT32_MAX);
        NPU_UNROLL
        for (int at = 0; at < 4; ++at) {
          const S32 estimate = a.of[at] * first + b.of[at] * second + offset;
          least = min(least, (U32)(estimate & margin));
          results.of[at] = estimate >> shift;
        }
        if (vminvq_u32(least) == 0) [[unlikely]] {
          NPU_UNROLL
          for (int at = 0; at < 4; ++at) results.of[at] = formula(a.of[at], b.of[at]);
        }
        return clamp(from_quarters<T>(results, zero_point), low, high);
      });
#else
  zip_centred<T>(
      strip, pair, [&](S32 a, S32 b) __attribute__((always_inline)) {
        const S32 estimate = a * first + b * second + offset;
        if (any_lane_lacks(estimate, margin)) [[unlikely]] {
          return formula(a, b);
        }
        return estimate >> shift;
      });
#endif
}

template <class T>
ScaledMicrokernels::Binary choose_function(Function function) {
  using enum ir::BinaryFunction;
  if constexpr (sizeof(T) == 1) {
    if (function == kAdd) return sum<T, kAdd>;
    if (function == kSubtract) return sum<T, kSubtract>;
  } else {
    if (function == kAdd) return exact<T, kAdd>;
    if (function == kSubtract) return exact<T, kSubtract>;
  }
  if (function == kMultiply) return exact<T, kMultiply>;
  if (function == kSquaredDifference) return exact<T, kSquaredDifference>;
  return function == kPrelu ? exact<T, kPrelu> : nullptr;
}

ScaledMicrokernels::Binary choose_quantized_binary(Function function, ir::Type type) {
  if (type == ir::Type::kS8) return choose_function<int8_t>(function);
  if (type == ir::Type::kU8) return choose_function<uint8_t>(function);
  return type == ir::Type::kS16 ? choose_function<int16_t>(function) : nullptr;
}

template <class T, int32_t kMin, int32_t kMax>
void quantize(const Strip& strip, float scale, int32_t zero_point) {
  const auto low = splat<F32>(static_cast<float>(kMin - zero_point));
  const auto high = splat<F32>(static_cast<float>(kMax - zero_point));
  map_vectors<float>(strip, [=](F32 x) {
    const F32 quotient = x / scale;
    // Only NaN fails the test.
    const F32 steps = quotient <= __builtin_inff() ? clamp(quotient, low, high) : F32{};
    return from_lanes<T>(round_ties_away(steps) + zero_point);
  });
}

ScaledMicrokernels::Conversion choose_quantize(ir::Type type) {
  if (type == ir::Type::kS8) return quantize<int8_t, INT8_MIN, INT8_MAX>;
  if (type == ir::Type::kU8) return quantize<uint8_t, 0, UINT8_MAX>;
  return type == ir::Type::kS16 ? quantize<int16_t, INT16_MIN, INT16_MAX> : nullptr;
}

template <class T>
void dequantize(const Strip& strip, float scale, int32_t zero_point) {
  map_vectors<T>(
      strip, [=](Vector<T> stored) { return convert<F32>(to_lanes(stored) - zero_point) * scale; });
}

void dequantize_halves(const Strip& strip, float /*scale*/, int32_t /*zero_point*/) {
  map_vectors<int16_t>(strip, [](Vector<int16_t> halves) { return from_half(halves); });
}

ScaledMicrokernels::Conversion choose_dequantize(ir::Type type) {
  if (type == ir::Type::kS8) return dequantize<int8_t>;
  if (type == ir::Type::kU8) return dequantize<uint8_t>;
  if (type == ir::Type::kS16) return dequantize<int16_t>;
  return type == ir::Type::kF16 ? dequantize_halves : nullptr;
}

}  // namespace

const ScaledMicrokernels scaled_family{choose_quantized_binary, choose_quantize, choose_dequantize};

}  // namespace npu::cpu::NPU_ISA
