#pragma once

// Operators that scale each row, which is the last axis, by a sum over that row. Each fixes the
// quantization of its output, and fills that in if it was not declared.

#include <cstdint>

#include "ir/op.h"

namespace npu::ir {

struct Softmax {
  // Multiplies the input.
  float beta = 1;
};
// An 8-bit input may give s16, if so declared.
extern const Op kSoftmax;
extern const Op kLogSoftmax;

// Divides by the row's length as a vector.
extern const Op kL2Normalize;

// x * (bias + alpha * sum)^-beta, where the sum is of the squares within `radius` of x.
struct LocalResponse {
  int64_t radius = 0;
  float bias = 0;
  float alpha = 0;
  float beta = 0;
};
extern const Op kLocalResponseNormalize;

}  // namespace npu::ir
