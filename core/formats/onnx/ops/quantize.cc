// Conversions to and from quantized types, and the quantized operators that are float ones between
// two such conversions. A pass then finds their integer kernels, as it does for a QDQ model.

#include <utility>

#include "formats/onnx/operators.h"
#include "formats/onnx/quantization.h"
#include "formats/onnx/tensor.h"
#include "ir/ops/normalize.h"
#include "ir/ops/reduce.h"

namespace npu::onnx {
namespace {

Granularity read_granularity(const NodeReader& reader) {
  return {reader.get_integer("axis", 1), reader.get_integer("block_size", 0)};
}

Type read_output_dtype(const NodeReader& reader, Type fallback) {
  const int64_t code = reader.get_integer("output_dtype", 0);
  return code == 0 ? fallback : element_type(code);
}

void import_quantize_linear(NodeReader& reader) {
  const Type to =
      read_output_dtype(reader, reader.has_input(2) ? reader.type(reader.input(2)) : Type::kU8);
  require_support(ir::is_integer(to) || ir::bit_width(to) == 8, "it quantizes to ", to);
  if (const int64_t precision = reader.get_integer("precision", 0); precision != 0) {
    require_support(element_type(precision) == Type::kF32, "it divides in ",
                    element_type(precision));
  }
  Id result = quantize(reader, reader.input(0), reader.input(1), reader.optional_input(2), to,
                       read_granularity(reader));
  if (ir::is_float(to) && reader.get_flag("saturate", true)) {
    const float largest = to == Type::kF8E5M2 ? 57344 : 448;
    result = reader.clamp(result, {-largest, largest});
  }
  reader.give(reader.cast(result, to));
}

void import_dequantize_linear(NodeReader& reader) {
  const Type to = read_output_dtype(reader, reader.source_type(1));
  require_support(computed_type(to) == Type::kF32, "it dequantizes to ", to);
  reader.give(dequantize(reader, reader.input(0), reader.input(1), reader.optional_input(2),
                         read_granularity(reader)),
              0, to);
}

void import_dynamic_quantize_linear(NodeReader& reader) {
  const Quantized result = quantize_dynamically(reader, reader.input(0));
  reader.give(result.stored, 0);
  reader.give(result.scale, 1);
  reader.give(result.zero_point, 2);
}

// Quantizes to the type of input `like`, with the scale at input `scale` and the zero point after
// it.
void give_quantized(NodeReader& reader, Id real, size_t scale, size_t like = 0) {
  reader.give(quantize(reader, real, reader.input(scale), reader.optional_input(scale + 1),
                       reader.type(reader.input(like))));
}

template <BinaryFunction kFunction>
void import_qlinear_binary(NodeReader& reader) {
  give_quantized(reader, reader.binary(kFunction, real_input(reader, 0), real_input(reader, 3)), 6);
}

template <UnaryFunction kFunction>
void import_qlinear_unary(NodeReader& reader) {
  const float alpha = reader.get_real("alpha", 0.01F);
  give_quantized(reader, reader.unary(kFunction, real_input(reader, 0), alpha), 3);
}

void import_qlinear_concat(NodeReader& reader) {
  Ids parts{real_input(reader, 2)};
  for (size_t first = 5; first < reader.input_count(); first += 3) {
    parts.push_back(real_input(reader, first));
  }
  give_quantized(reader, reader.concatenate(std::move(parts), reader.get_integer("axis")), 0, 2);
}

void import_qlinear_where(NodeReader& reader) {
  give_quantized(
      reader, reader.select(reader.input(0), real_input(reader, 1), real_input(reader, 4)), 7, 1);
}

void import_qlinear_softmax(NodeReader& reader) {
  const Id x = real_input(reader, 0);
  const int rank = reader.rank(x);
  const int axis = reader.shape(x).checked_axis(reader.get_integer("axis", -1));
  const auto softmax = [&](Id rows) { return reader.compute(ir::kSoftmax, {rows}, ir::Softmax{}); };
  if (reader.get_integer("opset") >= 13 || axis == rank - 1) {
    const Id result = softmax(reader.move_axis(x, axis, rank - 1, rank));
    return give_quantized(reader, reader.move_axis(result, rank - 1, axis, rank), 3);
  }
  Integers rows(axis, 0);
  rows.push_back(-1);
  give_quantized(reader, reader.reshape_to(softmax(reader.reshape(x, rows)), reader.shape_of(x)),
                 3);
}

void import_qlinear_global_average_pool(NodeReader& reader) {
  const Id x = real_input(reader, 0);
  const int first = reader.get_flag("channels_last") ? 1 : 2;
  Integers axes;
  for (int axis = 0; axis < reader.rank(x) - 2; ++axis) axes.push_back(first + axis);
  give_quantized(reader, reader.reduce(ReduceFunction::kMean, x, axes, true), 3);
}

void import_qlinear_average_pool(NodeReader& reader) {
  const Id x = real_input(reader, 0);
  if (!reader.get_flag("channels_last")) {
    return give_quantized(reader, reader.lower_as("AveragePool", {x}), 3);
  }
  const int rank = reader.rank(x);
  const Id pooled = reader.lower_as("AveragePool", {reader.channels_first(x, rank)});
  give_quantized(reader, reader.channels_last(pooled, rank), 3);
}

}  // namespace

OperatorRows quantize_operators() {
  return {
      {"DequantizeLinear", "axis block_size output_dtype", "", import_dequantize_linear},
      {"DynamicQuantizeLinear", "", "", import_dynamic_quantize_linear},
      {"QuantizeLinear", "axis block_size output_dtype precision saturate",
       "No `precision` but f32", import_quantize_linear},
      {"com.microsoft.DequantizeLinear", "axis", "", import_dequantize_linear},
      {"com.microsoft.QLinearAdd", "", "", import_qlinear_binary<BinaryFunction::kAdd>},
      {"com.microsoft.QLinearAveragePool",
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", "",
       import_qlinear_average_pool},
      {"com.microsoft.QLinearConcat", "axis", "", import_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", "channels_last", "",
       import_qlinear_global_average_pool},
      {"com.microsoft.QLinearLeakyRelu", "alpha", "",
       import_qlinear_unary<UnaryFunction::kLeakyRelu>},
      {"com.microsoft.QLinearMul", "", "", import_qlinear_binary<BinaryFunction::kMultiply>},
      {"com.microsoft.QLinearSigmoid", "", "", import_qlinear_unary<UnaryFunction::kLogistic>},
      {"com.microsoft.QLinearSoftmax", "axis opset", "computed in f32", import_qlinear_softmax},
      {"com.microsoft.QLinearWhere", "", "", import_qlinear_where},
      {"com.microsoft.QuantizeLinear", "axis", "", import_quantize_linear},
  };
}

}  // namespace npu::onnx
