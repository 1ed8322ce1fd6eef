#pragma once

// The five linear operators, described in the same terms for the reference and the fast kernels.

#include <cstdint>
#include <vector>

#include "backends/cpu/engine/row_step.h"
#include "backends/cpu/microkernels/fixed_point.h"
#include "ir/ops/linear.h"

namespace npu::cpu {

inline bool is_op(const ir::Operands& operands, const ir::Op& op) {
  return operands.node->op == &op;
}

// How the accumulators of a product become its results.
struct Arithmetic {
  enum class Kind {
    kFloat,
    // f32 samples are quantized as they arrive, and accumulators are scaled back to f32 or left as
    // s32.
    kDynamic,
    // The results are the s32 accumulators.
    kAccumulators,
    // 32-bit accumulators are requantized with two roundings.
    kRescaled,
    // 64-bit accumulators are requantized with one rounding.
    kRescaledWide,
    // Accumulators are multiplied by a float, and left as f32 or rounded to even.
    kScaled,
  };

  explicit Arithmetic(const ir::Operands& operands);

  // Only the two rescaled kinds have multipliers.
  Multiplier multiplier(int64_t channel) const {
    return multipliers[multipliers.size() > 1 ? channel : 0];
  }

  Kind kind;
  ir::Type input_type;
  ir::Type weight_type;
  ir::Type bias_type;
  ir::Type output_type;
  int32_t input_zero_point;
  int32_t output_zero_point;
  // Under an IntegerProduct, its scales are the factors.
  ir::Quantization weights;
  ir::Activation activation;
  bool asymmetric_inputs;
  // kDynamic: the whole input is one sample, and is quantized as ONNX does it.
  bool quantizes_whole_input;
  bool has_addend;
  ir::IntegerRange output_range{};
  std::vector<Multiplier> multipliers;
};

// An operator's attributes, with those that a matrix product implies.
ir::Linear linear_attributes(const ir::Operands& operands);

// Whether the weights use all of 16 bits, so that only the reference can sum their products.
inline bool needs_wide_weights(const ir::Operands& operands) {
  return operands.in[1].type == ir::Type::kS16 && !ir::integer_product(*operands.node);
}

// The zero point that all the weights share.
inline int32_t weight_zero_point(const ir::Operands& operands) {
  const auto& integer = ir::integer_product(*operands.node);
  return integer ? integer->weight_zero_point : operands.in[1].zero_point();
}

// The same, once 8-bit weights are taken as s8.
inline int32_t signed_weight_zero_point(const ir::Operands& operands) {
  return weight_zero_point(operands) - (operands.in[1].type == ir::Type::kU8 ? 128 : 0);
}

// A convolution over fixed shapes. A fully connected layer is one over images of a single pixel, as
// is a product with one matrix for the whole batch.
struct Convolution {
  explicit Convolution(const ir::Operands& operands);

  int64_t input_pixels() const { return rows.input * columns.input; }
  int64_t output_pixels() const { return rows.output * columns.output; }
  int64_t macs() const;
  // Returns the layout of a dense input and output, given the bytes of a pixel of each.
  Views dense_views(int64_t input_pixel_bytes, int64_t output_pixel_bytes) const {
    return {{View::dense(rows.input, columns.input, input_pixel_bytes)},
            View::dense(rows.output, columns.output, output_pixel_bytes)};
  }

  bool is_transposed;
  int64_t batch;
  // `input` and `output` are this operator's own. If it is transposed, source() leads from a cell
  // of the input to one of the output.
  ir::Sweep rows;
  ir::Sweep columns;
  int64_t input_channels;
  int64_t output_channels;
  // How many input channels each output channel reads.
  int64_t depth;
};

// Where a weight is: element `channel * channel_stride + tap * tap_stride + k * depth_stride`, with
// the taps of the window in row-major order.
struct WeightLayout {
  explicit WeightLayout(const ir::Operands& operands);

  int64_t channels;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  int64_t channel_stride = 1;
  int64_t tap_stride = 0;
  int64_t depth_stride = 1;
};

// A batch of products over fixed shapes. A fully connected layer is one, with a bias.
struct Products {
  explicit Products(const ir::Operands& operands);

  // The first element of the operand's matrix for this member of the batch.
  int64_t a_start(int64_t member) const { return matrix_in(a_batch, member) * rows * depth; }
  int64_t b_start(int64_t member) const { return matrix_in(b_batch, member) * depth * columns; }
  int64_t macs() const { return batch.elements() * rows * columns * depth; }

  ir::Shape batch;
  ir::Shape a_batch;
  ir::Shape b_batch;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  // These lead from one row of `a` to the next, and along a row.
  int64_t a_row_stride;
  int64_t a_depth_stride = 1;
  // These lead from one column of `b` to the next, and down a column.
  int64_t b_column_stride;
  int64_t b_depth_stride;

 private:
  int64_t matrix_in(const ir::Shape& operand_batch, int64_t member) const;
};

// How one f32 sample of a dynamic-range operator is quantized, given its least and greatest value.
// The centred integer is clamp(round(x * inverse_scale + zero_point)) - zero_point.
struct SampleQuantization {
  SampleQuantization(float least, float greatest, bool asymmetric);

  float scale = 1;
  float inverse_scale = 1;
  int32_t zero_point = 0;
};

}  // namespace npu::cpu
