#pragma once

// Convolutions and matrix products. Images are [batch, rows, columns, channels].

#include <optional>
#include <vector>

#include "ir/op.h"
#include "ir/ops/activation.h"
#include "ir/ops/quantized.h"
#include "ir/ops/window.h"

namespace npu::ir {

// ONNX's arithmetic, as in quantized.h. The operands are plain u8 or s8, or s16 that are centred
// already, and their products are summed in 32 bits with an s32 bias. With the factor input scale *
// weight scale / output scale, in floats, a result is by its declared type
//   s32     the sum
//   f32     sum * factor, to which an f32 bias is added
//   8 bits  sum * factor + zero point, rounded to even; an activation is in stored values
// An f32 input is first quantized whole, as by kChooseScale, and gives f32 or s32.
struct IntegerProduct {
  Scaling input;
  // One, or one for each output channel.
  std::vector<float> weight_scales{1};
  int32_t weight_zero_point = 0;
  Scaling output;
};
NPU_FIELDS(IntegerProduct, input, weight_scales, weight_zero_point, output)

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
  // Without it, integers follow TFLite and their own quantization.
  std::optional<IntegerProduct> integer;
  // kConvolution in f32: the weights are [rows, columns, in, out]. Only the last fusion sets this.
  bool has_filters_last = false;
};
NPU_FIELDS(Linear, window, activation, rounds_scale_product, wide_sums, asymmetric_inputs,
           keep_dimensions, expected_groups, integer, has_filters_last)

// The shape of the weights of any of the four, with any filters that come last moved to the front.
Shape filters_first(const Operands& operands);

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
  // It means what it does in Linear.
  bool asymmetric_inputs = false;
  std::optional<IntegerProduct> integer;
};
NPU_FIELDS(MatMul, transpose_a, transpose_b, asymmetric_inputs, integer)
extern const Op kMatMul;
// It also takes two operands of one of these types, and gives that type.
inline bool is_wide_factor(Type type) {
  return is_one_of(type, {Type::kF64, Type::kS32, Type::kU32, Type::kS64, Type::kU64});
}

// Whether it is one of the five operators.
bool is_product(const Node& node);

// The node may be any of the five operators.
const std::optional<IntegerProduct>& integer_product(const Node& node);

// The axis of the weights, or of a product's second operand, that counts output channels.
int output_channel_axis(const Operands& operands);

// Whether, among constant f32 weights, those of some output channel are not all zero and are all
// whole numbers, or such over a small power of two. That filter counts, or takes differences, and
// is exact on whole inputs, so nothing may change how it rounds.
bool has_exact_filter(const Value& weights, int channel_axis);

}  // namespace npu::ir
