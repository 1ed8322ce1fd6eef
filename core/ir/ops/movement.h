#pragma once

// Operators that copy elements to places which shapes and planned inputs decide.

#include <optional>
#include <vector>

#include "ir/op.h"

namespace npu::ir {

// (x, permutation). Output axis i is input axis permutation[i].
extern const Op kTranspose;
// (x, axes).
extern const Op kReverse;
// (x, a count for each axis).
extern const Op kTile;
// (x, shape).
struct Broadcast {
  // The shape may also broadcast to that of x, as in ONNX.
  bool is_mutual = false;
};
NPU_FIELDS(Broadcast, is_mutual)
// Its attributes may be left out.
extern const Op kBroadcast;

// An 8-bit input that is quantized otherwise than the output is rescaled.
struct Concatenate {
  int64_t axis = 0;
};
NPU_FIELDS(Concatenate, axis)
extern const Op kConcatenate;
// (past, new, optional starts, optional length) is the concatenation that makes a cache longer, and
// has the same attributes. With the last two, the result is `length` long if the past is no longer.
// Each sample, which is an index of the first axis, then has its past up to its start (an s32), its
// new entries, and zeros.
extern const Op kAppend;
// (x, axis, optional sizes). One size may be -1. Without sizes, the parts are equal.
extern const Op kSplit;

// (x, amounts [rank, 2], optional fill). The fill is a stored value; by default it is a real zero.
enum class PadMode { kFill, kMirror, kMirrorWithEdge, kRepeatEdge, kWrap };
struct Pad {
  PadMode mode = PadMode::kFill;
};
NPU_LAST_ENUMERATOR(PadMode::kWrap)
NPU_FIELDS(Pad, mode)
extern const Op kPad;

// (x, a step for each axis, fill) is interior padding: neighbouring cells end up a step apart.
extern const Op kDilate;

struct Margin {
  int64_t before = 0;
  int64_t after = 0;
};
// From amounts [rank, 2] that have their data.
std::vector<Margin> margins(const Value& amounts);
// A margin for each axis, if this checked node does nothing but add a known number of real zeros.
std::optional<std::vector<Margin>> zero_padding(const Operands& operands);

// (x [batch, rows, columns, channels]). The cells of a block are in row-major order, and each keeps
// its channels together.
struct Blocks {
  int64_t size = 1;
};
NPU_FIELDS(Blocks, size)
extern const Op kSpaceToDepth;
extern const Op kDepthToSpace;
// (x [batch, space..., channels], a block size for each axis of space). The position in the block
// is the major part of the larger batch.
extern const Op kSpaceToBatch;
extern const Op kBatchToSpace;

}  // namespace npu::ir
