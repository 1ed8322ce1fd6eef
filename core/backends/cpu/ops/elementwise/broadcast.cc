#include "backends/cpu/ops/elementwise/broadcast.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/ops/elementwise.h"

namespace npu::cpu {
namespace {

constexpr int kColumns = 0;
constexpr int kRows = 1;

// Room for one written-out input. With the other operands it stays in the first-level cache.
constexpr int64_t kSpreadBytes = 4096;
// Writing out one element for each row has to be done anew for every strip, so it pays only for
// rows shorter than this.
constexpr int64_t kShortRow = 32;

template <class T>
void spread_elements(const std::byte* from, int64_t rows, int64_t columns, std::byte* to) {
  for (int64_t row = 0; row < rows; ++row) {
    T element;
    std::memcpy(&element, from + row * sizeof(T), sizeof(T));
    for (int64_t column = 0; column < columns; ++column, to += sizeof(T)) {
      std::memcpy(to, &element, sizeof(T));
    }
  }
}

}  // namespace

// One input, as one thread goes through it.
class Broadcast::Reader {
 public:
  void open(const Broadcast& broadcast, const Input& input, const std::byte* data) {
    data_ = data;
    input_ = &input;
    columns_ = broadcast.axes_[kColumns];
    const bool along_rows = input.strides[kRows] != 0;
    const bool along_columns = input.strides[kColumns] != 0;
    spreads_ = broadcast.rows_per_strip_ > 1 && along_rows != along_columns;
    step_ = along_columns || spreads_ ? 1 : 0;
  }

  int64_t step() const { return step_; }

  void move_to_plane(const ir::Shape& axes, int64_t plane) {
    int64_t offset = 0;
    for (int axis = kRows + 1; plane != 0; ++axis) {
      offset += plane % axes[axis] * input_->strides[axis];
      plane /= axes[axis];
    }
    plane_ = data_ + offset * input_->width;
  }

  // Where a strip starts that stays within `rows` rows.
  const std::byte* strip_at(int64_t row, int64_t column, int64_t rows) {
    const std::byte* start = plane_ + row * input_->strides[kRows] * input_->width;
    if (spreads_) {
      if (start != spread_from_ || rows > spread_rows_) spread(start, rows);
      start = spread_;
    }
    return start + column * step_ * input_->width;
  }

 private:
  void spread(const std::byte* from, int64_t rows) {
    spread_from_ = from;
    spread_rows_ = rows;
    const int64_t width = input_->width;
    if (input_->strides[kColumns] == 0) {
      const auto fill = width == 1   ? spread_elements<uint8_t>
                        : width == 2 ? spread_elements<uint16_t>
                        : width == 4 ? spread_elements<uint32_t>
                                     : spread_elements<uint64_t>;
      return fill(from, rows, columns_, spread_);
    }
    const int64_t total = rows * columns_ * width;
    std::memcpy(spread_, from, columns_ * width);
    for (int64_t filled = columns_ * width; filled < total; filled *= 2) {
      std::memcpy(spread_ + filled, spread_, std::min(filled, total - filled));
    }
  }

  const Input* input_ = nullptr;
  const std::byte* data_ = nullptr;
  const std::byte* plane_ = nullptr;
  int64_t columns_ = 0;
  int64_t step_ = 0;
  bool spreads_ = false;
  const std::byte* spread_from_ = nullptr;
  int64_t spread_rows_ = 0;
  alignas(64) std::byte spread_[kSpreadBytes];
};

Broadcast::Broadcast(const ir::Operands& operands)
    : input_count_(static_cast<int>(operands.in.size())),
      output_width_(ir::byte_width(operands.out[0].type)) {
  std::array<ir::Shape, Strip::kMostInputs> shapes;
  for (int index = 0; index < input_count_; ++index) {
    shapes[index] = operands.in[index].shape;
    inputs_[index].width = ir::byte_width(operands.in[index].type);
  }
  if (operands.node->op == &ir::kSelect) shapes[0] = ir::condition_shape(operands);

  const ir::Shape& output = operands.out[0].shape;
  // A bit for each input that has the axis, rather than repeating along it.
  int last_holders = -1;
  for (int axis = -1; axis >= -output.rank(); --axis) {
    if (output[axis] == 1) continue;
    int holders = 0;
    for (int index = 0; index < input_count_; ++index) {
      if (-axis <= shapes[index].rank() && shapes[index][axis] != 1) holders |= 1 << index;
    }
    if (holders == std::exchange(last_holders, holders)) {
      axes_[-1] *= output[axis];
      continue;
    }
    axes_.push_back(output[axis]);
    for (int index = 0; index < input_count_; ++index) {
      const bool holds = (holders >> index & 1) != 0;
      inputs_[index].strides.push_back(holds ? shapes[index].strides()[axis] : 0);
    }
  }
  while (axes_.rank() <= kRows) {
    for (Input& input : inputs_) input.strides.push_back(axes_.rank() == kColumns ? 1 : 0);
    axes_.push_back(1);
  }

  if (axes_[kRows] == 1 || axes_[kColumns] == 0) return;
  int64_t widest = 1;
  for (int index = 0; index < input_count_; ++index) {
    const Input& input = inputs_[index];
    const bool one_per_row = input.strides[kColumns] == 0 && input.strides[kRows] != 0;
    if (one_per_row && axes_[kColumns] >= kShortRow) return;
    widest = std::max(widest, input.width);
  }
  rows_per_strip_ = std::max<int64_t>(kSpreadBytes / (widest * axes_[kColumns]), 1);
}

void Broadcast::for_each_strip(const StepContext& context, int64_t begin, int64_t end,
                               const std::function<void(const Strip&)>& compute) const {
  const int64_t columns = axes_[kColumns];
  const int64_t rows = axes_[kRows];
  Reader readers[Strip::kMostInputs];
  Strip strip{};
  for (int index = 0; index < input_count_; ++index) {
    readers[index].open(*this, inputs_[index], context.in(index));
    strip.step[index] = readers[index].step();
  }
  // A small step starts at 0, and would spend more on dividing than on its work.
  const int64_t line = begin == 0 ? 0 : begin / columns;
  int64_t column = begin - line * columns;
  const int64_t first_plane = line == 0 ? 0 : line / rows;
  int64_t row = line - first_plane * rows;
  for (int64_t plane = first_plane; begin < end; ++plane, row = 0) {
    for (int index = 0; index < input_count_; ++index) readers[index].move_to_plane(axes_, plane);
    for (; row < rows && begin < end; row += rows_per_strip_, column = 0) {
      const int64_t strip_rows = std::min(rows_per_strip_, rows - row);
      strip.count = std::min(strip_rows * columns - column, end - begin);
      for (int index = 0; index < input_count_; ++index) {
        strip.in[index] = readers[index].strip_at(row, column, strip_rows);
      }
      strip.out = context.out() + begin * output_width_;
      compute(strip);
      begin += strip.count;
    }
  }
}

}  // namespace npu::cpu
