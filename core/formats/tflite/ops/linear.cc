#include "ir/ops/linear.h"

#include <algorithm>
#include <array>
#include <functional>

#include "formats/tflite/blockwise.h"
#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/shapes.h"

namespace npu::tflite {
namespace {

using ir::Type;

ir::ValueId read_weights(OperatorReader& reader, ir::ValueId input) {
  const ir::ValueId id = reader.input(1);
  ir::Value weights = reader.value(id);
  if (reader.value(input).type != Type::kF32) return id;
  if (ir::is_one_of(weights.type, {Type::kF16, Type::kBF16})) {
    return reader.compute(ir::kDequantize, {id});
  }
  // Early converters stored the signed weights of a dynamic-range model as u8.
  if (weights.type != Type::kU8 || !weights.data || weights.zero_point() != 0) return id;
  weights.type = Type::kS8;
  return reader.add(std::move(weights));
}

void emit_linear(OperatorReader& reader, const ir::Op& op, const ir::Linear& linear) {
  reader.emit(op,
              {reader.input(0), read_weights(reader, reader.input(0)), reader.optional_input(2)},
              reader.outputs(), linear);
}

// TFLite's kernels differ by operator and type in how they form the output's scale.
ir::Linear convolution_attributes(const OperatorReader& reader, ir::ValueId input,
                                  schema::Fused activation, schema::ElementType bias_type) {
  return {.activation = to_activation(activation),
          .rounds_scale_product = reader.value(input).type == Type::kU8,
          .wide_sums = bias_type != schema::ElementType::S32};
}

template <class Options>
ir::Window dilated_window(const Options& options) {
  return {to_slide(options.padding(), options.row_stride(), options.row_dilation()),
          to_slide(options.padding(), options.column_stride(), options.column_dilation())};
}

void import_convolution(OperatorReader& reader) {
  const auto& options = reader.options<schema::ConvOptions>();
  ir::Linear linear =
      convolution_attributes(reader, reader.input(0), options.activation(), options.bias_type());
  linear.window = dilated_window(options);
  // TFLite takes its asymmetric kernel for scales that differ, and for groups.
  const ir::Value& input = reader.value(reader.input(0));
  const ir::Value& weights = reader.value(reader.input(1));
  if (input.shape.rank() == 4 && weights.shape.rank() == 4 && weights.shape[3] > 0) {
    linear.expected_groups = std::max<int64_t>(input.shape[3] / weights.shape[3], 1);
  }
  const std::vector<float>& scales = weights.quantization.scales;
  linear.asymmetric_inputs =
      std::adjacent_find(scales.begin(), scales.end(), std::not_equal_to()) != scales.end() ||
      linear.expected_groups > 1;
  emit_linear(reader, ir::kConvolution, linear);
}

void import_depthwise(OperatorReader& reader) {
  const auto& options = reader.options<schema::DepthwiseOptions>();
  ir::Linear linear = convolution_attributes(reader, reader.input(0), options.activation(),
                                             schema::ElementType::S64);
  linear.window = dilated_window(options);
  linear.asymmetric_inputs = true;
  emit_linear(reader, ir::kDepthwiseConvolution, linear);
}

void import_transposed(OperatorReader& reader) {
  const auto& options = reader.options<schema::TransposedConvOptions>();
  ir::Linear linear =
      convolution_attributes(reader, reader.input(2), options.activation(), options.bias_type());
  linear.window = {to_slide(options.padding(), options.row_stride()),
                   to_slide(options.padding(), options.column_stride())};
  linear.asymmetric_inputs = true;
  reader.emit(ir::kTransposedConvolution,
              {reader.input(2), read_weights(reader, reader.input(2)), reader.optional_input(3),
               reader.input(0)},
              reader.outputs(), linear);
}

// MediaPipe's operator. Its options are a C struct, in which SAME is 1 and VALID is 2.
void import_transposed_with_bias(OperatorReader& reader) {
  struct {
    int32_t padding, column_stride, row_stride;
  } options{};
  const auto bytes = reader.custom_options();
  require(bytes.size() >= sizeof options, "its options have ", bytes.size(), " bytes, not ",
          sizeof options);
  copy_bytes(&options, bytes.data(), sizeof options);
  require(options.padding == 1 || options.padding == 2, "its padding is number ", options.padding);
  const auto padding = options.padding == 1 ? schema::Padding::SAME : schema::Padding::VALID;
  // With same padding an odd input has two possible output sizes, and the file says which.
  const ir::Shape declared = reader.value(reader.output()).shape;
  const bool is_declared = declared.is_fixed() && declared.rank() == 4;
  const ir::ValueId shape =
      is_declared ? reader.integers({declared.begin(), declared.end()}) : ir::kAbsent;
  reader.emit(ir::kTransposedConvolution,
              {reader.input(0), reader.input(1), reader.input(2), shape}, reader.outputs(),
              ir::Linear{.window = {to_slide(padding, options.row_stride),
                                    to_slide(padding, options.column_stride)}});
}

// As with other quantized weights under a float input, that is quantized as it arrives.
void emit_blockwise_layer(OperatorReader& reader, const schema::FullyConnectedOptions& options) {
  auto [integers, scales, compressed] = read_blockwise_weights(reader);
  compressed.quantizes_input = true;
  ir::ValueId x = reader.input(0);
  if (!options.keep_dimensions())
    x = reader.compute(ir::kReshape,
                       {x, reader.integers(std::array{ir::kDynamic, compressed.depth})});
  x = reader.compute(ir::kCompressedProduct, {x, integers, scales}, compressed);
  if (const ir::ValueId bias = reader.optional_input(2); bias != ir::kAbsent) {
    x = reader.compute(ir::kBinary, {x, bias}, ir::Binary{ir::BinaryFunction::kAdd});
  }
  const ir::Activation activation = to_activation(options.activation());
  if (activation != ir::kNoActivation)
    x = reader.compute(ir::kUnary, {x}, ir::Unary{ir::UnaryFunction::kClamp, activation});
  reader.emit(ir::kIdentity, {x}, reader.outputs());
}

void import_fully_connected(OperatorReader& reader) {
  const auto& options = reader.options<schema::FullyConnectedOptions>();
  require_support(options.weights_layout() == 0, "its weights are shuffled");
  if (has_blockwise_weights(reader)) return emit_blockwise_layer(reader, options);
  emit_linear(
      reader, ir::kFullyConnected,
      ir::Linear{.activation = to_activation(options.activation()),
                 .rounds_scale_product = !reader.value(reader.input(1)).quantization.is_per_axis(),
                 .wide_sums = options.bias_type() != schema::ElementType::S32,
                 .asymmetric_inputs = options.asymmetric_inputs(),
                 .keep_dimensions = options.keep_dimensions()});
}

void import_matmul(OperatorReader& reader) {
  const auto& options = reader.options<schema::MatMulOptions>();
  reader.emit(ir::kMatMul, ir::MatMul{options.transpose_a(), options.transpose_b(),
                                      options.asymmetric_inputs()});
}

}  // namespace

OperatorRows linear_operators() {
  const char* const types = "f32, u8, s8, s16; weights may be s8 or s4 under f32, s8 and s16";
  return {
      {"CONV_2D", types, import_convolution},
      {"DEPTHWISE_CONV_2D", types, import_depthwise},
      {"TRANSPOSE_CONV", types, import_transposed},
      {.name = "FULLY_CONNECTED",
       .support = "f32, u8, s8, s16; weights may be s8 or s4 under f32, s8 and s16, and in blocks "
                  "under f32",
       .import = import_fully_connected,
       .takes_blocks = true},
      {"BATCH_MATMUL", "f32, s8, s16; f32 by s8", import_matmul},
      {"Convolution2DTransposeBias", "f32", import_transposed_with_bias, true},
  };
}

}  // namespace npu::tflite
