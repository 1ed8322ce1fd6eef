#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "backends/backend.h"

namespace npu::runtime {

// A tensor that each run reads as one input, and replaces by one output. If the output is the input
// with more entries, as a decoder's cache is, it has room to spare and grows in place.
class StateBuffer {
 public:
  StateBuffer(const Executable& executable, ir::Type type, size_t input, size_t output);

  const ir::Typespec& spec() const { return spec_; }
  int64_t capacity() const { return memory_.capacity() + larger_.capacity(); }

  // Takes the memory for a value of this shape ahead of time.
  void reserve(const ir::Shape& shape) {
    memory_.resize(ir::Typespec{spec_.type, shape}.byte_size());
  }
  // It changes nothing if it fails. `data` is dense.
  void assign(const ir::Shape& shape, const void* data);
  void adopt(const ir::Shape& shape, Buffer data) noexcept {
    memory_ = std::move(data);
    spec_.shape = extent_ = shape;
  }
  // Keeps the first entries of an axis, which must be the one that grows.
  void truncate(int axis, int64_t length);
  const void* dense_data();

  // Makes it the execution's input, with room for so many more entries if it grows in place.
  void feed(Execution& execution, int64_t more);
  // The first of these may fail, and changes no value. The second makes the output the state.
  void make_room_for_result(const Execution& execution);
  void take_result(const Execution& execution) noexcept;

 private:
  int64_t bytes_of(const ir::Shape& shape) const {
    return ir::Typespec{spec_.type, shape}.byte_size();
  }
  // Moves the entries to where they lie within another extent.
  void lay_out(const ir::Shape& extent);

  ir::Typespec spec_;
  size_t input_;
  size_t output_;
  std::optional<int> growing_axis_;
  // The value is the start of a tensor of this shape, which is longer on at most one axis.
  ir::Shape extent_;
  Buffer memory_;
  // It is for a result that `memory_` is too small for.
  Buffer larger_;
};

}  // namespace npu::runtime
