#include "vision/label_text.h"

#include <flatbuffers/util.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "base/error.h"

namespace npu::vision {
namespace {

constexpr int64_t kMostLabels = 1 << 20;
constexpr std::string_view kSpaces = " \t\r\n";

using Numbered = std::map<int64_t, std::string>;

void skip_any_of(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

bool skip_mark(std::string_view& text, std::string_view mark) {
  skip_any_of(text, kSpaces);
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(mark.size());
  return true;
}

std::optional<uint32_t> take_digits(std::string_view& text, size_t most, int base) {
  uint32_t number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + std::min(most, text.size()), number, base);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

// What follows a backslash.
void take_escape(std::string_view& text, std::string& name) {
  const char kind = text.front();
  text.remove_prefix(1);
  if (kind != 'u' && kind != 'x') return name.push_back(kind == 'n' || kind == 't' ? ' ' : kind);
  uint32_t point = take_digits(text, kind == 'u' ? 4 : 2, 16).value_or('?');
  if (point >> 10 == 0xd800 >> 10 && skip_mark(text, "\\u")) {
    point = 0x10000 + ((point & 0x3ff) << 10) + (take_digits(text, 4, 16).value_or(0) & 0x3ff);
  }
  flatbuffers::ToUTF8(point, &name);
}

std::optional<std::string> take_quoted(std::string_view& text) {
  const char mark = skip_mark(text, "'") ? '\'' : '"';
  if (mark == '"' && !skip_mark(text, "\"")) return std::nullopt;
  for (std::string name; !text.empty();) {
    const char next = text.front();
    text.remove_prefix(1);
    if (next == mark) return name;
    next == '\\' && !text.empty() ? take_escape(text, name) : name.push_back(next);
  }
  return std::nullopt;
}

void require_utf8(const std::string& text) {
  for (const char* next = text.c_str(); next < text.c_str() + text.size();) {
    if (flatbuffers::FromUTF8(&next) > 0) continue;
    fail(ErrorKind::kInvalidInput,
         "the labels are not UTF-8 text; if they were saved as UTF-16 (Notepad's \"Unicode\") or "
         "ANSI, save them as UTF-8");
  }
}

std::vector<std::string> in_number_order(const Numbered& numbered) {
  if (numbered.empty()) return {};
  const int64_t last = numbered.rbegin()->first;
  if (last >= kMostLabels) {
    fail(ErrorKind::kLimit, "a label has the number ", last, ", and the most allowed is ",
         kMostLabels - 1);
  }
  std::vector<std::string> labels(last + 1, "???");
  for (const auto& [number, name] : numbered) {
    require_utf8(name);
    if (!name.empty()) labels[number] = name;
  }
  return labels;
}

// Empty unless every line has a number of its own, and they start from 0 or 1. Otherwise the
// numbers belong to the names, as in "30 km/h".
Numbered read_numbered_lines(const std::vector<std::string>& lines) {
  Numbered numbered;
  for (std::string_view line : lines) {
    if (line.empty()) continue;
    const auto number = take_digits(line, line.size(), 10);
    const size_t size = line.size();
    if (!line.empty() && std::string_view(":,.;)=").find(line.front()) != std::string_view::npos &&
        line.find_first_of("0123456789") != 1) {
      line.remove_prefix(1);
    }
    skip_any_of(line, kSpaces);
    if (!number || line.empty() || line.size() == size || !numbered.emplace(*number, line).second) {
      return {};
    }
  }
  return numbered.empty() || numbered.begin()->first > 1 ? Numbered() : numbered;
}

// Trimmed, from the first that is not blank to the last.
std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines;
  const char ending = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  skip_any_of(text, kSpaces);
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find(ending));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    skip_any_of(line, kSpaces);
    lines.emplace_back(line.substr(0, line.find_last_not_of(kSpaces) + 1));
    if (std::ssize(lines) > kMostLabels) {
      fail(ErrorKind::kLimit, "the labels have more than the ", kMostLabels, " lines allowed");
    }
  }
  return lines;
}

bool is_double_spaced(const std::vector<std::string>& lines) {
  for (size_t index = 0; index < lines.size(); ++index) {
    if (lines[index].empty() != (index % 2 == 1)) return false;
  }
  return true;
}

}  // namespace

std::vector<std::string> parse_label_dictionary(std::string_view text) {
  if (!skip_mark(text, "{")) return {};
  Numbered numbered;
  while (!skip_mark(text, "}")) {
    skip_any_of(text, "\"'");
    const auto number = take_digits(text, text.size(), 10);
    skip_any_of(text, "\"'");
    const auto name = skip_mark(text, ":") ? take_quoted(text) : std::nullopt;
    if (!number || !name) return {};
    numbered[*number] = *name;
    skip_mark(text, ",");
  }
  return in_number_order(numbered);
}

std::vector<std::string> parse_labels(std::string_view text) {
  require_utf8(std::string(text));
  skip_mark(text, "\xef\xbb\xbf");
  if (text.find_first_not_of(kSpaces) == std::string_view::npos) {
    fail(ErrorKind::kInvalidInput, "there are no labels: the text is blank");
  }
  if (std::string_view rest = text; skip_mark(rest, "{")) {
    std::vector<std::string> labels = parse_label_dictionary(text);
    if (!labels.empty()) return labels;
    fail(ErrorKind::kInvalidInput,
         R"(the labels open with "{", and are not a dictionary such as {0: "cat", 1: "dog"})");
  }
  std::vector<std::string> lines = split_lines(text);
  if (lines.front().ends_with('{') || lines.front().ends_with(':') || lines.front() == "[") {
    fail(ErrorKind::kInvalidInput, "the labels open with ", quote(lines.front()),
         ", as .pbtxt, YAML or JSON does; give one name on each line");
  }
  if (const Numbered numbered = read_numbered_lines(lines); !numbered.empty()) {
    return in_number_order(numbered);
  }
  if (is_double_spaced(lines)) std::erase(lines, "");
  return lines;
}

}  // namespace npu::vision
