#pragma once

// Operators that give the same bytes another shape, and those that compute shapes.

#include "ir/op.h"

namespace npu::ir {

// (x, shape). One size may be -1, and is worked out.
struct Reshape {
  // A size of 0 stands for the input's on that axis.
  bool zero_copies = false;
  // What is known of the result while the sizes are not.
  Shape known = Shape::unranked();
};
NPU_FIELDS(Reshape, zero_copies, known)
// Its attributes may be left out.
extern const Op kReshape;
// (x, optional axes). Without axes, it drops every axis of size 1.
extern const Op kSqueeze;
// (x, axes), which are axes of the output.
extern const Op kExpandDimensions;
// Reads the bits as the output's declared type. A last axis appears or goes if the widths differ.
extern const Op kBitcast;

// Gives s64, or s32 if so declared.
extern const Op kShapeOf;
// (shape, shape): the shape that the two broadcast to.
extern const Op kBroadcastShapes;
// (start, limit, step).
extern const Op kRange;

// Returns a size that came from a tensor's contents, or fails if it is not a possible one.
int64_t checked_size(int64_t size, std::string_view role);
// The shape that an index vector spells out. All its dimensions are dynamic until it has data.
Shape spelled_shape(const Value& sizes);
// Bit i stands for axis i. An axis that is given twice is an invalid model.
uint32_t axis_mask(const Shape& shape, std::span<const int64_t> axes);
// The type rule of an operator that moves its first input as the others, all indices, say.
void moves_by_indices(Operands& operands);

}  // namespace npu::ir
