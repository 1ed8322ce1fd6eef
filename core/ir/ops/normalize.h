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
NPU_FIELDS(Softmax, beta)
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
NPU_FIELDS(LocalResponse, radius, bias, alpha, beta)
extern const Op kLocalResponseNormalize;

// (x, optional scale, optional bias): (x - mean) / sqrt(variance + epsilon) * scale + bias, in f32.
// The scale and the bias each hold one row.
struct LayerNormalize {
  float epsilon;
  // Otherwise the mean is taken to be 0, which makes it RMS normalization.
  bool centres = true;
};
NPU_FIELDS(LayerNormalize, epsilon, centres)
extern const Op kLayerNormalize;

// (x [batch, space..., channels], optional scale [channels], optional bias [channels]): the same
// over all of one sample's cells in each group of neighbouring channels.
struct GroupNormalize {
  float epsilon;
  // 0 for a group for each channel.
  int64_t groups = 0;
};
NPU_FIELDS(GroupNormalize, epsilon, groups)
extern const Op kGroupNormalize;

}  // namespace npu::ir
