#include "metadata/label_text.h"

#include <flatbuffers/util.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "metadata/facts.h"

namespace npu::metadata {
namespace {

constexpr int64_t kMostLabels = 1 << 20;
constexpr std::string_view kSpaces = " \t\r\n";

using Numbered = std::map<int64_t, std::string>;

void skip_any_of(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

std::optional<uint32_t> take_number(std::string_view& text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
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

// As with "1 star" and "2 stars". Long lists do have a few names twice, and placeholders often.
bool differ_only_by_number(const Numbered& numbered) {
  std::set<std::string_view> names;
  size_t repeats = 0;
  for (const auto& entry : numbered) {
    std::string_view name = entry.second;
    if (is_placeholder(entry.second.c_str())) continue;
    if (name.size() > 2 && name.ends_with('s')) name.remove_suffix(1);
    repeats += names.insert(name).second ? 0 : 1;
  }
  return repeats * 10 > numbered.size();
}

// In small letters, with nothing between its words.
std::string folded(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '_' || letter == ' '; });
  std::ranges::transform(text, text.begin(), flatbuffers::CharToLower);
  return text;
}

// As with "1 cent" and "2 euro", or "0 to 2" and "3 or more".
bool are_quantities(const Numbered& numbered) {
  constexpr std::string_view kUnits =
      " cent centavo cm day degree dollar euro feet foot ft gram hour inch inches kg km km/h lb "
      "liter litre meter metre mg min minute ml mm month mph oz pence penny percent peso pound "
      "rupee second week year yen yuan ";
  const auto is_unit = [&](const auto& entry) {
    std::string word = folded(entry.second.substr(0, entry.second.find(' ')));
    const auto is_listed = [&] { return kUnits.find(cat(" ", word, " ")) != std::string::npos; };
    if (!is_listed() && word.size() > 2 && word.ends_with('s')) word.pop_back();
    return is_listed();
  };
  const auto is_range = [](const auto& entry) {
    const std::string& name = entry.second;
    return (name.starts_with("to ") && name.size() > 3 && flatbuffers::is_digit(name[3])) ||
           name.starts_with("or more") || name.starts_with("or less") ||
           name.starts_with("and over") || name.starts_with("and up");
  };
  return std::ranges::all_of(numbered, is_unit) || std::ranges::any_of(numbered, is_range);
}

// The lines of a list or a dictionary without its brackets, as in "'cat',", quote every name, or
// follow each but the last with a comma.
void strip_punctuation(const std::vector<std::string*>& names) {
  const auto has_comma = [](const std::string* name) { return name->ends_with(','); };
  const auto is_quoted = [](const std::string* name) {
    return name->size() > 2 && name->find_first_of("'\"") == 0 && name->back() == name->front();
  };
  if (names.size() > 1 && std::all_of(names.begin(), names.end() - 1, has_comma)) {
    for (std::string* name : names) {
      if (name->size() > 1 && has_comma(name)) name->pop_back();
    }
  }
  if (!std::ranges::all_of(names, is_quoted)) return;
  for (std::string* name : names) *name = name->substr(1, name->size() - 2);
}

// Empty unless every line has a number of its own, and they start from 0 or 1. Otherwise the
// numbers belong to the names, as in "30 km/h".
Numbered read_numbered_lines(const std::vector<std::string>& lines) {
  Numbered numbered;
  bool has_marks = false;
  for (std::string_view line : lines) {
    if (line.empty()) continue;
    const auto number = take_number(line);
    const size_t size = line.size();
    // A digit after the mark makes a number or a range, as in "0.5" and "1 - 10".
    const size_t mark = line.starts_with(" - ") ? 3 : line.find_first_of(":,.;)=") == 0 ? 1 : 0;
    if (mark > 0 && line.find_first_of("0123456789") != mark) {
      line.remove_prefix(mark);
      has_marks = true;
    } else if (mark == 3) {
      return {};
    }
    has_marks = has_marks || line.starts_with('\t');
    skip_any_of(line, kSpaces);
    if (!number || line.empty() || line.size() == size || !numbered.emplace(*number, line).second) {
      return {};
    }
  }
  if (numbered.empty() || numbered.begin()->first > 1) return {};
  if (!has_marks && (differ_only_by_number(numbered) || are_quantities(numbered))) return {};
  std::vector<std::string*> names;
  for (auto& entry : numbered) names.push_back(&entry.second);
  strip_punctuation(names);
  return numbered;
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

// A line of CSV. Empty if text follows a closing quote, or there is none.
std::vector<std::string> split_fields(std::string_view line, char separator) {
  std::vector<std::string> fields;
  while (!line.empty() && std::ssize(fields) < kMostLabels) {
    std::string& field = fields.emplace_back();
    const bool is_quoted = line.starts_with('"');
    // A quote inside a field is written twice.
    for (bool is_first = true; line.starts_with('"'); is_first = false) {
      const size_t end = line.find('"', 1);
      if (end == std::string_view::npos) return {};
      field.append(is_first ? "" : "\"").append(line, 1, end - 1);
      line.remove_prefix(end + 1);
    }
    const std::string_view rest = line.substr(0, line.find(separator));
    const std::string_view bare = rest.substr(0, rest.find_last_not_of(kSpaces) + 1);
    if (is_quoted && !bare.empty()) return {};
    field += bare;
    line.remove_prefix(std::min(rest.size() + 1, line.size()));
    skip_any_of(line, " ");
  }
  return fields;
}

using Rows = std::vector<std::vector<std::string>>;

// The one that most surely holds the names comes first.
constexpr std::string_view kNameTitles[] = {"displayname",  "name",  "classname", "labelname",
                                            "categoryname", "label", "class",     "category"};

// By its title, or else the one that holds text. Of several with no titles, the last.
size_t column_of_names(const Rows& rows, bool has_header, size_t number_column) {
  const std::vector<std::string>& header = rows.front();
  std::vector<size_t> of_text;
  for (size_t column = 0; column < header.size(); ++column) {
    const auto has_text = [&](const auto& row) { return read_numbers(row[column]).size() != 1; };
    if (column != number_column && std::any_of(rows.begin() + has_header, rows.end(), has_text))
      of_text.push_back(column);
  }
  if (of_text.empty()) return number_column == 0 ? 1 : 0;
  if (of_text.size() == 1 || !has_header) return of_text.back();
  for (const std::string_view known : kNameTitles) {
    for (const size_t column : of_text) {
      if (folded(header[column]) == known) return column;
    }
  }
  fail(ErrorKind::kInvalidInput, "the labels are CSV in which both ", quote(header[of_text[0]]),
       " and ", quote(header[of_text[1]]),
       " could be the names; give their column the title \"name\"");
}

// As in "name,r,g,b" or "label,count", whose last column does not number the rows.
bool opens_with_names_alone(const Rows& rows) {
  const std::string last = folded(rows.front().back());
  const auto ends_last = [&](const char* word) { return last.ends_with(word); };
  return std::ranges::count(kNameTitles, folded(rows.front().front())) > 0 &&
         !parse_integer(rows.back().front()) && !parse_integer(last) &&
         std::ranges::none_of(std::array{"id", "idx", "index", "number", "label", "class"},
                              ends_last);
}

// Empty unless the lines are a table that a quote, a header or a second column of numbers tells
// from names with commas in them.
std::vector<std::string> read_csv(const std::vector<std::string>& lines, char separator) {
  Rows rows;
  bool has_quotes = false;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    rows.push_back(split_fields(line, separator));
    if (rows.back().empty() || rows.back().size() != rows.front().size()) return {};
    has_quotes = has_quotes || line.starts_with('"') ||
                 line.find(std::string{separator, '"'}) != std::string::npos ||
                 line.find(std::string{separator, ' ', '"'}) != std::string::npos;
  }
  if (rows.size() == 1) return has_quotes ? rows.front() : std::vector<std::string>();
  if (rows.front().size() == 1) {
    std::vector<std::string> names;
    if (!has_quotes) return names;
    for (const std::string& line : lines)
      names.push_back(line.empty() ? "" : split_fields(line, separator)[0]);
    return names;
  }
  if (opens_with_names_alone(rows)) {
    const size_t column = column_of_names(rows, true, rows.front().size());
    std::vector<std::string> names;
    for (const auto& row : std::span(rows).subspan(1)) names.push_back(row[column]);
    return names;
  }
  const size_t number_column = parse_integer(rows.back().front()) ? 0 : rows.back().size() - 1;
  const bool has_header = !parse_integer(rows.front()[number_column]);
  const bool ends_in_number = number_column == 1;
  // Names have commas in them, but not tabs.
  if (!has_quotes && !has_header && !ends_in_number && separator != '\t') return {};
  std::map<int64_t, const std::vector<std::string>*> by_number;
  for (const auto& row : std::span(rows).subspan(has_header ? 1 : 0)) {
    const int64_t number = parse_integer(row[number_column]).value_or(-1);
    if (number >= 0 && by_number.emplace(number, &row).second) continue;
    if (!has_quotes) return {};
    fail(ErrorKind::kInvalidInput, "the labels are CSV with ", rows.front().size(),
         " columns, and neither the first nor the last gives each row a number of its own");
  }
  if (!has_quotes && by_number.begin()->first > 1) return {};
  const size_t column = column_of_names(rows, has_header, number_column);
  Numbered numbered;
  for (const auto& [number, row] : by_number) numbered.emplace(number, (*row)[column]);
  return in_number_order(numbered);
}

std::vector<std::string> read_json_labels(const std::optional<Json>& json) {
  if (json) {
    // Hugging Face's config.json, timm's, and Ultralytics' settings.
    for (const Json* names :
         {json->find("id2label"), json->find("label_names"), json->find("names"), &*json}) {
      if (names == nullptr) continue;
      if (auto labels = labels_of(*names); !labels.empty()) return labels;
    }
  }
  fail(ErrorKind::kInvalidInput, "the labels open as JSON does, and are not a dictionary such as ",
       R"({0: "cat", 1: "dog"}, a list of names, or a config.json with "id2label")");
}

}  // namespace

bool is_placeholder(const char* label) {
  constexpr const char* kNames[] = {"background", "__background__", "_background_", "???",
                                    "unlabeled",  "dummy",          "n/a",          "bg"};
  return std::ranges::any_of(kNames,
                             [&](const char* name) { return strcasecmp(label, name) == 0; });
}

std::vector<std::string> labels_of(const Json& names) {
  Numbered numbered;
  for (const Json& member : names.members) {
    const auto number =
        names.kind == Json::Kind::kList ? std::ssize(numbered) : parse_integer(member.key);
    // Keras lists an identifier and then the name.
    const bool is_pair = member.kind == Json::Kind::kList && member.members.size() == 2;
    const Json& name = is_pair ? member.members[1] : member;
    if (!number || *number < 0 || name.kind != Json::Kind::kText) return {};
    numbered[*number] = name.text;
  }
  return in_number_order(numbered);
}

std::vector<std::string> parse_labels(std::string_view text) {
  require_utf8(std::string(text));
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  skip_any_of(text, kSpaces);
  if (text.empty()) fail(ErrorKind::kInvalidInput, "there are no labels: the text is blank");
  // A name may open with a bracket, as "[PAD]" does.
  if (text.starts_with('{') || text.starts_with('[')) {
    const auto json = parse_json(text);
    if (json || text.starts_with('{')) return read_json_labels(json);
  }
  std::vector<std::string> lines = split_lines(text);
  if (lines.front().ends_with('{') || lines.front().ends_with(':') || lines.front() == "[") {
    fail(ErrorKind::kInvalidInput, "the labels open with ", quote(lines.front()),
         ", as .pbtxt, YAML or JSON does; give one name on each line");
  }
  for (const char separator : {'\t', ',', ';'}) {
    const bool is_used = lines.front().find(separator) != std::string::npos;
    if (!is_used && separator != ',') continue;
    if (auto labels = read_csv(lines, separator); !labels.empty()) return labels;
  }
  if (const Numbered numbered = read_numbered_lines(lines); !numbered.empty()) {
    return in_number_order(numbered);
  }
  if (is_double_spaced(lines)) std::erase(lines, "");
  std::vector<std::string*> names;
  for (std::string& line : lines) {
    if (!line.empty()) names.push_back(&line);
  }
  strip_punctuation(names);
  return lines;
}

}  // namespace npu::metadata
