#include "base/text.h"

#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "base/printable.h"

namespace npu {
namespace {

// While it lives, this thread's C library has a decimal point, whatever locale the host has set.
// <charconv> needs no locale, but converts floats only from macOS 13.3 and parses them from 26.
class PlainLocale {
 public:
  PlainLocale() : before_(uselocale(plain())) {}
  ~PlainLocale() { uselocale(before_); }

 private:
  static locale_t plain() {
    static const locale_t locale = newlocale(LC_ALL_MASK, "C", nullptr);
    return locale;
  }

  locale_t before_;
};

std::string with_digits(double number, int count) {
  const PlainLocale plain;
  char digits[32];
  std::snprintf(digits, sizeof digits, "%.*g", count, number);
  return digits;
}

}  // namespace

std::string to_text(double number) { return with_digits(number, 7); }

std::string to_exact_text(float number) {
  using Limits = std::numeric_limits<float>;
  for (int count = Limits::digits10;; ++count) {
    std::string text = with_digits(number, count);
    const auto read = static_cast<float>(parse_real(text).value_or(0));
    if (read == number || count == Limits::max_digits10) return text;
  }
}

std::string to_text(std::span<const int64_t> numbers) {
  std::vector<std::string> parts;
  for (const int64_t number : numbers) parts.push_back(to_text(number));
  return "[" + join(parts, ",") + "]";
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string counted(size_t count, std::string_view noun) {
  return cat(count, " ", noun, count == 1 ? "" : "s");
}

std::string quote(std::string_view name) { return cat("\"", printable(name), "\""); }

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<double> parse_real(std::string_view text) {
  // strtod would also take leading spaces, a plus sign and hexadecimal.
  if (text.empty() || text.starts_with('+') || text.find_first_of(" \t\n\v\f\rxX") != text.npos) {
    return std::nullopt;
  }
  const std::string terminated(text);
  const PlainLocale plain;
  char* stop = nullptr;
  errno = 0;
  const double value = std::strtod(terminated.c_str(), &stop);
  const bool is_out_of_range = errno == ERANGE && (value == 0 || std::isinf(value));
  if (is_out_of_range || stop != terminated.c_str() + terminated.size()) return std::nullopt;
  return value;
}

std::optional<std::vector<int64_t>> parse_integers(std::string_view text) {
  std::vector<int64_t> numbers;
  for (size_t begin = 0; !text.empty() && begin <= text.size();) {
    const size_t end = std::min(text.find(',', begin), text.size());
    const auto number = parse_integer(text.substr(begin, end - begin));
    if (!number) return std::nullopt;
    numbers.push_back(*number);
    begin = end + 1;
  }
  return numbers;
}

}  // namespace npu
