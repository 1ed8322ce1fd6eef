#include "backends/cpu/microkernels/elementwise/strip.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/round_to_even.h"
#include "ir/type.h"

namespace npu::cpu::NPU_ISA {
namespace {

// Takes a strip of (x, scale, zero point) through function(x, scale, zero point in lanes).
template <class In, class Stored, class Function>
NPU_INLINE void map_with_scales(const Strip& strip, const Function& function) {
  if (strip.step[0] != 0 && strip.step[1] == 0 && strip.step[2] == 0) {
    const auto scale = splat<F32>(load<float>(strip.in[1]));
    const auto zero_point = splat<S32>(int32_t{load<Stored>(strip.in[2])});
    return map_vectors<In>(
        strip, [&](Vector<In> x)
                   __attribute__((always_inline)) { return function(x, scale, zero_point); });
  }
  Vector<In> x_copies[1];
  F32 scale_copies[1];
  Vector<Stored> zero_point_copies[1];
  StripReader<In, kLanes> x(strip, 0, x_copies);
  StripReader<float, kLanes> scale(strip, 1, scale_copies);
  StripReader<Stored, kLanes> zero_point(strip, 2, zero_point_copies);
  auto* out = static_cast<char*>(strip.out);
  int64_t left = strip.count;
  for (; left >= kLanes; left -= kLanes) {
    const auto result = function(x.next(), scale.next(), to_lanes(zero_point.next()));
    store(out, result);
    out += sizeof result;
  }
  if (left == 0) return;
  store_first(out, function(x.last(left), scale.last(left), to_lanes(zero_point.last(left))), left);
}

template <class T>
void quantize_by_operands(const Strip& strip, int32_t least, int32_t greatest) {
  map_with_scales<float, T>(
      strip, [=](F32 x, F32 scale, S32 zero_point) __attribute__((always_inline)) {
        return from_lanes<T>(zero_point + round_within(x / scale, convert<F32>(least - zero_point),
                                                       convert<F32>(greatest - zero_point)));
      });
}

template <class T>
void dequantize_by_operands(const Strip& strip) {
  map_with_scales<T, T>(
      strip, [](Vector<T> x, F32 scale, S32 zero_point) __attribute__((always_inline)) {
        return convert<F32>(to_lanes(x) - zero_point) * scale;
      });
}

template <class T, class Steps>
NPU_INLINE void zip_rounded(const Strip& strip, const RoundedPair& pair, const Steps& steps) {
  const auto low = splat<F32>(static_cast<float>(pair.min));
  const auto high = splat<F32>(static_cast<float>(pair.max));
  zip_vectors<T>(
      strip, [&](Vector<T> a, Vector<T> b) __attribute__((always_inline)) {
        return from_lanes<T>(round_within(steps(to_lanes(a), to_lanes(b)), low, high));
      });
}

template <class T>
void rounded_sum(const Strip& strip, const RoundedPair& pair) {
  const auto first = splat<F32>(pair.first);
  const auto second = splat<F32>(pair.second);
  const auto offset = splat<F32>(pair.offset);
  zip_rounded<T>(
      strip, pair, [=](S32 a, S32 b) __attribute__((always_inline)) {
        return fused_multiply_add(convert<F32>(a), first,
                                  fused_multiply_add(convert<F32>(b), second, offset));
      });
}

template <class T>
void rounded_product(const Strip& strip, const RoundedPair& pair) {
  zip_rounded<T>(
      strip, pair, [pair](S32 a, S32 b) __attribute__((always_inline)) {
        return convert<F32>((a - pair.a_zero_point) * (b - pair.b_zero_point)) * pair.first +
               pair.offset;
      });
}

RoundedMicrokernels::Quantize choose_quantize_by_operands(ir::Type type) {
  if (type == ir::Type::kS8) return quantize_by_operands<int8_t>;
  if (type == ir::Type::kU8) return quantize_by_operands<uint8_t>;
  return type == ir::Type::kS16 ? quantize_by_operands<int16_t> : nullptr;
}

RoundedMicrokernels::Dequantize choose_dequantize_by_operands(ir::Type type) {
  if (type == ir::Type::kS8) return dequantize_by_operands<int8_t>;
  if (type == ir::Type::kU8) return dequantize_by_operands<uint8_t>;
  return type == ir::Type::kS16 ? dequantize_by_operands<int16_t> : nullptr;
}

RoundedMicrokernels::Binary choose_rounded_binary(bool multiplies, ir::Type type) {
  if (type == ir::Type::kS8) return multiplies ? rounded_product<int8_t> : rounded_sum<int8_t>;
  return multiplies ? rounded_product<uint8_t> : rounded_sum<uint8_t>;
}

}  // namespace

const RoundedMicrokernels rounded_family{choose_quantize_by_operands, choose_dequantize_by_operands,
                                         choose_rounded_binary};

}  // namespace npu::cpu::NPU_ISA
