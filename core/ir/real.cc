#include "ir/real.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

namespace npu::ir {
namespace {

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity;

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr uint32_t sign_bit() const { return 1U << (exponent_bits + fraction_bits); }
  constexpr uint32_t infinity() const { return sign_bit() - (1U << fraction_bits); }
  constexpr uint32_t nan() const {
    return has_infinity ? infinity() | 1U << (fraction_bits - 1) : sign_bit() - 1;
  }
  // The least magnitude that is not finite.
  constexpr uint32_t overflow() const { return has_infinity ? infinity() : nan(); }
};

constexpr FloatFormat format_of(Type type) {
  if (type == Type::kF16) return {5, 10, true};
  if (type == Type::kBF16) return {8, 7, true};
  return type == Type::kF8E5M2 ? FloatFormat{5, 2, true} : FloatFormat{4, 3, false};
}

// Does no arithmetic on subnormal floats, which is slow or, if the host flushes them, wrong.
template <Type kType>
float decode_narrow(uint32_t bits) {
  constexpr FloatFormat kFormat = format_of(kType);
  constexpr uint32_t kRebias = (127 - kFormat.bias()) << 23;
  const uint32_t magnitude = bits & (kFormat.sign_bit() - 1);
  const uint32_t moved = magnitude << (23 - kFormat.fraction_bits);
  auto value =
      std::bit_cast<float>(magnitude >= kFormat.overflow() ? moved | 0x7f800000 : moved + kRebias);
  if constexpr (kRebias != 0) {
    constexpr float kLeast = 1.0F / (1 << (kFormat.bias() - 1 + kFormat.fraction_bits));
    if (magnitude >> kFormat.fraction_bits == 0) value = static_cast<float>(magnitude) * kLeast;
  }
  // A branch on the sign would be mispredicted half of the time.
  const uint32_t sign = bits >> (kFormat.exponent_bits + kFormat.fraction_bits) << 31;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | sign);
}

// Calls body<kType>(), so that the format's fields are constants within it.
template <class Body>
auto dispatch_narrow(Type type, const Body& body) {
  if (type == Type::kF16) return body.template operator()<Type::kF16>();
  if (type == Type::kBF16) return body.template operator()<Type::kBF16>();
  if (type == Type::kF8E5M2) return body.template operator()<Type::kF8E5M2>();
  return body.template operator()<Type::kF8E4M3FN>();
}

template <class T>
T load(const void* data, int64_t index) {
  T element;
  std::memcpy(&element, static_cast<const std::byte*>(data) + index * sizeof(T), sizeof(T));
  return element;
}

template <class T>
void store(void* data, int64_t index, T element) {
  std::memcpy(static_cast<std::byte*>(data) + index * sizeof(T), &element, sizeof(T));
}

// Calls body(first, last, scale, zero_point) for each run of elements that share a scale.
template <class Body>
void for_each_run(const Shape& shape, const Quantization& quantization, int64_t begin, int64_t end,
                  const Body& body) {
  if (!quantization.is_per_axis()) {
    return body(begin, end, quantization.scale(), quantization.zero_point());
  }
  const int64_t run = shape.elements(quantization.axis + 1, shape.rank());
  while (begin < end) {
    const int64_t channel = begin / run % std::ssize(quantization.scales);
    const int64_t last = std::min(end, (begin / run + 1) * run);
    body(begin, last, quantization.scale(channel), quantization.zero_point(channel));
    begin = last;
  }
}

}  // namespace

float decode_float(Type type, uint32_t bits) {
  return dispatch_narrow(type, [bits]<Type kType>() { return decode_narrow<kType>(bits); });
}

uint32_t encode_float(Type type, float value) {
  const FloatFormat format = format_of(type);
  const uint32_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isnan(value)) return sign | format.nan();
  if (std::isinf(value)) return sign | format.overflow();
  const int lowest = 1 - format.bias();
  const int exponent = value == 0 ? lowest : std::max(std::ilogb(value), lowest);
  // Counting the leading one, whose carry into the exponent field is then just right.
  const auto significand = static_cast<uint32_t>(
      std::nearbyint(std::ldexp(double{std::fabs(value)}, format.fraction_bits - exponent)));
  const uint32_t magnitude = ((exponent - lowest) << format.fraction_bits) + significand;
  return sign | std::min(magnitude, format.overflow());
}

int64_t quantize_one(float real, float scale, int32_t zero_point, IntegerRange range) {
  const float steps = real / scale;
  if (std::isnan(steps)) return zero_point;
  // Adding a half is exact in a double, so that truncation rounds correctly.
  const double rounded = double{steps} + std::copysign(0.5, double{steps});
  if (rounded <= static_cast<double>(range.min) - zero_point) return range.min;
  if (rounded >= static_cast<double>(range.max) - zero_point) return range.max;
  return static_cast<int64_t>(rounded) + zero_point;
}

bool has_real_values(Type type) {
  return type == Type::kPred || is_integer(type) || is_float(type);
}

void store_bits(int bits, void* data, int64_t index, int64_t element) {
  if (bits == 8) return store(data, index, static_cast<uint8_t>(element));
  if (bits == 16) return store(data, index, static_cast<uint16_t>(element));
  if (bits == 32) return store(data, index, static_cast<uint32_t>(element));
  if (bits == 64) return store(data, index, element);
  uint8_t& byte = static_cast<uint8_t*>(data)[index * bits / 8];
  const int shift = static_cast<int>(index * bits % 8);
  byte = static_cast<uint8_t>((shift == 0 ? 0 : byte) | (element & ((1 << bits) - 1)) << shift);
}

int64_t integer_at(Type type, const void* data, int64_t index) {
  if (type >= Type::kS8 && type != Type::kU2 && type != Type::kU4) {
    return dispatch<int8_t, uint8_t, int16_t, int32_t, int64_t, uint16_t, uint32_t, uint64_t>(
        type, [&]<class T>() { return static_cast<int64_t>(load<T>(data, index)); });
  }
  const int bits = bit_width(type);
  const int element =
      load<uint8_t>(data, index * bits / 8) >> (index * bits % 8) & ((1 << bits) - 1);
  return is_signed_integer(type) && element >> (bits - 1) != 0 ? element - (1 << bits) : element;
}

void to_real(const Typespec& spec, const Quantization& quantization, const void* data,
             int64_t begin, int64_t end, float* real) {
  const Type type = spec.type;
  const auto convert = [&](const auto& element) {
    for (int64_t i = begin; i < end; ++i) real[i] = static_cast<float>(element(i));
  };
  if (type == Type::kPred) return convert([&](int64_t i) { return load<uint8_t>(data, i) != 0; });
  if (type == Type::kF32) return convert([&](int64_t i) { return load<float>(data, i); });
  if (type == Type::kF64) return convert([&](int64_t i) { return load<double>(data, i); });
  if (is_float(type)) {
    return dispatch_narrow(type, [&]<Type kType>() {
      using Bits = std::conditional_t<format_of(kType).sign_bit() == 0x80, uint8_t, uint16_t>;
      convert([&](int64_t i) { return decode_narrow<kType>(load<Bits>(data, i)); });
    });
  }
  for_each_run(spec.shape, quantization, begin, end,
               [&](int64_t first, int64_t last, double scale, double zero_point) {
                 for (int64_t i = first; i < last; ++i) {
                   const double stored = type == Type::kU64
                                             ? static_cast<double>(load<uint64_t>(data, i))
                                             : static_cast<double>(integer_at(type, data, i));
                   real[i] = static_cast<float>(scale * (stored - zero_point));
                 }
               });
}

void from_real(const Typespec& spec, const Quantization& quantization, const float* real,
               int64_t begin, int64_t end, void* data) {
  const Type type = spec.type;
  const int bits = bit_width(type);
  if (is_integer(type)) {
    const IntegerRange range = integer_range(type);
    return for_each_run(
        spec.shape, quantization, begin, end,
        [&](int64_t first, int64_t last, float scale, int32_t zero_point) {
          for (int64_t i = first; i < last; ++i) {
            store_bits(bits, data, i, quantize_one(load<float>(real, i), scale, zero_point, range));
          }
        });
  }
  for (int64_t i = begin; i < end; ++i) {
    const auto value = load<float>(real, i);
    if (type == Type::kF32) {
      store(data, i, value);
    } else if (type == Type::kF64) {
      store(data, i, double{value});
    } else {
      store_bits(bits, data, i, type == Type::kPred ? value != 0 : encode_float(type, value));
    }
  }
}

}  // namespace npu::ir
