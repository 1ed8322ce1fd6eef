#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/options.h"
#include "metadata/facts.h"

namespace npu::vision {

using metadata::Facts;

// A caller's options, each of which falls back on the fact of its name.
struct Settings {
  std::optional<std::string> take(const char* key);
  std::optional<bool> take_flag(const char* key);
  std::optional<float> take_number(const char* key, float least, float most);
  std::optional<int64_t> take_integer(const char* key, int64_t least, int64_t most);
  // From `fewest` to `most` of them, or none if there is no such setting.
  std::vector<float> take_numbers(const char* key, size_t fewest, size_t most,
                                  const char* expected);

  // One of some words, as the enumerator in that word's place.
  template <class Enum>
  std::optional<Enum> take_choice(const char* key, std::span<const char* const> words) {
    const auto text = take(key);
    return text ? std::optional(static_cast<Enum>(index_of(key, *text, words))) : std::nullopt;
  }
  size_t index_of(const char* key, std::string_view word, std::span<const char* const> words) const;

  Options given;
  Facts known;
};

}  // namespace npu::vision
