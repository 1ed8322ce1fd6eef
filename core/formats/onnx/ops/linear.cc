#include "ir/ops/linear.h"

#include <algorithm>

#include "formats/onnx/operators.h"
#include "formats/onnx/window.h"

namespace npu::onnx {
namespace {

Convolution convolution_operands(const NodeReader& reader) {
  return {reader.input(0), reader.input(1), reader.optional_input(2)};
}

// ONNX Runtime's optimizer names the activation that it has fused. The parameters default as its
// own do.
Id activated(NodeReader& reader, Id x, const std::vector<float>& parameters) {
  const std::string_view name = reader.get_text("activation", "");
  const auto parameter = [&](size_t index, float fallback) {
    return index < parameters.size() ? parameters[index] : fallback;
  };
  const auto number = [&](float value) { return reader.scalar(value, reader.type(x)); };
  if (name.empty()) return x;
  if (name == "Clip")
    return reader.clamp(x,
                        {parameter(0, ir::kNoActivation.min), parameter(1, ir::kNoActivation.max)});
  if (name == "LeakyRelu") return reader.unary(UnaryFunction::kLeakyRelu, x, parameter(0, 0.01F));
  if (name == "Elu") return reader.unary(UnaryFunction::kElu, x, parameter(0, 1));
  if (name == "Selu")
    return reader.times(reader.unary(UnaryFunction::kElu, x, parameter(0, 1.67326319F)),
                        number(parameter(1, 1.05070102F)));
  if (name == "HardSigmoid")
    return reader.clamp(
        reader.plus(reader.times(x, number(parameter(0, 0.2F))), number(parameter(1, 0.5F))),
        {0, 1});
  if (name == "ThresholdedRelu")
    return reader.select(reader.greater(x, number(parameter(0, 1))), x, number(0));
  constexpr std::string_view kPlain[] = {"HardSwish", "Relu",     "Sigmoid",
                                         "Softplus",  "Softsign", "Tanh"};
  require_support(std::ranges::count(kPlain, name) > 0, "its activation is ", quote(name));
  return reader.lower_as(name, {x});
}

void import_conv(NodeReader& reader) {
  Id y = convolve(reader, convolution_operands(reader));
  if (reader.has_input(3)) y = reader.plus(y, reader.input(3));
  reader.give(activated(reader, y, reader.get_reals("activation_params")));
}

void import_conv_transpose(NodeReader& reader) {
  reader.give(convolve_transposed(reader, convolution_operands(reader)));
}

void import_gemm(NodeReader& reader) {
  Id a = reader.input(0);
  const Id b = reader.input(1);
  const bool takes_any_rank = reader.opset() >= 29;
  require(ir::compatible(reader.shape(b), ir::Shape::dynamic(2)) &&
              (takes_any_rank ? reader.shape(a).rank() != 0
                              : ir::compatible(reader.shape(a), ir::Shape::dynamic(2))),
          "it multiplies matrices, got the shapes ", reader.shape(a), " and ", reader.shape(b));
  const bool is_vector = takes_any_rank && reader.rank(a) == 1;
  const bool transposes = reader.get_flag("transA") && !is_vector;
  if (is_vector) a = reader.expand_dimensions(a, {0});
  const auto scaled = [&](Id x, float factor) {
    require_support(ir::is_float(reader.type(x)) || factor == 1, "it scales integers");
    return factor == 1 ? x : reader.times(x, reader.scalar(factor, reader.type(x)));
  };
  const float alpha = reader.get_real("alpha", 1);
  const float beta = reader.get_real("beta", 1);
  Id addend = reader.has_input(2) && beta != 0 ? scaled(reader.input(2), beta) : ir::kAbsent;

  Id product = ir::kAbsent;
  if (reader.type(b) == Type::kF32 && reader.draft().is_static(b) && !transposes) {
    const Id weights = reader.get_flag("transB") ? b : reader.transpose(b, {1, 0});
    const bool is_bias = addend != ir::kAbsent && alpha == 1 && reader.draft().is_static(addend) &&
                         reader.shape(addend) == reader.shape(weights).slice(0, 1);
    product =
        reader.compute(ir::kFullyConnected,
                       {a, weights, is_bias ? std::exchange(addend, ir::kAbsent) : ir::kAbsent},
                       ir::Linear{.keep_dimensions = true});
  } else {
    product = reader.matmul(a, b, transposes, reader.get_flag("transB"));
  }
  product = scaled(reader.squeeze(product, is_vector ? Integers{0} : Integers{}), alpha);
  std::vector<float> parameters;
  if (reader.has("activation_alpha")) parameters.push_back(reader.get_real("activation_alpha"));
  for (const char* second : {"activation_beta", "activation_gamma"}) {
    require_support(!reader.has(second) || parameters.size() == 1, "it has ", second,
                    " without activation_alpha");
    if (reader.has(second)) parameters.push_back(reader.get_real(second));
  }
  reader.give(activated(reader, addend == ir::kAbsent ? product : reader.plus(product, addend),
                        parameters));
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
       "1 to 3 dimensions", import_conv_transpose},
      {"Gemm", "alpha beta transA transB", "Integers take no `alpha` or `beta`", import_gemm},
      {"MatMul", "", "", import_matmul},
      {"com.microsoft.FusedConv",
       "activation activation_params auto_pad dilations group kernel_shape pads strides",
       "1 to 3 dimensions", import_conv},
      {"com.microsoft.FusedGemm",
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB", "",
       import_gemm},
  };
}

}  // namespace npu::onnx
