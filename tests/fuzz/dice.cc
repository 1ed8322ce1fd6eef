#include "dice.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

namespace npu::fuzz {

Dice Dice::hashed_from(std::string_view bytes) {
  return Dice(std::hash<std::string_view>()(bytes));
}

Dice Dice::scripted_by(std::string_view bytes) {
  Dice dice(0);
  dice.is_scripted_ = true;
  dice.script_ = bytes;
  return dice;
}

uint64_t Dice::below(uint64_t count) {
  if (count <= 1) return 0;
  if (!is_scripted_) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (state_ >> 24) % count;
  }
  uint64_t number = 0;
  for (uint64_t rest = count - 1; rest > 0 && !script_.empty(); rest >>= 8) {
    number = number << 8 | static_cast<uint8_t>(script_.front());
    script_.remove_prefix(1);
  }
  return number % count;
}

int64_t Dice::integer() {
  if (!one_in(3)) return between(0, 8) - (one_in(4) ? 5 : 0);
  const uint64_t power = uint64_t{1} << one_of({4, 5, 6, 7, 8, 12, 15, 16, 24, 30, 31, 32, 62, 63});
  const uint64_t near = power + between(-1, 1);
  return static_cast<int64_t>(one_in(4) ? -near : near);
}

int64_t Dice::integer_for(int64_t old) {
  if (!one_in(3)) return integer();
  const auto bits = static_cast<uint64_t>(old);
  return static_cast<int64_t>(one_of({bits + 1, bits - 1, bits * 2, bits / 2, -bits}));
}

float Dice::real() {
  using Limits = std::numeric_limits<float>;
  const float sign = one_in(4) ? -1 : 1;
  if (!one_in(2)) return sign * static_cast<float>(between(1, 32)) / 8;
  if (!one_in(2)) return sign * std::ldexp(1.0F, static_cast<int>(between(-70, 70)));
  return sign * one_of({0.0F, Limits::denorm_min(), Limits::min(), Limits::max(), 0x1p31F, 0x1p63F,
                        Limits::infinity(), Limits::quiet_NaN()});
}

int64_t Dice::dimension() {
  if (!one_in(4)) return between(1, 5);
  if (one_in(6)) return integer();
  return one_of({0, 0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129});
}

std::vector<int64_t> Dice::shape() {
  std::vector<int64_t> dimensions(one_in(10) ? between(5, 11) : 4 - below(5));
  for (int64_t& each : dimensions) each = dimensions.size() > 4 ? between(1, 2) : dimension();
  return dimensions;
}

void Dice::change_element(std::span<char> elements, size_t width, bool is_real) {
  if (width == 0 || width > 8 || elements.size() < width) return;
  char* element = &elements[below(elements.size() / width) * width];
  const float narrow = real();
  const double wide = one_in(8) ? narrow * 1e250 : narrow;
  int64_t number = 0;
  std::memcpy(&number, element, width);
  number = integer_for(number);
  if (is_real && width == 4) std::memcpy(&number, &narrow, width);
  if (is_real && width == 8) std::memcpy(&number, &wide, width);
  std::memcpy(element, &number, width);
}

void Dice::change_list(std::vector<int64_t>& list) {
  if (list.empty() || one_in(5)) {
    list.insert(list.begin() + between(0, std::ssize(list)), one_in(2) ? 1 : integer());
  } else if (one_in(4)) {
    list.erase(list.begin() + between(0, std::ssize(list) - 1));
  } else if (one_in(4)) {
    std::swap(list.front(), pick(list));
  } else {
    int64_t& number = pick(list);
    number = integer_for(number);
  }
}

void Dice::change_bytes(std::string& bytes) {
  const size_t at = below(bytes.size() + 1);
  if (bytes.empty() || one_in(8)) {
    for (int64_t count = between(1, 64); count > 0; --count) {
      bytes.insert(at, 1, static_cast<char>(below(256)));
    }
  } else if (one_in(8)) {
    bytes.erase(at, one_in(4) ? std::string::npos : between(1, 8));
  } else {
    change_element(bytes, one_of({1, 1, 2, 4, 8}), false);
  }
}

void stretch(std::string& bytes, size_t size) {
  const size_t period = bytes.size();
  bytes.resize(size);
  for (size_t index = period; period > 0 && index < size; ++index) {
    bytes[index] = bytes[index - period];
  }
}

int64_t storable_elements(std::span<const int64_t> shape) {
  constexpr int64_t kMost = 8192;
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  int64_t count = 1;
  for (const int64_t dimension : shape) {
    if (dimension < 0 || dimension > kMost / count) return -1;
    count *= dimension;
  }
  return count;
}

}  // namespace npu::fuzz
