#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace npu {

// A type joins messages by overloading to_text in its own namespace.
inline std::string to_text(std::string_view text) { return std::string(text); }
std::string to_text(double number);
std::string to_text(std::span<const int64_t> numbers);
template <std::integral T>
std::string to_text(T number) {
  return std::to_string(number);
}

// With as many digits as it takes for parse_real to give the same float back.
std::string to_exact_text(float number);

template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (text.append(to_text(parts)), ...);
  return text;
}

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

// "1 input", "2 inputs".
std::string counted(size_t count, std::string_view noun);

// A name from a file or a caller, in quotes, with control characters escaped.
std::string quote(std::string_view name);

// Empty unless the whole text is the number, or the comma-separated numbers.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<std::vector<int64_t>> parse_integers(std::string_view text);
std::optional<double> parse_real(std::string_view text);

}  // namespace npu
