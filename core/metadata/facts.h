#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace npu::metadata {

// Something known of a model. Most are named after the option whose default they are.
struct Fact {
  std::string name;
  std::string value;
  // Where it was found, in words for a user.
  std::string source;
};

class Facts {
 public:
  // The first source to tell a fact is believed.
  void add(std::string_view name, std::string_view value, std::string_view source);
  // From text such as "fit=crop pad=0".
  void add_all(std::string_view pairs, std::string_view source);
  void add_all(const Facts& others);
  void add_labels(std::vector<std::string> names, std::string_view source);
  void remove(std::string_view name);
  void move_to_front(std::string_view name);

  std::optional<std::string> get(std::string_view name) const;
  const std::vector<Fact>& all() const { return facts_; }
  const std::vector<std::string>& labels() const { return labels_; }

  // As a descriptor carries them: printable strings, each ended by a zero. A fact is three of
  // them, and after an empty one come the labels.
  std::string encode(bool with_labels) const;
  // These take any bytes, and the last points into them.
  static Facts decode(std::string_view bytes);
  static Facts decode_with_labels(std::string_view bytes);
  static std::vector<const char*> labels_in(std::string_view bytes);

 private:
  std::vector<Fact> facts_;
  std::vector<std::string> labels_;
};

// Numbers as a fact or an option holds them, joined by commas. Empty if any is not a number.
std::string write_numbers(std::span<const float> numbers);
std::vector<float> read_numbers(std::string_view text);

}  // namespace npu::metadata
