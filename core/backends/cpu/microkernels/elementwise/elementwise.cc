#include "ir/ops/elementwise.h"

#include <type_traits>

#include "backends/cpu/microkernels/elementwise/strip.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/halves.h"
#include "backends/cpu/microkernels/simd/lanes.h"
#include "backends/cpu/microkernels/simd/power.h"
#include "backends/cpu/microkernels/simd/vector_math.h"

namespace npu::cpu::NPU_ISA {
namespace {

using Function = ir::Binary::Function;

template <class T, Function kFunction>
void float_arithmetic(const Strip& strip, const ir::Activation& activation) {
  using V = Vector<T, kVectorBytes / sizeof(T)>;
  const auto low = splat<V>(T{activation.min});
  const auto high = splat<V>(T{activation.max});
  zip_vectors<T, kCountOf<V>>(strip, [=](V a, V b) {
    using enum ir::BinaryFunction;
    if constexpr (kFunction == kAdd) return clamp(a + b, low, high);
    if constexpr (kFunction == kSubtract) return clamp(a - b, low, high);
    if constexpr (kFunction == kMultiply) return clamp(a * b, low, high);
    if constexpr (kFunction == kDivide) return clamp(a / b, low, high);
    if constexpr (kFunction == kSquaredDifference) return (a - b) * (a - b);
    if constexpr (kFunction == kPrelu) return a >= 0 ? a : a * b;
  });
}

void float_power(const Strip& strip, const ir::Activation& /*activation*/) {
  zip_vectors<float, kLanes, 1>(strip, power);
}

// T is unsigned, so that it wraps.
template <class T, Function kFunction>
void integer_arithmetic(const Strip& strip, const ir::Activation& /*activation*/) {
  using V = Vector<T, kVectorBytes / sizeof(T)>;
  zip_vectors<T, kCountOf<V>, 1>(strip, [](V a, V b) {
    using enum ir::BinaryFunction;
    constexpr T kBits = 8 * sizeof(T);
    if constexpr (kFunction == kAdd) return a + b;
    if constexpr (kFunction == kSubtract) return a - b;
    if constexpr (kFunction == kMultiply) return a * b;
    if constexpr (kFunction == kAnd) return a & b;
    if constexpr (kFunction == kOr) return a | b;
    if constexpr (kFunction == kXor) return a ^ b;
    if constexpr (kFunction == kShiftOutLeft) return b < kBits ? a << (b & (kBits - 1)) : V{};
    if constexpr (kFunction == kShiftOutRight) return b < kBits ? a >> (b & (kBits - 1)) : V{};
  });
}

template <class T, Function kFunction>
void comparison(const Strip& strip, const ir::Activation& /*activation*/) {
  constexpr int kCount = kVectorBytes / sizeof(T);
  zip_vectors<T, kCount>(strip, [](Vector<T, kCount> a, Vector<T, kCount> b) {
    using enum ir::BinaryFunction;
    const auto pred = [](auto holds) {
      if constexpr (sizeof(T) == 4) {
        return from_lanes<uint8_t>(holds & 1);
      } else {
        return convert<Vector<uint8_t, kCount>>(holds & 1);
      }
    };
    if constexpr (kFunction == kEqual) return pred(a == b);
    if constexpr (kFunction == kNotEqual) return pred(a != b);
    if constexpr (kFunction == kLess) return pred(a < b);
    if constexpr (kFunction == kLessEqual) return pred(a <= b);
    if constexpr (kFunction == kGreater) return pred(a > b);
    if constexpr (kFunction == kGreaterEqual) return pred(a >= b);
  });
}

template <class T>
ElementwiseMicrokernels::Binary choose_comparison(Function function) {
  using enum ir::BinaryFunction;
  if (function == kEqual) return comparison<T, kEqual>;
  if (function == kNotEqual) return comparison<T, kNotEqual>;
  if (function == kLess) return comparison<T, kLess>;
  if (function == kLessEqual) return comparison<T, kLessEqual>;
  if (function == kGreater) return comparison<T, kGreater>;
  return function == kGreaterEqual ? comparison<T, kGreaterEqual> : nullptr;
}

template <class T>
ElementwiseMicrokernels::Binary choose_for_integers(Function function) {
  using enum ir::BinaryFunction;
  using Unsigned = std::make_unsigned_t<T>;
  if (function == kAdd) return integer_arithmetic<Unsigned, kAdd>;
  if (function == kSubtract) return integer_arithmetic<Unsigned, kSubtract>;
  if (function == kMultiply) return integer_arithmetic<Unsigned, kMultiply>;
  if (function == kAnd) return integer_arithmetic<Unsigned, kAnd>;
  if (function == kOr) return integer_arithmetic<Unsigned, kOr>;
  if (function == kXor) return integer_arithmetic<Unsigned, kXor>;
  if constexpr (sizeof(T) >= 4) {
    if (function == kShiftOutLeft) return integer_arithmetic<Unsigned, kShiftOutLeft>;
    if constexpr (std::is_signed_v<T>) return choose_comparison<T>(function);
    if (function == kShiftOutRight) return integer_arithmetic<Unsigned, kShiftOutRight>;
  }
  return nullptr;
}

template <class T>
ElementwiseMicrokernels::Binary choose_for_floats(Function function) {
  using enum ir::BinaryFunction;
  if (function == kAdd) return float_arithmetic<T, kAdd>;
  if (function == kSubtract) return float_arithmetic<T, kSubtract>;
  if (function == kMultiply) return float_arithmetic<T, kMultiply>;
  if (function == kDivide) return float_arithmetic<T, kDivide>;
  if constexpr (sizeof(T) == 4) {
    if (function == kSquaredDifference) return float_arithmetic<T, kSquaredDifference>;
    if (function == kPrelu) return float_arithmetic<T, kPrelu>;
    return function == kPower ? float_power : choose_comparison<T>(function);
  }
  return nullptr;
}

// Any byte but 0 is true.
using Preds = Vector<int8_t, kVectorBytes>;

template <Function kFunction>
void logic(const Strip& strip, const ir::Activation& /*activation*/) {
  zip_vectors<int8_t, kVectorBytes>(strip, [](Preds a, Preds b) -> Preds {
    if constexpr (kFunction == Function::kAnd) return (a != 0) & (b != 0) & 1;
    if constexpr (kFunction == Function::kXor) return ((a != 0) ^ (b != 0)) & 1;
    return ((a | b) != 0) & 1;
  });
}

void negate_preds(const Strip& strip) {
  map_vectors<int8_t, kVectorBytes>(strip, [](Preds x) -> Preds { return (x == 0) & 1; });
}

template <class T, bool kIsMaximum>
void extreme(const Strip& strip, const ir::Activation& /*activation*/) {
  zip_vectors<T, kVectorBytes / sizeof(T)>(
      strip, [](auto a, auto b) { return kIsMaximum ? maximum(a, b) : minimum(a, b); });
}

template <bool kIsMaximum>
ElementwiseMicrokernels::Binary choose_extreme(ir::Type type) {
  if (type == ir::Type::kF32) return extreme<float, kIsMaximum>;
  if (type == ir::Type::kS8) return extreme<int8_t, kIsMaximum>;
  if (type == ir::Type::kU8) return extreme<uint8_t, kIsMaximum>;
  if (type == ir::Type::kS32) return extreme<int32_t, kIsMaximum>;
  if (type == ir::Type::kS64) return extreme<int64_t, kIsMaximum>;
  if (type == ir::Type::kS16) return extreme<int16_t, kIsMaximum>;
  if (type == ir::Type::kF64) return extreme<double, kIsMaximum>;
  return nullptr;
}

ElementwiseMicrokernels::Binary choose_binary(Function function, ir::Type type) {
  using enum ir::BinaryFunction;
  if (function == kMaximum) return choose_extreme<true>(type);
  if (function == kMinimum) return choose_extreme<false>(type);
  // clang-format off
  switch (type) {
    case ir::Type::kF32: return choose_for_floats<float>(function);
    case ir::Type::kF64: return choose_for_floats<double>(function);
    case ir::Type::kS8: case ir::Type::kU8: return choose_for_integers<uint8_t>(function);
    case ir::Type::kS32: return choose_for_integers<int32_t>(function);
    case ir::Type::kU32: return choose_for_integers<uint32_t>(function);
    case ir::Type::kS64: return choose_for_integers<int64_t>(function);
    case ir::Type::kU64: return choose_for_integers<uint64_t>(function);
    default: break;
  }
  // clang-format on
  if (type != ir::Type::kPred) return nullptr;
  if (function == kAnd) return logic<kAnd>;
  if (function == kOr) return logic<kOr>;
  return function == kXor ? logic<kXor> : nullptr;
}

void floats_to_halves(const Strip& strip) {
  map_vectors<float>(strip, [](F32 x) { return to_halves(x); });
}

void preds_to_floats(const Strip& strip) {
  map_vectors<uint8_t>(strip,
                       [](Vector<uint8_t> x) { return convert<F32>((to_lanes(x) != 0) & 1); });
}

// Every value fits the new type, or is rounded to it, or wraps.
template <class From, class To>
void convert_strip(const Strip& strip) {
  constexpr int kCount = kVectorBytes / (sizeof(From) > sizeof(To) ? sizeof(From) : sizeof(To));
  map_vectors<From, kCount, 1>(strip, [](auto x) { return convert<Vector<To, kCount>>(x); });
}

// GCC 12 crashes on converting half a vector of floats.
void floats_to_doubles(const Strip& strip) {
  const auto* in = static_cast<const float*>(strip.in[0]);
  auto* out = static_cast<double*>(strip.out);
  int64_t at = 0;
  for (const int64_t end = strip.count - kLanes; at <= end; at += kLanes) {
    const DoublePair doubles = to_doubles(load<F32>(in + at));
    store(out + at, doubles.low);
    store(out + at + kLanes / 2, doubles.high);
  }
  for (; at < strip.count; ++at) out[at] = in[at];
}

// Truncates and saturates, and takes NaN to 0.
template <class T, int32_t kLeast, int32_t kMost>
void floats_to_integers(const Strip& strip) {
  map_vectors<float, kLanes, 1>(strip, [](F32 x) {
    constexpr auto kTop = static_cast<float>(kMost);
    const S32 whole = convert<S32>(x < kTop ? max(x, splat<F32>(float{kLeast})) : F32{});
    const S32 held = x >= kTop ? splat<S32>(kMost) : whole;
    if constexpr (sizeof(T) == 4) {
      return held;
    } else {
      return from_lanes<T>(held);
    }
  });
}

void floats_to_longs(const Strip& strip) {
  const auto* in = static_cast<const float*>(strip.in[0]);
  auto* out = static_cast<int64_t*>(strip.out);
  // Few CPUs convert whole vectors to 64 bits.
  for (int64_t at = 0, count = strip.count; at < count; ++at) {
    const float x = in[at];
    out[at] = __builtin_fabsf(x) < 0x1p63F ? static_cast<int64_t>(x)
              : x > 0                      ? INT64_MAX
              : x < 0                      ? INT64_MIN
                                           : 0;
  }
}

void floats_to_preds(const Strip& strip) {
  map_vectors<float>(strip, [](F32 x) { return from_lanes<uint8_t>((x != 0) & 1); });
}

ElementwiseMicrokernels::Cast choose_cast(ir::Type from, ir::Type to) {
  using enum ir::Type;
  if (from == kS32 && to == kS64) return convert_strip<int32_t, int64_t>;
  if (from == kS64 && to == kS32) return convert_strip<int64_t, int32_t>;
  // clang-format off
  switch (from == kF32 ? to : kNone) {
    case kF16: return floats_to_halves;
    case kF64: return floats_to_doubles;
    case kS8: return floats_to_integers<int8_t, INT8_MIN, INT8_MAX>;
    case kU8: return floats_to_integers<uint8_t, 0, UINT8_MAX>;
    case kS16: return floats_to_integers<int16_t, INT16_MIN, INT16_MAX>;
    case kS32: return floats_to_integers<int32_t, INT32_MIN, INT32_MAX>;
    case kS64: return floats_to_longs;
    case kPred: return floats_to_preds;
    default: break;
  }
  switch (to == kF32 ? from : kNone) {
    case kF64: return convert_strip<double, float>;
    case kS32: return convert_strip<int32_t, float>;
    case kS64: return convert_strip<int64_t, float>;
    case kPred: return preds_to_floats;
    default: return nullptr;
  }
  // clang-format on
}

void float_square(const Strip& strip) {
  map_vectors<float>(strip, [](F32 x) { return x * x; });
}

void float_cube(const Strip& strip) {
  map_vectors<float>(strip, [](F32 x) { return x * x * x; });
}

template <class T>
void select(const Strip& strip) {
  constexpr int kCount = kVectorBytes / sizeof(T);
  using V = Vector<T, kCount>;
  Vector<uint8_t, kCount> condition_copies[1];
  V copies[2][1];
  StripReader<uint8_t, kCount> conditions(strip, 0, condition_copies);
  StripReader<T, kCount> a(strip, 1, copies[0]);
  StripReader<T, kCount> b(strip, 2, copies[1]);
  const auto choose = [](Vector<uint8_t, kCount> condition, V yes, V no) {
    if constexpr (sizeof(T) == 4) {
      return to_lanes(condition) != 0 ? yes : no;
    } else {
      return convert<V>(condition) != 0 ? yes : no;
    }
  };
  auto* out = static_cast<T*>(strip.out);
  int64_t left = strip.count;
  for (; left >= kCount; left -= kCount, out += kCount) {
    store(out, choose(conditions.next(), a.next(), b.next()));
  }
  if (left > 0) store_first(out, choose(conditions.last(left), a.last(left), b.last(left)), left);
}

ElementwiseMicrokernels::Cast choose_select(int64_t width) {
  if (width == 1) return select<uint8_t>;
  return width == 4 ? select<int32_t> : nullptr;
}

#ifdef NPU_AVX512

// The table is 128 pairs of bytes in four registers, and a permutation reaches two registers.
void look_up(const Strip& strip, const uint8_t* table) {
  using Bytes = Vector<uint8_t, 64>;
  using Pairs = Vector<uint16_t, 32>;
  __m512i parts[4];
  for (int64_t part = 0; part < 4; ++part) parts[part] = load<__m512i>(table + part * 64);
  // Looks up the indices in the low byte of each pair.
  const auto pairs_at = [&](Pairs indices) {
    const auto halved = bit_cast<__m512i>(indices >> 1);
    const auto low = bit_cast<Pairs>(_mm512_permutex2var_epi16(parts[0], halved, parts[1]));
    const auto high = bit_cast<Pairs>(_mm512_permutex2var_epi16(parts[2], halved, parts[3]));
    return (indices & 128) != 0 ? high : low;
  };
  map_vectors<uint8_t, 64>(strip, [&](Bytes bytes) {
    const auto indices = bit_cast<Pairs>(bytes);
    const Pairs even = pairs_at(indices);
    const Pairs odd = pairs_at(indices >> 8);
    return bit_cast<Bytes>(((indices & 1) != 0 ? even >> 8 : even & 0xFF) |
                           ((indices & 0x100) != 0 ? odd & 0xFF00 : odd << 8));
  });
}

#elif defined(NPU_AVX2)

// A shuffle reads 16 bytes by an index's low four bits, or gives 0 if its top bit is set. The three
// bits between then choose among eight such results.
void look_up(const Strip& strip, const uint8_t* table) {
  using Bytes = Vector<uint8_t, 32>;
  __m256i parts[16];
  for (int64_t part = 0; part < 16; ++part) {
    parts[part] = _mm256_broadcastsi128_si256(load<__m128i>(table + part * 16));
  }
  map_vectors<uint8_t, 32>(strip, [&](Bytes bytes) {
    const auto low = bit_cast<__m256i>(bytes);
    const auto high = bit_cast<__m256i>(bytes ^ 128);
    __m256i found[8];
    NPU_UNROLL
    for (int i = 0; i < 8; ++i) {
      found[i] = _mm256_shuffle_epi8(parts[i], low) | _mm256_shuffle_epi8(parts[i + 8], high);
    }
    NPU_UNROLL
    for (int bit = 2; bit >= 0; --bit) {
      const __m256i is_set = _mm256_slli_epi16(low, 3 - bit);
      NPU_UNROLL
      for (int i = 0; i < 1 << bit; ++i) {
        found[i] = _mm256_blendv_epi8(found[i], found[i + (1 << bit)], is_set);
      }
    }
    return bit_cast<Bytes>(found[0]);
  });
}

#elif defined(NPU_NEON)

// A lookup reaches four registers, and leaves alone the lanes whose index is past them.
void look_up(const Strip& strip, const uint8_t* table) {
  const uint8x16x4_t first = vld1q_u8_x4(table);
  const uint8x16x4_t second = vld1q_u8_x4(table + 64);
  const uint8x16x4_t third = vld1q_u8_x4(table + 128);
  const uint8x16x4_t fourth = vld1q_u8_x4(table + 192);
  map_vectors<uint8_t, 16>(
      strip, [&](uint8x16_t bytes) __attribute__((always_inline)) {
        return vqtbx4q_u8(vqtbl4q_u8(first, bytes), second, bytes ^ 64) |
               vqtbx4q_u8(vqtbl4q_u8(third, bytes ^ 128), fourth, bytes ^ 192);
      });
}

#else

void look_up(const Strip& strip, const uint8_t* table) {
  const auto* in = static_cast<const uint8_t*>(strip.in[0]);
  auto* out = static_cast<uint8_t*>(strip.out);
  for (int64_t i = 0, count = strip.count; i < count; ++i) out[i] = table[in[i]];
}

#endif

}  // namespace

const ElementwiseMicrokernels elementwise_family{
    choose_binary, choose_cast, negate_preds, float_square, float_cube, choose_select, look_up};

}  // namespace npu::cpu::NPU_ISA
