#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "base/options.h"
#include "base/text.h"

namespace npu::vision {

// An option that takes one of some words, as the enumerator in that word's place.
template <class Enum>
std::optional<Enum> take_choice(Options& options, const char* key,
                                std::initializer_list<const char*> words) {
  const auto given = options.take(key);
  if (!given) return std::nullopt;
  std::vector<std::string> known;
  for (const char* word : words) {
    if (*given == word) return static_cast<Enum>(known.size());
    known.emplace_back(word);
  }
  options.reject(key, cat("one of ", join(known)), *given);
}

}  // namespace npu::vision
