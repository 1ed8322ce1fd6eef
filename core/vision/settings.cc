#include "vision/settings.h"

#include <algorithm>

#include "base/text.h"

namespace npu::vision {

std::optional<std::string> Settings::take(const char* key) {
  auto text = given.take(key);
  return text ? text : known.get(key);
}

std::optional<bool> Settings::take_flag(const char* key) {
  if (const auto flag = given.take_flag(key)) return flag;
  const auto text = known.get(key);
  return text ? std::optional(*text == "true") : std::nullopt;
}

std::optional<float> Settings::take_number(const char* key, float least, float most) {
  const auto text = take(key);
  if (!text) return std::nullopt;
  const auto number = parse_real(*text);
  if (!number || !(*number >= least && *number <= most)) {
    given.reject(key, cat("a number from ", least, " to ", most), *text);
  }
  return static_cast<float>(*number);
}

std::optional<int64_t> Settings::take_integer(const char* key, int64_t least, int64_t most) {
  const auto text = take(key);
  if (!text) return std::nullopt;
  const auto number = parse_integer(*text);
  if (!number || *number < least || *number > most) {
    given.reject(key, cat("a whole number from ", least, " to ", most), *text);
  }
  return number;
}

std::vector<float> Settings::take_numbers(const char* key, size_t fewest, size_t most,
                                          const char* expected) {
  const auto text = take(key);
  if (!text) return {};
  std::vector<float> numbers = metadata::read_numbers(*text);
  if (numbers.size() < fewest || numbers.size() > most) given.reject(key, expected, *text);
  return numbers;
}

size_t Settings::index_of(const char* key, std::string_view word,
                          std::span<const char* const> words) const {
  const auto found = std::ranges::find(words, word);
  if (found != words.end()) return found - words.begin();
  given.reject(key, cat("one of ", join(std::vector<std::string>(words.begin(), words.end()))),
               word);
}

}  // namespace npu::vision
