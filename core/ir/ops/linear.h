#pragma once

// Convolutions and matrix products. Images are [batch, rows, columns, channels].

#include "ir/op.h"
#include "ir/ops/activation.h"
#include "ir/ops/window.h"

namespace npu::ir {

// The attributes of the four operators that take (input, weights, optional bias).
struct Linear {
  // Unused by kFullyConnected.
  Window window;
  Activation activation;
  // Integers: input scale times weight scale is rounded to a float before it is divided by the
  // output's. TFLite does that for some operators and types, and it changes results.
  bool rounds_scale_product = false;
  // s16: sums are kept in 64 bits, and rescaled with a 16-bit multiplier.
  bool wide_sums = true;
  // f32 by quantized weights: each sample of the input is quantized to 8 bits as it arrives, about
  // zero or, with this, across its own range.
  bool asymmetric_inputs = false;
  // kFullyConnected: the output keeps the input's leading dimensions, instead of being a matrix.
  bool keep_dimensions = false;
  // kConvolution: what to pack the weights for, if the input's channels are not known at load.
  int64_t expected_groups = 1;
};

// Weights [out, rows, columns, in]. An input with G times `in` channels makes G groups. In f32 it
// may have a fourth input, of the output's shape, which is added before the activation.
extern const Op kConvolution;
// Weights [1, rows, columns, out]. Output channel c reads input channel c / (out / in).
extern const Op kDepthwiseConvolution;
// Weights [out, rows, columns, in], and a fourth input: the output's shape. The window is that of
// the convolution which maps the output back to the input. Without the fourth input, the output has
// the least size that does so, or input * stride with same padding.
extern const Op kTransposedConvolution;
// Weights [out, in]. The input is read as rows of `in` elements.
extern const Op kFullyConnected;

// [..., M, K] by [..., K, N], broadcasting the leading dimensions. s8 by s8 may give plain s32
// sums.
struct MatMul {
  bool transpose_a = false;
  bool transpose_b = false;
  // As in Linear.
  bool asymmetric_inputs = false;
};
extern const Op kMatMul;

// The axis of the weights, or of a product's second operand, that counts output channels.
int output_channel_axis(const Operands& operands);

}  // namespace npu::ir
