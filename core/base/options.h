#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace npu {

// A caller's string keys and values. Whoever knows a key takes it, and what is left is an error.
class Options {
 public:
  // `noun` is what messages call an entry: "option" or "attribute".
  explicit Options(const char* noun = "option") : noun_(noun) {}
  void add(std::string key, std::string value);

  std::vector<std::string> take_all(std::string_view key);
  // A key that is given twice is an error.
  std::optional<std::string> take(std::string_view key);
  std::optional<int64_t> take_integer(std::string_view key, int64_t min, int64_t max);
  std::optional<std::vector<int64_t>> take_integers(std::string_view key);
  std::optional<double> take_real(std::string_view key);
  std::optional<bool> take_flag(std::string_view key);

  [[noreturn]] void reject(std::string_view key, std::string_view expected,
                           std::string_view value) const;
  // Refuses any key that was not asked for, listing those that were.
  void finish() const;

  template <class Message>
  friend void fields(Message& message, Options& options) {
    message(options.entries_);
  }

 private:
  struct Entry {
    std::string key;
    std::string value;

    template <class Message>
    friend void fields(Message& message, Entry& entry) {
      message(entry.key, entry.value);
    }
  };
  const char* noun_;
  std::vector<Entry> entries_;
  std::vector<std::string> known_keys_;
};

}  // namespace npu
