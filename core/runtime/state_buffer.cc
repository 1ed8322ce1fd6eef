#include "runtime/state_buffer.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace npu::runtime {

StateBuffer::StateBuffer(const Executable& executable, ir::Type type, size_t input, size_t output)
    : spec_{type, {0}},
      input_(input),
      output_(output),
      growing_axis_(executable.growing_axis(input, output)),
      extent_{0} {}

void StateBuffer::assign(const ir::Shape& shape, const void* data) {
  const int64_t bytes = bytes_of(shape);
  if (memory_.data() == nullptr || bytes > memory_.capacity()) {
    memory_ = Buffer::copy_of(data, bytes);
  } else {
    copy_bytes(memory_.data(), data, bytes);
  }
  spec_.shape = extent_ = shape;
}

void StateBuffer::truncate(int axis, int64_t length) {
  if (growing_axis_ != axis) dense_data();
  spec_.shape[axis] = length;
}

const void* StateBuffer::dense_data() {
  lay_out(spec_.shape);
  return memory_.data();
}

void StateBuffer::lay_out(const ir::Shape& extent) {
  const auto axis = static_cast<int>(std::ranges::mismatch(extent, extent_).in1 - extent.begin());
  if (axis == extent.rank()) return;
  const int64_t lines = extent.elements(0, axis);
  const int64_t entry_bytes = bytes_of(extent.slice(axis + 1, extent.rank()));
  const int64_t used = spec_.shape[axis] * entry_bytes;
  Buffer larger;
  if (bytes_of(extent) > memory_.capacity()) larger.resize(bytes_of(extent));
  std::byte* to = larger.data() != nullptr ? larger.data() : memory_.data();
  // Within one buffer, lines that move apart go last first.
  const bool goes_backward = extent[axis] > extent_[axis];
  for (int64_t step = 0; step < lines && used > 0; ++step) {
    const int64_t line = goes_backward ? lines - 1 - step : step;
    std::memmove(to + line * extent[axis] * entry_bytes,
                 memory_.data() + line * extent_[axis] * entry_bytes, used);
  }
  if (larger.data() != nullptr) memory_ = std::move(larger);
  extent_ = extent;
}

void StateBuffer::feed(Execution& execution, int64_t more) {
  if (!growing_axis_) {
    execution.set_input(input_, spec_.shape, dense_data());
    // A run that fails can do no harm to a state that is empty.
    execution.offer_output(output_, spec_.elements() == 0 ? memory_.data() : nullptr,
                           memory_.capacity());
    return;
  }
  const int64_t needed = spec_.shape[*growing_axis_] + more;
  if (needed > extent_[*growing_axis_]) {
    // A quarter to spare keeps the copying in proportion to the length.
    constexpr int64_t kLeastSpare = 32;
    ir::Shape extent = spec_.shape;
    extent[*growing_axis_] = needed + std::max(needed / 4, kLeastSpare);
    lay_out(extent);
  }
  execution.set_input(input_, spec_.shape, memory_.data());
  execution.grow_in_place(input_, output_, extent_);
}

void StateBuffer::make_room_for_result(const Execution& execution) {
  const TensorView result = execution.output(output_);
  if (memory_.data() == nullptr || bytes_of(*result.shape) > memory_.capacity())
    larger_.resize(bytes_of(*result.shape));
}

void StateBuffer::take_result(const Execution& execution) noexcept {
  const TensorView result = execution.output(output_);
  const bool is_in_place = result.data == memory_.data();
  spec_.shape = *result.shape;
  if (!is_in_place || !growing_axis_) extent_ = spec_.shape;
  if (memory_.data() == nullptr || spec_.byte_size() > memory_.capacity())
    std::swap(memory_, larger_);
  larger_ = {};
  if (!is_in_place) copy_bytes(memory_.data(), result.data, spec_.byte_size());
}

}  // namespace npu::runtime
