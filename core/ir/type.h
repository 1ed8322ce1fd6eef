#pragma once

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.h"

namespace npu::ir {

// Numbered as npu_type is. kNone marks an absent operand, or a result whose rule has yet to run.
enum class Type : int32_t {
  kNone,
  kPred,
  kS2,
  kS4,
  kS8,
  kS16,
  kS32,
  kS64,
  kU2,
  kU4,
  kU8,
  kU16,
  kU32,
  kU64,
  kF8E5M2,
  kF8E4M3FN,
  kF16,
  kBF16,
  kF32,
  kF64,
  kC64,
  kC128,
  kToken,
};

// Returns null for kNone and for numbers that name no type.
const char* type_name(Type type);
std::optional<Type> type_from_name(std::string_view name);
std::string to_text(Type type);

int bit_width(Type type);
// The type must take whole bytes.
inline int64_t byte_width(Type type) { return bit_width(type) / 8; }

constexpr bool is_signed_integer(Type type) { return type >= Type::kS2 && type <= Type::kS64; }
constexpr bool is_integer(Type type) { return type >= Type::kS2 && type <= Type::kU64; }
constexpr bool is_float(Type type) { return type >= Type::kF8E5M2 && type <= Type::kF64; }
constexpr bool is_8_bit_integer(Type type) { return type == Type::kS8 || type == Type::kU8; }
bool is_one_of(Type type, std::initializer_list<Type> types);

struct IntegerRange {
  int64_t min;
  int64_t max;
};
// The top of u64 is cut to that of s64.
IntegerRange integer_range(Type type);

template <class T>
inline constexpr Type kTypeOf = Type::kNone;
// clang-format off
template <> inline constexpr Type kTypeOf<bool> = Type::kPred;
template <> inline constexpr Type kTypeOf<int8_t> = Type::kS8;
template <> inline constexpr Type kTypeOf<int16_t> = Type::kS16;
template <> inline constexpr Type kTypeOf<int32_t> = Type::kS32;
template <> inline constexpr Type kTypeOf<int64_t> = Type::kS64;
template <> inline constexpr Type kTypeOf<uint8_t> = Type::kU8;
template <> inline constexpr Type kTypeOf<uint16_t> = Type::kU16;
template <> inline constexpr Type kTypeOf<uint32_t> = Type::kU32;
template <> inline constexpr Type kTypeOf<uint64_t> = Type::kU64;
template <> inline constexpr Type kTypeOf<float> = Type::kF32;
template <> inline constexpr Type kTypeOf<double> = Type::kF64;
template <> inline constexpr Type kTypeOf<std::complex<float>> = Type::kC64;
// clang-format on

// dispatch<int8_t, float>(type, [&]<class T>() { ... }) runs the body with the T that is `type`.
template <class First, class... Rest, class Body>
decltype(auto) dispatch(Type type, const Body& body) {
  if constexpr (sizeof...(Rest) > 0) {
    if (type != kTypeOf<First>) return dispatch<Rest...>(type, body);
  } else if (type != kTypeOf<First>) {
    fail(ErrorKind::kInternal, "no code for ", type, ", which the operator's rule let through");
  }
  return body.template operator()<First>();
}

}  // namespace npu::ir
