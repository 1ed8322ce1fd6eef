#pragma once

// The operator that takes evenly spaced cells of each axis.

#include <vector>

#include "ir/op.h"

namespace npu::ir {

// Any bound may be computed by the graph, so each way to spell them keeps its own inputs.
struct Slice {
  enum class Bounds {
    // (x, begin, end, step), whose entries are those of a NumPy subscript.
    kSubscript,
    // (x, begin, size). A size of -1 runs to the end.
    kSizes,
    // (x, amounts [rank, 2]), which undoes kPad.
    kMargins,
    // (x, begin, end, optional axes, optional step), which is ONNX's range on each of those axes.
    // By default they are the first axes.
    kAxes,
  };

  Bounds bounds = Bounds::kSubscript;
  // The other members are for kSubscript. Bit i of a mask is for entry i.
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
NPU_LAST_ENUMERATOR(Slice::Bounds::kAxes)
NPU_FIELDS(Slice, bounds, no_begin, no_end, ellipsis, new_axis, single, end_is_offset,
           begins_inside)
extern const Op kSlice;

struct Cells {
  int64_t first = 0;
  int64_t count = kDynamic;
  int64_t step = 1;
};

struct Selection {
  // It has an entry for each axis of the input.
  std::vector<Cells> cells;
  Shape shape;
};

// The input of the kSlice must be ranked.
Selection selection(const Operands& operands);

}  // namespace npu::ir
