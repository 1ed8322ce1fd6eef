#include "backends/cpu/ops/elementwise/broadcast.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "ir/ops/elementwise.h"

namespace npu::cpu {
namespace {

constexpr int kColumns = 0;
constexpr int kRows = 1;

// This is the room for one written-out input. With the other operands it stays in the first-level
// cache.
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

// Returns an operand's stride in elements along an axis, counted from the end, or 0 if it repeats.
int64_t stride_along(const ir::Shape& shape, const View& view, int64_t width, int axis) {
  if (-axis > shape.rank() || shape[axis] == 1) return 0;
  if (axis == -1) return 1;
  if (axis >= -3) return (axis == -2 ? view.pixel_stride : view.row_stride) / width;
  return view.image_stride / width * shape.elements(shape.rank() + axis + 1, shape.rank() - 3);
}

}  // namespace

// One operand, as one thread goes through it.
class Broadcast::Reader {
 public:
  void open(const Broadcast& broadcast, const Operand& operand, const View& view) {
    view_ = &view;
    operand_ = &operand;
    columns_ = broadcast.axes_[kColumns];
    const bool along_rows = operand.strides[kRows] != 0;
    const bool along_columns = operand.strides[kColumns] != 0;
    spreads_ = broadcast.rows_per_strip_ > 1 && along_rows != along_columns;
    step_ = along_columns || spreads_ ? 1 : 0;
  }

  int64_t step() const { return step_; }

  void move_to_plane(const ir::Shape& axes, int64_t plane) {
    int64_t offset = 0;
    for (int axis = kRows + 1; plane != 0; ++axis) {
      offset += plane % axes[axis] * operand_->strides[axis];
      plane /= axes[axis];
    }
    plane_ = view_->offset(0, 0) + offset * operand_->width;
  }

  // Returns where a strip starts that stays within `rows` rows.
  std::byte* strip_at(int64_t row, int64_t column, int64_t rows) {
    const int64_t start = plane_ + row * operand_->strides[kRows] * operand_->width;
    const int64_t along = column * step_ * operand_->width;
    // A single row is read where it lies, since the view may hold only the part that is needed.
    if (!spreads_ || (rows == 1 && operand_->strides[kColumns] != 0))
      return view_->data + (start + along);
    if (view_->data + start != spread_from_ || rows > spread_rows_)
      spread(view_->data + start, rows);
    return spread_ + along;
  }

 private:
  void spread(const std::byte* from, int64_t rows) {
    spread_from_ = from;
    spread_rows_ = rows;
    const int64_t width = operand_->width;
    if (operand_->strides[kColumns] == 0) {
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

  const Operand* operand_ = nullptr;
  const View* view_ = nullptr;
  // It is an offset in bytes from the view's data.
  int64_t plane_ = 0;
  int64_t columns_ = 0;
  int64_t step_ = 0;
  bool spreads_ = false;
  const std::byte* spread_from_ = nullptr;
  int64_t spread_rows_ = 0;
  alignas(64) std::byte spread_[kSpreadBytes];
};

Broadcast::Shapes::Shapes(const ir::Operands& operands)
    : inputs(static_cast<int>(operands.in.size())) {
  for (int index = 0; index <= inputs; ++index) {
    const ir::Value& value = index < inputs ? operands.in[index] : operands.out[0];
    shapes[index] = value.shape;
    widths[index] = ir::byte_width(value.type);
  }
  if (operands.node->op == &ir::kSelect) shapes[0] = ir::condition_shape(operands);
}

Views Broadcast::Shapes::dense_views() const {
  Views views{.out = View::dense(shapes[inputs], widths[inputs])};
  for (int index = 0; index < inputs; ++index)
    views.in[index] = View::dense(shapes[index], widths[index]);
  return views;
}

Broadcast::Broadcast(const Shapes& shapes, const Views& layout) : input_count_(shapes.inputs) {
  const ir::Shape& output = shapes.shapes[input_count_];
  if (output.elements() == 0) return;
  const std::span operands(operands_.data(), input_count_ + 1);
  const auto add_unit_axis = [&] {
    for (Operand& operand : operands) operand.strides.push_back(axes_.rank() == kColumns ? 1 : 0);
    axes_.push_back(1);
  };
  for (int index = 0; index <= input_count_; ++index) operands[index].width = shapes.widths[index];
  for (int axis = -1; axis >= -output.rank(); --axis) {
    if (output[axis] == 1) continue;
    std::array<int64_t, Strip::kMostInputs + 1> strides{};
    bool continues = axes_.rank() > 0;
    for (int index = 0; index <= input_count_; ++index) {
      const View& view = index < input_count_ ? layout.in[index] : layout.out;
      strides[index] = stride_along(shapes.shapes[index], view, shapes.widths[index], axis);
      continues = continues && strides[index] == operands[index].strides[-1] * axes_[-1];
    }
    if (continues) {
      axes_[-1] *= output[axis];
      continue;
    }
    // The elements of a strip are next to each other, so a strided axis cannot be the columns.
    if (axes_.rank() == kColumns && std::ranges::max(strides) > 1) add_unit_axis();
    axes_.push_back(output[axis]);
    for (int index = 0; index <= input_count_; ++index)
      operands[index].strides.push_back(strides[index]);
  }
  while (axes_.rank() <= kRows) add_unit_axis();

  if (axes_[kRows] == 1) return;
  int64_t widest = 1;
  for (const Operand& operand : operands) {
    const int64_t row_length = operand.strides[kColumns] == 0 ? 1 : axes_[kColumns];
    const bool has_gaps = operand.strides[kRows] != 0 && operand.strides[kRows] != row_length;
    const bool one_per_row = operand.strides[kColumns] == 0 && operand.strides[kRows] != 0;
    if (has_gaps || (one_per_row && axes_[kColumns] >= kShortRow)) return;
    if (&operand != &operands.back()) widest = std::max(widest, operand.width);
  }
  rows_per_strip_ = std::max<int64_t>(kSpreadBytes / (widest * axes_[kColumns]), 1);
}

void Broadcast::for_each_strip(const Views& views, int64_t begin, int64_t end,
                               const std::function<void(const Strip&)>& compute) const {
  const int64_t columns = axes_[kColumns];
  const int64_t rows = axes_[kRows];
  Reader readers[Strip::kMostInputs + 1];
  Reader& output = readers[input_count_];
  output.open(*this, operands_[input_count_], views.out);
  Strip strip{};
  for (int index = 0; index < input_count_; ++index) {
    readers[index].open(*this, operands_[index], views.in[index]);
    strip.step[index] = readers[index].step();
  }
  // A small step starts at 0, and would spend more on dividing than on its work.
  const int64_t line = begin == 0 ? 0 : begin / columns;
  int64_t column = begin - line * columns;
  const int64_t first_plane = line == 0 ? 0 : line / rows;
  int64_t row = line - first_plane * rows;
  for (int64_t plane = first_plane; begin < end; ++plane, row = 0) {
    for (int index = 0; index <= input_count_; ++index) readers[index].move_to_plane(axes_, plane);
    for (; row < rows && begin < end; row += rows_per_strip_, column = 0) {
      int64_t strip_rows = std::min(rows_per_strip_, rows - row);
      strip.count = strip_rows * columns - column;
      if (strip.count > end - begin) {
        strip.count = end - begin;
        strip_rows = ceil_div(column + strip.count, columns);
      }
      for (int index = 0; index < input_count_; ++index) {
        strip.in[index] = readers[index].strip_at(row, column, strip_rows);
      }
      strip.out = output.strip_at(row, column, strip_rows);
      compute(strip);
      begin += strip.count;
    }
  }
}

}  // namespace npu::cpu
