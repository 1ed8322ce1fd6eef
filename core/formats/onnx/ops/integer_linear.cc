// Convolutions and products of integers. Constant scales and zero points become attributes of one
// node. Others are applied by nodes around it, in the same order and so with the same results.

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "base/function_ref.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/quantization.h"
#include "formats/onnx/window.h"

namespace npu::onnx {
namespace {

// An operand of a product, and what the kernel is to take from each of its elements.
struct Factor {
  Id id;
  int32_t zero_point = 0;
};

// Nothing unless it is a constant whose elements are all the same.
std::optional<int32_t> shared_zero_point(const Emitter& emit, Id zero_point, Type type) {
  require_support(ir::is_8_bit_integer(type), "it works on ", type, ", not u8 or s8");
  if (zero_point == ir::kAbsent) return 0;
  require(emit.type(zero_point) == type, "its zero point is ", emit.type(zero_point), ", not ",
          type);
  const std::optional<Integers> known = emit.value(zero_point).integers();
  if (!known || known->empty() || !std::equal(known->begin() + 1, known->end(), known->begin())) {
    return std::nullopt;
  }
  return static_cast<int32_t>(known->front());
}

Factor centred_factor(Emitter& emit, Id x, Id zero_point, int later_axes) {
  if (zero_point == ir::kAbsent) return {x};
  const Id zero = broadcasting(emit, zero_point, later_axes);
  const Id centred = emit.minus(emit.cast(x, Type::kS16), emit.cast(zero, Type::kS16));
  require(ir::compatible(emit.shape(centred), emit.shape(x)), "its zero points ",
          emit.shape(zero_point), " do not fit ", emit.shape(x));
  return {centred};
}

// A vector of zero points lies along the axis that has `later_axes` after it.
Factor read_factor(Emitter& emit, Id x, Id zero_point, int later_axes) {
  const std::optional<int32_t> shared = shared_zero_point(emit, zero_point, emit.type(x));
  return shared ? Factor{x, *shared} : centred_factor(emit, x, zero_point, later_axes);
}

ir::IntegerProduct plain_sums(const Factor& input, const Factor& weights) {
  return {.input = {1, input.zero_point}, .weight_zero_point = weights.zero_point};
}

// It says how accumulators become a result. Without an output scale that is an f32.
struct Rescaling {
  Id input_scale;
  Id weight_scales;
  Id output_scale = ir::kAbsent;
  Id output_zero_point = ir::kAbsent;
  // The result has so many axes after its channels.
  int later_axes = 0;
};

// Empty unless it is a constant scalar or vector.
std::vector<float> constant_scales(const Emitter& emit, Id id) {
  const ir::Value& value = emit.value(id);
  require_support(value.type == Type::kF32, "its scale is ", value.type);
  if (!value.data || value.shape.rank() > 1) return {};
  return {value.data->data<float>(), value.data->data<float>() + value.elements()};
}

Type rescaled_type(const Emitter& emit, const Rescaling& how) {
  if (how.output_scale == ir::kAbsent) return Type::kF32;
  return how.output_zero_point == ir::kAbsent ? Type::kU8 : emit.type(how.output_zero_point);
}

Id rescale_sums(Emitter& emit, Id sums, const Rescaling& how) {
  Id factor = emit.times(broadcasting(emit, how.input_scale, 1),
                         broadcasting(emit, how.weight_scales, how.later_axes));
  const Id real = emit.cast(sums, Type::kF32);
  if (how.output_scale == ir::kAbsent) return emit.times(real, factor);
  factor = emit.over(factor, broadcasting(emit, how.output_scale, 1));
  return quantize(emit, emit.times(real, factor), emit.scalar(1), how.output_zero_point,
                  rescaled_type(emit, how), {.axis = -2});
}

Id rescaled_product(Emitter& emit, ir::IntegerProduct product, const Rescaling& how,
                    FunctionRef<Id(const ir::IntegerProduct&, Type)> multiply) {
  const bool gives_reals = how.output_scale == ir::kAbsent;
  const Type type = rescaled_type(emit, how);
  const std::vector<float> input = constant_scales(emit, how.input_scale);
  const std::vector<float> weights = constant_scales(emit, how.weight_scales);
  const std::vector<float> output =
      gives_reals ? std::vector{1.0F} : constant_scales(emit, how.output_scale);
  const std::optional<int32_t> zero_point =
      gives_reals ? 0 : shared_zero_point(emit, how.output_zero_point, type);
  if (input.size() != 1 || weights.empty() || output.size() != 1 || !zero_point) {
    return rescale_sums(emit, multiply(product, Type::kS32), how);
  }
  product.input.scale = input[0];
  product.weight_scales = weights;
  product.output = {output[0], *zero_point};
  return multiply(product, type);
}

std::pair<Factor, Factor> convolution_factors(NodeReader& reader, size_t input_zero_point,
                                              size_t weights, size_t weight_zero_point) {
  const int rank = reader.rank(reader.input(weights));
  require(rank >= 3, "its weights have ", counted(rank, "dimension"), ", and need at least 3");
  const Id zero_point = reader.optional_input(input_zero_point);
  Factor input = read_factor(reader, reader.input(0), zero_point, rank - 2);
  // A volume is padded by a node of its own, with plain zeros.
  if (rank == 5 && input.zero_point != 0) input = centred_factor(reader, input.id, zero_point, 3);
  return {input, read_factor(reader, reader.input(weights),
                             reader.optional_input(weight_zero_point), rank - 1)};
}

void import_conv_integer(NodeReader& reader) {
  const auto [input, weights] = convolution_factors(reader, 2, 1, 3);
  reader.give(convolve(
      reader, {input.id, weights.id, ir::kAbsent, {.integer = plain_sums(input, weights)}}));
}

void import_qlinear_conv(NodeReader& reader) {
  const std::pair<Factor, Factor> factors = convolution_factors(reader, 2, 3, 5);
  const Rescaling how{reader.input(1), reader.input(4), reader.input(6), reader.input(7),
                      reader.rank(reader.input(3)) - 2};
  const auto multiply = [&](const ir::IntegerProduct& product, Type type) {
    Convolution convolution{factors.first.id, factors.second.id, reader.optional_input(8)};
    convolution.linear.integer = product;
    convolution.declared = typed(type);
    return convolve(reader, convolution);
  };
  reader.give(rescaled_product(reader, plain_sums(factors.first, factors.second), how, multiply));
}

// NumPy's matmul, in which a vector is a row on the left and a column on the right.
class IntegerMatMul {
 public:
  IntegerMatMul(Emitter& emit, Id a, Id a_zero_point, Id b, Id b_zero_point)
      : emit_(emit),
        a_(read_factor(emit, as_matrix(a, -2), a_zero_point, 1)),
        b_(read_factor(emit, as_matrix(b, -1), b_zero_point, 0)) {}

  Id sums() const { return emit_.squeeze(multiply(plain_sums(a_, b_), Type::kS32), added_); }

  Id rescaled(const Rescaling& how) const {
    const Id result = rescaled_product(
        emit_, plain_sums(a_, b_), how,
        [&](const ir::IntegerProduct& product, Type type) { return multiply(product, type); });
    return emit_.squeeze(result, added_);
  }

 private:
  Id as_matrix(Id x, int64_t axis) {
    if (emit_.shape(x).rank() != 1) return x;
    added_.push_back(axis);
    return emit_.expand_dimensions(x, {axis});
  }

  Id multiply(const ir::IntegerProduct& product, Type type) const {
    return emit_.compute(ir::kMatMul, {a_.id, b_.id}, ir::MatMul{.integer = product}, typed(type));
  }

  Emitter& emit_;
  Integers added_;
  Factor a_;
  Factor b_;
};

void import_matmul_integer(NodeReader& reader) {
  reader.give(IntegerMatMul(reader, reader.input(0), reader.optional_input(2), reader.input(1),
                            reader.optional_input(3))
                  .sums());
}

void import_qlinear_matmul(NodeReader& reader) {
  const IntegerMatMul product(reader, reader.input(0), reader.input(2), reader.input(3),
                              reader.input(5));
  reader.give(
      product.rescaled({reader.input(1), reader.input(4), reader.input(6), reader.input(7)}));
}

void give_biased(NodeReader& reader, Id product, size_t bias) {
  reader.give(reader.has_input(bias) ? reader.plus(product, reader.input(bias)) : product);
}

void import_matmul_integer_to_float(NodeReader& reader) {
  const IntegerMatMul product(reader, reader.input(0), reader.optional_input(4), reader.input(1),
                              reader.optional_input(5));
  give_biased(reader, product.rescaled({reader.input(2), reader.input(3)}), 6);
}

void import_dynamic_quantize_matmul(NodeReader& reader) {
  const Quantized a = quantize_dynamically(reader, reader.input(0));
  const IntegerMatMul product(reader, a.stored, a.zero_point, reader.input(1),
                              reader.optional_input(3));
  give_biased(reader, product.rescaled({a.scale, reader.input(2)}), 4);
}

void import_qgemm(NodeReader& reader) {
  const auto matrix = [&](size_t input, bool is_transposed) {
    const Id x = reader.input(input);
    require(ir::compatible(reader.shape(x), ir::Shape::dynamic(2)),
            "it multiplies matrices, got the shape ", reader.shape(x));
    return read_factor(reader, is_transposed ? reader.transpose(x, {1, 0}) : x,
                       reader.optional_input(input + 2), 1);
  };
  const Factor input = matrix(0, reader.get_flag("transA"));
  const Factor weights = matrix(3, !reader.get_flag("transB"));
  const float alpha = reader.get_real("alpha", 1);
  const Id weight_scales =
      alpha == 1 ? reader.input(4) : reader.times(reader.scalar(alpha), reader.input(4));
  const Rescaling how{reader.input(1), weight_scales, reader.optional_input(7),
                      reader.optional_input(8)};
  const Id addend = reader.optional_input(6);
  const bool is_bias =
      addend == ir::kAbsent || (reader.shape(weights.id).has_rank() &&
                                reader.shape(addend) == reader.shape(weights.id).slice(0, 1));
  const auto multiply = [&](const ir::IntegerProduct& product, Type type) {
    return reader.compute(ir::kFullyConnected,
                          {input.id, weights.id, is_bias ? addend : ir::kAbsent},
                          ir::Linear{.keep_dimensions = true, .integer = product}, typed(type));
  };
  const ir::IntegerProduct sums = plain_sums(input, weights);
  reader.give(is_bias ? rescaled_product(reader, sums, how, multiply)
                      : rescale_sums(reader, reader.plus(multiply(sums, Type::kS32), addend), how));
}

}  // namespace

OperatorRows integer_linear_operators() {
  constexpr const char* kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger", kWindow, "1 to 3 dimensions", import_conv_integer},
      {"MatMulInteger", "", "", import_matmul_integer},
      {"QLinearConv", kWindow, "1 to 3 dimensions", import_qlinear_conv},
      {"QLinearMatMul", "", "u8 and s8", import_qlinear_matmul},
      {"com.microsoft.DynamicQuantizeMatMul", "", "", import_dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", "", "", import_matmul_integer_to_float},
      {"com.microsoft.QGemm", "alpha transA transB", "", import_qgemm},
  };
}

}  // namespace npu::onnx
