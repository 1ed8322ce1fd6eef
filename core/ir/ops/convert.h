#pragma once

// Changes of element type.

#include "ir/op.h"

namespace npu::ir {

// The same real numbers in the output's declared type and quantization, from f32 or from another
// quantized type.
extern const Op kQuantize;
// The real numbers of a quantized or narrow float tensor, as f32.
extern const Op kDequantize;

// Stored values in the output's declared type, with no regard to scales. Integers wrap round. A
// float becomes an integer by rounding toward zero and saturating, and NaN becomes 0. It saturates
// as an s64 on its way to an integer that is narrower than a byte.
extern const Op kCast;

// An f32 is rounded to the nearest of some evenly spaced levels. They span [min, max], moved a
// little so that zero is one of them.
struct FakeQuantize {
  float min;
  float max;
  int bits;
};
NPU_FIELDS(FakeQuantize, min, max, bits)
extern const Op kFakeQuantize;

}  // namespace npu::ir
