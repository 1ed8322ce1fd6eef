// Activations that take attributes, or several nodes of the IR.

#include <cmath>

#include "formats/onnx/choice.h"
#include "formats/onnx/operators.h"

namespace npu::onnx {
namespace {

Id number_like(NodeReader& reader, Id x, double number) {
  return reader.scalar(number, reader.type(x));
}

Id scaled_by(NodeReader& reader, Id x, double factor) {
  return factor == 1 ? x : reader.times(x, number_like(reader, x, factor));
}

Id exceeds(NodeReader& reader, Id x, double threshold) {
  return reader.binary(BinaryFunction::kGreater, x, number_like(reader, x, threshold));
}

void import_relu(NodeReader& reader) { reader.give(reader.clamp(reader.input(0), ir::kRelu)); }

void import_clip(NodeReader& reader) {
  Id x = reader.input(0);
  ir::Activation bounds;
  bounds = {reader.get_real("min", bounds.min), reader.get_real("max", bounds.max)};
  // Constant bounds make a clamp, which fuses.
  const auto is_known = [&](size_t index, float& bound) {
    if (!reader.has_input(index)) return true;
    const ir::Value& given = reader.value(reader.input(index));
    if (!given.data || given.type != Type::kF32 || given.elements() != 1) return false;
    bound = *given.data->data<float>();
    return !std::isnan(bound);
  };
  if (is_known(1, bounds.min) && is_known(2, bounds.max)) {
    return reader.give(reader.clamp(x, bounds));
  }
  for (const size_t index : {1, 2}) {
    if (!reader.has_input(index)) continue;
    x = reader.binary(index == 1 ? BinaryFunction::kMaximum : BinaryFunction::kMinimum,
                      reader.reshape(reader.input(index), {}), x);
  }
  reader.give(x);
}

void import_leaky_relu(NodeReader& reader) {
  reader.give(
      reader.unary(UnaryFunction::kLeakyRelu, reader.input(0), reader.get_real("alpha", 0.01F)));
}

void import_elu(NodeReader& reader) {
  reader.give(reader.unary(UnaryFunction::kElu, reader.input(0), reader.get_real("alpha", 1)));
}

void import_selu(NodeReader& reader) {
  const Id elu =
      reader.unary(UnaryFunction::kElu, reader.input(0), reader.get_real("alpha", 1.67326319F));
  reader.give(scaled_by(reader, elu, reader.get_real("gamma", 1.05070102F)));
}

void import_celu(NodeReader& reader) {
  const Id x = reader.input(0);
  const float alpha = reader.get_real("alpha", 1);
  require(alpha != 0, "its alpha is 0");
  const Id ratio = reader.over(x, number_like(reader, x, alpha));
  if (alpha > 0) {
    return reader.give(scaled_by(reader, reader.unary(UnaryFunction::kElu, ratio), alpha));
  }
  const Id curve = scaled_by(reader, reader.unary(UnaryFunction::kExpm1, ratio), alpha);
  reader.give(reader.select(exceeds(reader, x, 0), x, curve));
}

void import_hard_sigmoid(NodeReader& reader) {
  const Id x = scaled_by(reader, reader.input(0), reader.get_real("alpha", 0.2F));
  const Id line = reader.plus(x, number_like(reader, x, reader.get_real("beta", 0.5F)));
  reader.give(reader.clamp(line, {0, 1}));
}

Id gelu_of_first_input(NodeReader& reader) {
  const auto form = read_choice<UnaryFunction>(
      reader, "approximate", {{"none", UnaryFunction::kGelu}, {"tanh", UnaryFunction::kGeluTanh}});
  return reader.unary(form, reader.input(0));
}

Id swish_with(NodeReader& reader, float default_alpha) {
  const Id x = reader.input(0);
  const float alpha = reader.get_real("alpha", default_alpha);
  if (alpha == 1) return reader.unary(UnaryFunction::kSilu, x);
  return reader.times(x, reader.unary(UnaryFunction::kLogistic, scaled_by(reader, x, alpha)));
}

Id swish_of_first_input(NodeReader& reader) { return swish_with(reader, 1); }

void import_quick_gelu(NodeReader& reader) { reader.give(swish_with(reader, 1.702F)); }

template <Id (*kActivation)(NodeReader&)>
void import_ungated(NodeReader& reader) {
  reader.give(kActivation(reader));
}

template <Id (*kActivation)(NodeReader&)>
void import_gated(NodeReader& reader) {
  reader.give(reader.times(kActivation(reader), reader.input(1)));
}

void import_mish(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id softplus = reader.unary(UnaryFunction::kSoftplus, x);
  reader.give(reader.times(x, reader.unary(UnaryFunction::kTanh, softplus)));
}

void import_softsign(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id magnitude = reader.unary(UnaryFunction::kAbs, x);
  reader.give(reader.over(x, reader.plus(magnitude, number_like(reader, x, 1))));
}

void import_thresholded_relu(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id passes = exceeds(reader, x, reader.get_real("alpha", 1));
  reader.give(reader.select(passes, x, number_like(reader, x, 0)));
}

void import_shrink(NodeReader& reader) {
  const Type type = reader.type(reader.input(0));
  const Id x = reader.cast(reader.input(0), type == Type::kF32 ? type : Type::kF64);
  const float threshold = reader.get_real("lambd", 0.5F);
  const Id bias = number_like(reader, x, reader.get_real("bias", 0));
  const Id is_low = reader.binary(BinaryFunction::kLess, x, number_like(reader, x, -threshold));
  const Id rest = reader.select(exceeds(reader, x, threshold), reader.minus(x, bias),
                                number_like(reader, x, 0));
  reader.give(reader.cast(reader.select(is_low, reader.plus(x, bias), rest), type));
}

}  // namespace

OperatorRows activation_operators() {
  return {
      {"Celu", "alpha", "", import_celu},
      {"Clip", "min max", "", import_clip},
      {"Elu", "alpha", "", import_elu},
      {"GeGLU", "approximate", "", import_gated<gelu_of_first_input>},
      {"Gelu", "approximate", "", import_ungated<gelu_of_first_input>},
      {"HardSigmoid", "alpha beta", "", import_hard_sigmoid},
      {"LeakyRelu", "alpha", "", import_leaky_relu},
      {"Mish", "", "", import_mish},
      {"Relu", "", "", import_relu},
      {"Selu", "alpha gamma", "", import_selu},
      {"Shrink", "bias lambd", "", import_shrink},
      {"Softsign", "", "", import_softsign},
      {"SwiGLU", "alpha", "", import_gated<swish_of_first_input>},
      {"Swish", "alpha", "", import_ungated<swish_of_first_input>},
      {"ThresholdedRelu", "alpha", "", import_thresholded_relu},
      {"com.microsoft.QuickGelu", "alpha", "", import_quick_gelu},
  };
}

}  // namespace npu::onnx
