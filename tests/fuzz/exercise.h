#pragma once

// What the targets share: a caller that reads all that it is given, through npu.h alone.

#include <npu.h>

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "dice.h"

namespace npu::fuzz {

// Short, so that a mutant that asks for much work costs little.
inline constexpr int64_t kTimeoutNs = 30'000'000;

template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

// A finding.
[[noreturn]] void report(const std::string& fault);
// Whether the call succeeded. Any refusal will do, but `internal` or one with no message.
bool succeeded(npu_status status);

// So that a sanitizer sees a bad pointer or size.
void read_bytes(const void* data, size_t size);
void read_text(const char* text);
void read_descriptor(const npu_descriptor& descriptor);
void read_and_release(npu_report* report);

class OptionList {
 public:
  void add(const char* key, std::string value);
  const npu_option* data() const { return options_.data(); }
  size_t size() const { return options_.size(); }

 private:
  std::list<std::string> values_;
  std::vector<npu_option> options_;
};

// With a small limit on memory.
OptionList load_options();
// Most often that of the fastest instruction set.
npu_context* pick_context(Dice& dice);

// A tensor in a block of exactly its size, which is empty if that would be large.
struct Sample {
  Sample(npu_type type, std::vector<int64_t> shape, Dice& dice);
  npu_tensor tensor() const;

  npu_type type;
  std::vector<int64_t> shape;
  std::vector<char> data;
};
// Open dimensions are mostly `usual`, since inputs tend to share them.
std::vector<int64_t> settle_shape(const npu_descriptor& descriptor, int64_t usual, Dice& dice);

// Describes, plans and runs the graph a few times, and releases it.
void exercise_and_release(npu_graph* graph, Dice& dice);
void load_and_exercise(std::string_view model, const OptionList& options, Dice& dice);

}  // namespace npu::fuzz
