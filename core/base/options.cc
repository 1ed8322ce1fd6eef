#include "base/options.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace npu {

void Options::add(std::string key, std::string value) {
  entries_.push_back({std::move(key), std::move(value)});
}

std::vector<std::string> Options::take_all(std::string_view key) {
  known_keys_.emplace_back(key);
  std::vector<std::string> values;
  for (const Entry& entry : entries_) {
    if (entry.key == key) values.push_back(entry.value);
  }
  return values;
}

std::optional<std::string> Options::take(std::string_view key) {
  std::vector<std::string> values = take_all(key);
  if (values.empty()) return std::nullopt;
  if (values.size() > 1) {
    fail(ErrorKind::kInvalidArgument, "the ", noun_, " ", quote(key), " takes one value, got ",
         values.size());
  }
  return std::move(values[0]);
}

std::optional<int64_t> Options::take_integer(std::string_view key, int64_t min, int64_t max) {
  const auto text = take(key);
  if (!text) return std::nullopt;
  const auto number = parse_integer(*text);
  if (!number || *number < min || *number > max) {
    reject(key, cat("a whole number from ", min, " to ", max), *text);
  }
  return number;
}

std::optional<std::vector<int64_t>> Options::take_integers(std::string_view key) {
  const auto text = take(key);
  if (!text) return std::nullopt;
  auto numbers = parse_integers(*text);
  if (!numbers) reject(key, "whole numbers joined by commas", *text);
  return numbers;
}

std::optional<double> Options::take_real(std::string_view key) {
  const auto text = take(key);
  if (!text) return std::nullopt;
  const auto number = parse_real(*text);
  if (!number) reject(key, "a number", *text);
  return number;
}

std::optional<bool> Options::take_flag(std::string_view key) {
  const auto text = take(key);
  if (!text) return std::nullopt;
  if (*text != "true" && *text != "false") reject(key, "true or false", *text);
  return *text == "true";
}

void Options::reject(std::string_view key, std::string_view expected,
                     std::string_view value) const {
  fail(ErrorKind::kInvalidArgument, "the ", noun_, " ", quote(key), " takes ", expected, ", got ",
       quote(value));
}

void Options::finish() const {
  for (const Entry& entry : entries_) {
    if (std::find(known_keys_.begin(), known_keys_.end(), entry.key) == known_keys_.end()) {
      fail(ErrorKind::kInvalidArgument, "there is no ", noun_, " ", quote(entry.key),
           " here; there are ", known_keys_.empty() ? "none" : join(known_keys_));
    }
  }
}

}  // namespace npu
