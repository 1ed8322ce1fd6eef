#include "ir/type.h"

#include <algorithm>
#include <iterator>

namespace npu::ir {
namespace {

struct TypeRow {
  const char* name;
  int bits;
};

constexpr TypeRow kTypes[] = {
    {nullptr, 0}, {"pred", 8}, {"s2", 2},     {"s4", 4},       {"s8", 8},    {"s16", 16},
    {"s32", 32},  {"s64", 64}, {"u2", 2},     {"u4", 4},       {"u8", 8},    {"u16", 16},
    {"u32", 32},  {"u64", 64}, {"f8e5m2", 8}, {"f8e4m3fn", 8}, {"f16", 16},  {"bf16", 16},
    {"f32", 32},  {"f64", 64}, {"c64", 64},   {"c128", 128},   {"token", 0},
};
static_assert(std::size(kTypes) == static_cast<size_t>(Type::kToken) + 1);

const TypeRow& row(Type type) {
  const auto index = static_cast<size_t>(type);
  return kTypes[index < std::size(kTypes) ? index : 0];
}

}  // namespace

const char* type_name(Type type) { return row(type).name; }

std::optional<Type> type_from_name(std::string_view name) {
  for (size_t index = 1; index < std::size(kTypes); ++index) {
    if (name == kTypes[index].name) return static_cast<Type>(index);
  }
  return std::nullopt;
}

std::string to_text(Type type) { return type_name(type) ? type_name(type) : "untyped"; }

int bit_width(Type type) { return row(type).bits; }

bool is_one_of(Type type, std::initializer_list<Type> types) {
  return std::find(types.begin(), types.end(), type) != types.end();
}

IntegerRange integer_range(Type type) {
  const bool is_signed = is_signed_integer(type);
  const int value_bits = std::min(bit_width(type) - (is_signed ? 1 : 0), 63);
  const auto max = static_cast<int64_t>((uint64_t{1} << value_bits) - 1);
  return {is_signed ? -max - 1 : 0, max};
}

}  // namespace npu::ir
