#include "ir/ops/linear.h"

#include "formats/tflite/operator_reader.h"

namespace npu::tflite {
namespace {

using ir::Type;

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
  linear.asymmetric_inputs = reader.value(reader.input(1)).quantization.is_per_axis();
  reader.emit(ir::kConvolution, linear);
}

void import_depthwise(OperatorReader& reader) {
  const auto& options = reader.options<schema::DepthwiseOptions>();
  ir::Linear linear = convolution_attributes(reader, reader.input(0), options.activation(),
                                             schema::ElementType::S64);
  linear.window = dilated_window(options);
  linear.asymmetric_inputs = true;
  reader.emit(ir::kDepthwiseConvolution, linear);
}

void import_transposed(OperatorReader& reader) {
  const auto& options = reader.options<schema::TransposedConvOptions>();
  ir::Linear linear =
      convolution_attributes(reader, reader.input(2), options.activation(), options.bias_type());
  linear.window = {to_slide(options.padding(), options.row_stride()),
                   to_slide(options.padding(), options.column_stride())};
  linear.asymmetric_inputs = true;
  reader.emit(ir::kTransposedConvolution,
              {reader.input(2), reader.input(1), reader.optional_input(3), reader.input(0)},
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
  reader.emit(ir::kTransposedConvolution, {reader.input(0), reader.input(1), reader.input(2)},
              reader.outputs(),
              ir::Linear{.window = {to_slide(padding, options.row_stride),
                                    to_slide(padding, options.column_stride)}});
}

void import_fully_connected(OperatorReader& reader) {
  const auto& options = reader.options<schema::FullyConnectedOptions>();
  require_support(options.weights_layout() == 0, "its weights are shuffled");
  reader.emit(
      ir::kFullyConnected,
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
      {"FULLY_CONNECTED", types, import_fully_connected},
      {"BATCH_MATMUL", "f32, s8, s16; f32 by s8", import_matmul},
      {"Convolution2DTransposeBias", "f32", import_transposed_with_bias, true},
  };
}

}  // namespace npu::tflite
