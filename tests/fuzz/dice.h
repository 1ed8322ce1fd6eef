#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace npu::fuzz {

// Every choice that a target or a mutator makes, so that a case can be run again.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}
  // For a model, whose every byte already has a meaning.
  static Dice hashed_from(std::string_view bytes);
  // Each choice takes the next of the bytes, so that changing one changes one choice.
  static Dice scripted_by(std::string_view bytes);

  bool is_spent() const { return is_scripted_ && script_.empty(); }

  uint64_t below(uint64_t count);
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  // False when the script is spent.
  bool one_in(uint64_t count) { return below(count) == count - 1; }

  template <class List>
  decltype(auto) pick(List&& list) {
    return *std::next(std::begin(list), below(std::size(list)));
  }
  template <class T>
  T one_of(std::initializer_list<T> list) {
    return pick(list);
  }

  // Often small, and else near where some type or limit ends.
  int64_t integer();
  // Often close to `old`.
  int64_t integer_for(int64_t old);
  float real();
  // Seldom large, and at times on either side of a vector's width.
  int64_t dimension();
  std::vector<int64_t> shape();

  // Sets one element to an integer or a real, in this machine's byte order.
  void change_element(std::span<char> elements, size_t width, bool is_real);
  void change_list(std::vector<int64_t>& list);
  // With no regard to what they mean.
  void change_bytes(std::string& bytes);

 private:
  uint64_t state_;
  bool is_scripted_ = false;
  std::string_view script_;
};

// Repeats the contents, or cuts them short.
void stretch(std::string& bytes, size_t size);
// Of a tensor that is worth storing in a mutant; -1 for another.
int64_t storable_elements(std::span<const int64_t> shape);

}  // namespace npu::fuzz
