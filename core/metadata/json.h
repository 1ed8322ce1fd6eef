#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace npu::metadata {

// A JSON value. Numbers and the like stay as they were spelt.
struct Json {
  enum class Kind { kText, kList, kDictionary };

  // Null if there is no such member.
  const Json* find(std::string_view name) const;
  // Of a member; empty if there is none.
  std::string text_of(std::string_view name) const;

  Kind kind = Kind::kText;
  // In the dictionary that holds it.
  std::string key;
  std::string text;
  std::vector<Json> members;
};

// Also takes a literal as Python prints it, which is how Ultralytics stores its settings.
// Empty if it is malformed.
std::optional<Json> parse_json(std::string_view text);

}  // namespace npu::metadata
