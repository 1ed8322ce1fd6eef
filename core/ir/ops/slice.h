#pragma once

// Operators that take evenly spaced cells of each axis.

#include <vector>

#include "ir/op.h"

namespace npu::ir {

// (x, begin, size). A size of -1 runs to the end.
extern const Op kSlice;
// (x, amounts [rank, 2]): undoes kPad.
extern const Op kCrop;

// (x, begin, end, step), whose entries are those of a NumPy subscript. Bit i is for entry i.
struct StridedSlice {
  uint32_t no_begin = 0;
  uint32_t no_end = 0;
  uint32_t ellipsis = 0;
  uint32_t new_axis = 0;
  // The entry is a plain index, which drops its axis.
  uint32_t single = 0;
  bool end_is_offset = false;
  // As in ONNX: going backward, a begin before the first cell is that cell, and not nothing.
  bool begins_inside = false;
};
extern const Op kStridedSlice;
// (x, begin, end, optional axes, optional step): ONNX's range on each of those axes, which by
// default are the first.
extern const Op kSliceAxes;

struct Cells {
  int64_t first = 0;
  int64_t count = kDynamic;
  int64_t step = 1;
};

struct Selection {
  // For each axis of the input.
  std::vector<Cells> cells;
  Shape shape;
};

// For any of these operators, with a ranked input.
Selection selection(const Operands& operands);

}  // namespace npu::ir
