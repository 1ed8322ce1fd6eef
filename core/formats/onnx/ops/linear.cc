#include "ir/ops/linear.h"

#include "formats/onnx/operators.h"
#include "formats/onnx/window.h"

namespace npu::onnx {
namespace {

Convolution convolution_operands(const NodeReader& reader) {
  return {reader.input(0), reader.input(1), reader.optional_input(2)};
}

void import_conv(NodeReader& reader) {
  reader.give(convolve(reader, convolution_operands(reader)));
}

void import_conv_transpose(NodeReader& reader) {
  reader.give(convolve_transposed(reader, convolution_operands(reader)));
}

void import_gemm(NodeReader& reader) {
  const Id a = reader.input(0);
  const Id b = reader.input(1);
  for (const Id matrix : {a, b}) {
    require(ir::compatible(reader.shape(matrix), ir::Shape::dynamic(2)),
            "it multiplies matrices, got the shape ", reader.shape(matrix));
  }
  const auto scaled = [&](Id x, float factor) {
    require_support(ir::is_float(reader.type(x)) || factor == 1, "it scales integers");
    return factor == 1 ? x : reader.times(x, reader.scalar(factor, reader.type(x)));
  };
  const float alpha = reader.get_real("alpha", 1);
  const float beta = reader.get_real("beta", 1);
  Id addend = reader.has_input(2) && beta != 0 ? scaled(reader.input(2), beta) : ir::kAbsent;

  Id product = ir::kAbsent;
  if (reader.type(b) == Type::kF32 && reader.draft().is_static(b) && !reader.get_flag("transA")) {
    const Id weights = reader.get_flag("transB") ? b : reader.transpose(b, {1, 0});
    const bool is_bias = addend != ir::kAbsent && alpha == 1 && reader.draft().is_static(addend) &&
                         reader.shape(addend) == reader.shape(weights).slice(0, 1);
    product =
        reader.compute(ir::kFullyConnected,
                       {a, weights, is_bias ? std::exchange(addend, ir::kAbsent) : ir::kAbsent},
                       ir::Linear{.keep_dimensions = true});
  } else {
    product = reader.matmul(a, b, reader.get_flag("transA"), reader.get_flag("transB"));
  }
  product = scaled(product, alpha);
  reader.give(addend == ir::kAbsent ? product : reader.plus(product, addend));
}

void import_matmul(NodeReader& reader) {
  const bool is_row = reader.shape(reader.input(0)).rank() == 1;
  const bool is_column = reader.shape(reader.input(1)).rank() == 1;
  const Id a = reader.expand_dimensions(reader.input(0), is_row ? Integers{0} : Integers{});
  const Id b = reader.expand_dimensions(reader.input(1), is_column ? Integers{1} : Integers{});
  Integers added;
  if (is_row) added.push_back(-2);
  if (is_column) added.push_back(-1);
  reader.give(reader.squeeze(reader.matmul(a, b), added));
}

}  // namespace

OperatorRows linear_operators() {
  return {
      {"Conv", "auto_pad dilations group kernel_shape pads strides", "1 to 3 dimensions",
       import_conv},
      {"ConvTranspose",
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       "1 to 3 dimensions; `output_shape` needs an input of fixed size", import_conv_transpose},
      {"Gemm", "alpha beta transA transB", "Integers take no `alpha` or `beta`", import_gemm},
      {"MatMul", "", "", import_matmul},
  };
}

}  // namespace npu::onnx
