#pragma once

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iterator>
#include <memory>
#include <new>
#include <span>
#include <vector>

#include "backends/delegate/abi.h"
#include "backends/delegate/screen.h"

namespace npu::delegate {

struct FreeArray {
  void operator()(void* array) const { std::free(array); }
};
template <class T>
using OwnedArray = std::unique_ptr<tfl::Array<T>, FreeArray>;

template <class T = int32_t, class Range = std::span<const T>>
OwnedArray<T> make_array(const Range& elements = {}) {
  const auto size = std::distance(elements.begin(), elements.end());
  OwnedArray<T> array(static_cast<tfl::Array<T>*>(std::malloc(sizeof(T) * (size + 1))));
  if (!array) throw std::bad_alloc();
  array->size = static_cast<int32_t>(size);
  std::copy(elements.begin(), elements.end(), array->begin());
  return array;
}

// The tensors that a delegate sees, numbered as the values are. They never move.
class TensorTable {
 public:
  // The network outlives it. Only constants have data at first: Teflon takes any data for a
  // constant.
  TensorTable(const Network& network, Kind kind);
  TensorTable(const TensorTable&) = delete;
  TensorTable& operator=(const TensorTable&) = delete;
  ~TensorTable();

  std::span<tfl::Tensor> all() { return std::span(tensors_).subspan(1); }
  tfl::Tensor& at(int64_t index);

  // Adds tensors for the delegate's own use, and returns the index of the first.
  int32_t add(int count);
  void resize(tfl::Tensor& tensor, OwnedArray<int32_t> dims);
  // Gives the tensor memory, unless it has some.
  void allocate(tfl::Tensor& tensor);
  // Zeroed, and kept as long as the table.
  void* allocate(size_t bytes);

  int64_t bytes() const { return bytes_; }

 private:
  struct Quantization {
    OwnedArray<float> scales;
    OwnedArray<int32_t> zero_points;
    tfl::AffineQuantization shown;
  };

  void describe(tfl::Tensor& tensor, const ir::Value& value);

  // The first is a blank, for delegates that use an absent operand's -1 as an index.
  std::vector<tfl::Tensor> tensors_;
  std::deque<Quantization> quantizations_;
  std::vector<Buffer> memory_;
  int64_t bytes_ = 0;
};

}  // namespace npu::delegate
