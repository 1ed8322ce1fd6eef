#include "metadata/json.h"

#include <rapidjson/reader.h>

#include <algorithm>
#include <utility>

namespace npu::metadata {
namespace {

// Copies the string that opens `text`, in JSON's spelling.
void respell_string(std::string_view& text, std::string& json) {
  const char mark = text.front();
  json += '"';
  size_t at = 1;
  for (; at < text.size() && text[at] != mark; ++at) {
    if (text[at] != '\\' || at + 1 == text.size()) {
      json += text[at] == '"' ? std::string_view("\\\"") : text.substr(at, 1);
      continue;
    }
    ++at;
    json += text[at] == '\''  ? std::string_view("'")
            : text[at] == 'x' ? std::string_view("\\u00")
            : text[at] == 'U' ? std::string_view("\\\\U")
                              : text.substr(at - 1, 2);
  }
  if (at < text.size()) json += '"';
  text.remove_prefix(std::min(at + 1, text.size()));
}

// Bare words and numbers become strings, and tuples and calls such as Path('a') become lists.
std::string respell_as_json(std::string_view text) {
  std::string json;
  while (!text.empty()) {
    const char next = text.front();
    const size_t word = std::min(text.find_first_of("{}[](),:'\" \t\r\n"), text.size());
    if (next == '\'' || next == '"') {
      respell_string(text, json);
    } else if (word == 0) {
      json += next == '(' ? '[' : next == ')' ? ']' : next;
      text.remove_prefix(1);
    } else {
      if (text.substr(word, 1) != "(") json.append("\"").append(text, 0, word).append("\"");
      text.remove_prefix(word);
    }
  }
  return json;
}

// The names of the methods are RapidJSON's.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  bool Key(const char* text, size_t size, bool /*copy*/) {
    key_.assign(text, size);
    return true;
  }
  bool String(const char* text, size_t size, bool /*copy*/) {
    if (!open(Json::Kind::kText)) return false;
    open_.back().text.assign(text, size);
    return close();
  }
  bool StartObject() { return open(Json::Kind::kDictionary); }
  bool StartArray() { return open(Json::Kind::kList); }
  bool EndObject(size_t /*count*/) { return close(); }
  bool EndArray(size_t /*count*/) { return close(); }

  Json take() { return std::move(open_.front().members.front()); }

 private:
  static constexpr size_t kDeepest = 32;
  static constexpr size_t kMostValues = 1 << 19;

  bool open(Json::Kind kind) {
    open_.push_back({kind, std::exchange(key_, {})});
    return open_.size() <= kDeepest && ++values_ <= kMostValues;
  }
  bool close() {
    open_[open_.size() - 2].members.push_back(std::move(open_.back()));
    open_.pop_back();
    return true;
  }

  std::vector<Json> open_ = std::vector<Json>(1);
  std::string key_;
  size_t values_ = 0;
};

}  // namespace

const Json* Json::find(std::string_view name) const {
  const auto found = std::ranges::find(members, name, &Json::key);
  return found == members.end() ? nullptr : &*found;
}

std::string Json::text_of(std::string_view name) const {
  const Json* member = find(name);
  return member == nullptr ? "" : member->text;
}

std::optional<Json> parse_json(std::string_view text) {
  std::string json = respell_as_json(text);
  // In place it allocates nothing, and it would not notice if an allocation failed.
  constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseTrailingCommasFlag;
  rapidjson::InsituStringStream stream(json.data());
  TreeBuilder builder;
  if (!rapidjson::Reader().Parse<kFlags>(stream, builder)) return {};
  return builder.take();
}

}  // namespace npu::metadata
