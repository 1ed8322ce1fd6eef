// The forms that operators had before opset 7, where those mean something else than they do now,
// and the experimental operators that opset 10 dropped.

#include <algorithm>
#include <array>

#include "formats/onnx/operators.h"
#include "formats/onnx/tensor.h"
#include "ir/ops/indexing.h"
#include "ir/ops/slice.h"

namespace npu::onnx {
namespace {

// `y` with axes of 1 appended, so that its first lines up with `axis` of `x`.
Id aligned_at(Emitter& emit, Id y, Id x, int64_t axis) {
  const int missing = emit.rank(x) - emit.axis(x, axis) - emit.rank(y);
  require(missing >= 0, "its second input, ", emit.shape(y), ", does not fit ", emit.shape(x),
          " from axis ", axis);
  Integers axes;
  for (int added = 0; added < missing; ++added) axes.push_back(emit.rank(y) + added);
  return emit.expand_dimensions(y, axes);
}

void import_early_binary(NodeReader& reader) {
  const Id a = reader.input(0);
  Id b = reader.input(1);
  if (reader.get_flag("broadcast") && reader.has("axis") && reader.shape(b).elements() != 1) {
    b = aligned_at(reader, b, a, reader.get_integer("axis"));
  }
  reader.give(reader.lower_as(reader.source().op, {a, b}));
}

// A vector of slopes has one for each channel.
void import_early_prelu(NodeReader& reader) {
  const Id x = reader.input(0);
  Id slopes = reader.input(1);
  if (reader.shape(slopes).elements() != 1 && reader.rank(slopes) == 1 && reader.rank(x) > 2) {
    slopes = aligned_at(reader, slopes, x, 1);
  }
  reader.give(reader.binary(BinaryFunction::kPrelu, x, slopes));
}

// Imports an early form whose own attributes change nothing in inference.
void import_as_now(NodeReader& reader) { find_operator(reader.source().op)->import(reader); }

void import_early_batch_normalization(NodeReader& reader) {
  require_support(reader.get_flag("is_test", true), "it is in training mode");
  import_as_now(reader);
}

void import_early_dropout(NodeReader& reader) {
  require_support(reader.get_flag("is_test", true) || reader.get_real("ratio", 0.5F) == 0,
                  "it is in training mode");
  import_as_now(reader);
}

void import_early_cast(NodeReader& reader) {
  // These are in the order of their numbers.
  static constexpr std::array<std::string_view, 14> kNames{
      "UNDEFINED", "FLOAT",  "UINT8", "INT8",    "UINT16", "INT16",  "INT32",
      "INT64",     "STRING", "BOOL",  "FLOAT16", "DOUBLE", "UINT32", "UINT64"};
  if (reader.has_integer("to")) return import_as_now(reader);
  const auto* found = std::ranges::find(kNames, reader.get_text("to"));
  require_support(found != kNames.end(), "it casts to ", quote(reader.get_text("to")));
  const Type to = element_type(found - kNames.begin());
  reader.give(reader.cast(reader.cast(reader.input(0), to), computed_type(to)), 0, to);
}

void import_early_concatenate(NodeReader& reader) {
  reader.give(reader.concatenate(reader.inputs(), reader.get_integer("axis", 1)));
}

void import_early_reshape(NodeReader& reader) {
  reader.give(reader.lower_as("Reshape", {reader.input(0), reader.integers_or_input("shape", 1)}));
}

void import_early_pad(NodeReader& reader) {
  reader.give(reader.lower_as("Pad", {reader.input(0), reader.integers_or_input("paddings", 1)}));
}

void import_early_selu(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id elu = reader.unary(UnaryFunction::kElu, x, reader.get_real("alpha", 1.6732F));
  reader.give(reader.times(elu, reader.scalar(reader.get_real("gamma", 1.0507F), reader.type(x))));
}

// (x, count, axis).
void import_early_tile(NodeReader& reader) {
  if (!reader.has_input(2)) return import_as_now(reader);
  const Id x = reader.input(0);
  const auto as_integers = [&](size_t input, const Integers& sizes) {
    return reader.reshape(reader.cast(reader.input(input), Type::kS64), sizes);
  };
  const Id counts = reader.compute(
      ir::kScatter,
      {reader.integers(Integers(reader.rank(x), 1)), as_integers(2, {1, 1}), as_integers(1, {1})},
      ir::Scatter{.wraps_negative = true});
  reader.give(reader.lower_as("Tile", {x, counts}));
}

void import_early_upsample(NodeReader& reader) {
  if (!reader.has("width_scale")) return import_as_now(reader);
  const Id scales =
      reader.reals({1, 1, reader.get_real("height_scale"), reader.get_real("width_scale")});
  reader.give(reader.lower_as("Upsample", {reader.input(0), scales}));
}

Id times_attribute(NodeReader& reader, Id x, std::string_view name) {
  return reader.times(x, reader.scalar(reader.get_real(name, 1), reader.type(x)));
}

void import_affine(NodeReader& reader) {
  const Id x = reader.input(0);
  reader.give(reader.plus(times_attribute(reader, x, "alpha"),
                          reader.scalar(reader.get_real("beta", 0.0F), reader.type(x))));
}

void import_image_scaler(NodeReader& reader) {
  const Id scaled = times_attribute(reader, reader.input(0), "scale");
  const std::vector<float> bias = reader.get_reals("bias");
  reader.give(bias.empty()
                  ? scaled
                  : reader.plus(scaled, reader.cast(reader.reals(bias, {std::ssize(bias), 1, 1}),
                                                    reader.type(scaled))));
}

// The border is left, top, right and bottom. With `scale`, a height and a width, the last two are
// unused.
void import_crop(NodeReader& reader) {
  const Integers border = reader.get_integers("border");
  const Integers sizes = reader.get_integers("scale");
  require(border.size() == 4 && (sizes.empty() || sizes.size() == 2), "its border is ", border,
          ", and its scale ", sizes);
  const Id x = reader.input(0);
  if (sizes.empty()) {
    const Id margins = reader.reshape(
        reader.integers({0, 0, 0, 0, border[1], border[3], border[0], border[2]}), {4, 2});
    return reader.give(
        reader.compute(ir::kSlice, {x, margins}, ir::Slice{ir::Slice::Bounds::kMargins}));
  }
  reader.give(reader.compute(ir::kSlice,
                             {x, reader.integers({0, 0, border[1], border[0]}),
                              reader.integers({-1, -1, sizes[0], sizes[1]})},
                             ir::Slice{ir::Slice::Bounds::kSizes}));
}

template <UnaryFunction kFunction>
void import_scaled_curve(NodeReader& reader) {
  reader.give(times_attribute(
      reader, reader.unary(kFunction, times_attribute(reader, reader.input(0), "beta")), "alpha"));
}

}  // namespace

OperatorRows early_operators() {
  OperatorRows rows{
      {"Affine", "alpha beta", "", import_affine},
      {"Crop", "border scale", "", import_crop},
      {"ImageScaler", "bias scale", "", import_image_scaler},
      {"ParametricSoftplus", "alpha beta", "", import_scaled_curve<UnaryFunction::kSoftplus>},
      {"ScaledTanh", "alpha beta", "", import_scaled_curve<UnaryFunction::kTanh>},
      {"BatchNormalization", "epsilon is_test momentum spatial", "",
       import_early_batch_normalization, 6},
      {"Cast", "to", "", import_early_cast, 5},
      {"Concat", "axis", "", import_early_concatenate, 3},
      {"Dropout", "is_test ratio", "", import_early_dropout, 6},
      {"Gemm", "alpha beta broadcast transA transB", "", import_as_now, 6},
      {"GRU",
       "activation_alpha activation_beta activations clip direction hidden_size "
       "linear_before_reset output_sequence",
       "", import_as_now, 6},
      {"LSTM",
       "activation_alpha activation_beta activations clip direction hidden_size input_forget "
       "output_sequence",
       "", import_as_now, 6},
      {"Pad", "mode paddings pads value", "", import_early_pad, 1},
      {"PRelu", "", "", import_early_prelu, 6},
      {"Reshape", "shape", "", import_early_reshape, 4},
      {"RNN",
       "activation_alpha activation_beta activations clip direction hidden_size output_sequence",
       "", import_as_now, 6},
      {"Selu", "alpha gamma", "", import_early_selu, 5},
      {"Tile", "", "", import_early_tile, 5},
      {"Upsample", "height_scale mode scales width_scale", "", import_early_upsample, 6},
  };
  for (const char* name :
       {"Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"}) {
    rows.push_back({name, "axis broadcast", "", import_early_binary, 6});
  }
  return rows;
}

}  // namespace npu::onnx
