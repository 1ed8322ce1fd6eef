#include "metadata/facts.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/printable.h"
#include "base/text.h"

namespace npu::metadata {
namespace {

// The text up to the next `mark`, or all of it.
std::string_view take_until(std::string_view& text, char mark) {
  const std::string_view part = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// Leaves the labels in `bytes`.
std::vector<Fact> take_facts(std::string_view& bytes) {
  constexpr size_t kMostFacts = 100;
  std::vector<Fact> facts;
  while (facts.size() < kMostFacts) {
    const std::string_view name = take_until(bytes, '\0');
    if (name.empty()) break;
    const std::string_view value = take_until(bytes, '\0');
    facts.push_back({printable(name), printable(value), printable(take_until(bytes, '\0'))});
  }
  return facts;
}

}  // namespace

void Facts::add(std::string_view name, std::string_view value, std::string_view source) {
  if (!get(name)) facts_.push_back({std::string(name), printable(value), printable(source)});
}

void Facts::add_all(std::string_view pairs, std::string_view source) {
  while (!pairs.empty()) {
    std::string_view value = take_until(pairs, ' ');
    const std::string_view name = take_until(value, '=');
    add(name, value, source);
  }
}

void Facts::add_all(const Facts& others) {
  if (!get("labels")) labels_ = others.labels_;
  for (const Fact& fact : others.facts_) add(fact.name, fact.value, fact.source);
}

void Facts::add_labels(std::vector<std::string> names, std::string_view source) {
  if (names.empty() || get("labels")) return;
  add("labels", cat(names.size()), source);
  labels_ = std::move(names);
  for (std::string& label : labels_) label = printable(label);
}

void Facts::remove(std::string_view name) {
  std::erase_if(facts_, [&](const Fact& fact) { return fact.name == name; });
  if (name == "labels") labels_.clear();
}

void Facts::move_to_front(std::string_view name) {
  const auto found = std::ranges::find(facts_, name, &Fact::name);
  if (found != facts_.end()) std::rotate(facts_.begin(), found, found + 1);
}

std::optional<std::string> Facts::get(std::string_view name) const {
  const auto found = std::ranges::find(facts_, name, &Fact::name);
  return found == facts_.end() ? std::nullopt : std::optional(found->value);
}

std::string Facts::encode(bool with_labels) const {
  std::string bytes;
  const auto write = [&](const std::string& text) { bytes.append(text).push_back('\0'); };
  for (const Fact& fact : facts_) {
    for (const std::string* text : {&fact.name, &fact.value, &fact.source}) write(*text);
  }
  if (!with_labels || labels_.empty()) return bytes;
  write("");
  std::ranges::for_each(labels_, write);
  return bytes;
}

Facts Facts::decode(std::string_view bytes) {
  Facts facts;
  facts.facts_ = take_facts(bytes);
  return facts;
}

Facts Facts::decode_with_labels(std::string_view bytes) {
  Facts facts = decode(bytes);
  for (const char* label : labels_in(bytes)) facts.labels_.push_back(printable(label));
  return facts;
}

std::vector<const char*> Facts::labels_in(std::string_view bytes) {
  take_facts(bytes);
  std::vector<const char*> labels;
  while (bytes.ends_with('\0')) labels.push_back(take_until(bytes, '\0').data());
  return labels;
}

std::string write_numbers(std::span<const float> numbers) {
  std::string text;
  for (const float number : numbers) {
    if (!text.empty()) text += ',';
    text += to_exact_text(number);
  }
  return text;
}

std::vector<float> read_numbers(std::string_view text) {
  std::vector<float> numbers;
  if (text.ends_with(',')) return {};
  while (!text.empty()) {
    const auto number = parse_real(take_until(text, ','));
    if (!number || !(std::abs(*number) < 1e30)) return {};
    numbers.push_back(static_cast<float>(*number));
  }
  return numbers;
}

}  // namespace npu::metadata
