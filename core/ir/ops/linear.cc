#include "ir/ops/linear.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/shapes.h"

namespace npu::ir {
namespace {

void check_weight_quantization(const Operands& operands) {
  const Value& weights = operands.in[1];
  const Quantization& quantization = weights.quantization;
  require(weights.is_quantized(), "its weights are ", weights.type, " without a scale");
  if (!quantization.is_per_axis()) return;
  require_support(weights.shape.rank() >= 2 && quantization.axis == output_channel_axis(operands),
                  "its weights have scales along axis ", quantization.axis,
                  ", which does not count output channels");
  require_support(
      std::ranges::count(quantization.zero_points, 0) == std::ssize(quantization.scales),
      "its weights have a scale for each channel, and so need zero points of 0");
}

void require_centred_if_wide(const Value& value, std::string_view role) {
  require_support(value.type != Type::kS16 || value.zero_point() == 0, role,
                  " is s16 with a zero point");
}

// Checks what all the operators ask of their first two inputs and their output.
void check_product_types(Operands& operands, std::initializer_list<Type> weight_types) {
  operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8, Type::kS16});
  const Value& input = operands.in[0];
  if (input.type == Type::kF32) {
    operands.supports(1, "its weights", {Type::kF32, Type::kS8});
    if (operands.in[1].type == Type::kS8) {
      check_weight_quantization(operands);
      require_support(operands.in[1].zero_point() == 0, "its weights have a zero point under f32");
    }
    return operands.gives(Type::kF32);
  }
  operands.supports(1, "its weights", weight_types);
  require_per_tensor(input, "its input");
  check_weight_quantization(operands);
  Value& output = operands.out[0];
  const bool may_change_type =
      input.type != Type::kS16 && is_one_of(output.type, {Type::kU8, Type::kS8, Type::kS16});
  if (!may_change_type) operands.gives(input.type);
  require_per_tensor(output, "its output");
  require_centred_if_wide(input, "its input");
  require_centred_if_wide(operands.in[1], "its second input");
  require_centred_if_wide(output, "its output");
}

void check_integer_product_types(Operands& operands) {
  operands.supports(0, "its input", {Type::kU8, Type::kS8, Type::kS16, Type::kF32});
  operands.supports(1, "its weights", {Type::kU8, Type::kS8, Type::kS16});
  if (operands.in[0].type == Type::kF32 && operands.out[0].type != Type::kS32)
    operands.gives(Type::kF32);
  const Type result = operands.out[0].type;
  if (result != Type::kF32 && !is_8_bit_integer(result)) operands.gives(Type::kS32);
  if (operands.in.size() < 3 || !operands.in[2].is_present()) return;
  if (result != Type::kF32 || operands.in[2].type != Type::kF32) {
    operands.supports(2, "its bias", {Type::kS32});
  }
}

void check_scale_count(const Operands& operands, int64_t channels) {
  const auto& integer = integer_product(*operands.node);
  const int64_t scales = integer ? std::ssize(integer->weight_scales) : 1;
  require(scales == 1 || compatible(scales, channels), "its weights ", operands.in[1].shape,
          " have ", counted(channels, "output channel"), " and ", counted(scales, "scale"));
}

void check_linear_types(Operands& operands) {
  const auto& linear = operands.attributes<Linear>();
  sweep(linear.window.rows, kDynamic, kDynamic);
  sweep(linear.window.columns, kDynamic, kDynamic);
  if (linear.integer) return check_integer_product_types(operands);
  check_product_types(operands, {Type::kU8, Type::kS8});
  if (!operands.in[2].is_present()) return;
  const Type input = operands.in[0].type;
  const bool is_wide = input == Type::kS16 && linear.wide_sums;
  operands.supports(2, "its bias",
                    {input == Type::kF32 ? Type::kF32
                     : is_wide           ? Type::kS64
                                         : Type::kS32});
}

// Returns the count of output channels, and checks the bias against it.
int64_t output_channels(const Operands& operands) {
  const int64_t channels = operands.in[1].shape[output_channel_axis(operands)];
  const Value& bias = operands.in[2];
  require(!bias.is_present() || compatible(bias.elements(), channels), "its weights ",
          operands.in[1].shape, " have ", counted(channels, "output channel"), ", and its bias is ",
          bias.shape);
  check_scale_count(operands, channels);
  return channels;
}

bool is_multiple(int64_t whole, int64_t part) {
  return whole == kDynamic || part == kDynamic || (whole > 0 && part > 0 && whole % part == 0);
}

void require_channels_fit(const Operands& operands, bool fit) {
  require(fit, "the channels of its input ", operands.in[0].shape, " do not fit its weights ",
          operands.in[1].shape);
}

bool has_filters_last(const Operands& operands) {
  return operands.node->op == &kConvolution && operands.attributes<Linear>().has_filters_last;
}

void require_images(const Operands& operands) {
  operands.requires_rank(0, "its input", 4);
  operands.requires_rank(1, "its weights", 4);
}

void slide_window(Operands& operands) {
  const Window& window = operands.attributes<Linear>().window;
  const Shape& input = operands.in[0].shape;
  const Shape weights = filters_first(operands);
  operands.out[0].shape = {input[0], sweep(window.rows, input[1], weights[1]).output,
                           sweep(window.columns, input[2], weights[2]).output,
                           output_channels(operands)};
}

void infer_convolution(Operands& operands) {
  require_images(operands);
  const int64_t channels = operands.in[0].shape[3];
  const Shape weights = filters_first(operands);
  require_channels_fit(operands, is_multiple(channels, weights[3]));
  if (channels != kDynamic && weights[3] != kDynamic) {
    require_channels_fit(operands, is_multiple(weights[0], channels / weights[3]));
  }
  slide_window(operands);
  const Value& addend = operands.in[3];
  require(!addend.is_present() || compatible(addend.shape, operands.out[0].shape), "it gives ",
          operands.out[0].shape, ", and is to add ", addend.shape);
}

void check_convolution_types(Operands& operands) {
  check_linear_types(operands);
  if (has_filters_last(operands)) {
    operands.supports(1, "its weights, with their filters last,", {Type::kF32});
    operands.requires_rank(1, "its weights", 4);
  }
  if (!operands.in[3].is_present()) return;
  operands.supports(1, "its weights, with an addend,", {Type::kF32});
  operands.supports(3, "its addend", {Type::kF32});
}

void infer_depthwise(Operands& operands) {
  require_images(operands);
  const Shape& weights = operands.in[1].shape;
  require_channels_fit(
      operands, compatible(weights[0], 1) && is_multiple(weights[3], operands.in[0].shape[3]));
  slide_window(operands);
}

int64_t least_transposed_size(const Slide& slide, int64_t input, int64_t kernel) {
  if (input == kDynamic || kernel == kDynamic) return kDynamic;
  if (slide.same_padding) return input * slide.stride;
  const int64_t size = sweep(slide, kDynamic, kernel).span(input) + slide.extra_output -
                       slide.pad_before - slide.pad_after;
  require(size > 0, "its padding leaves no output");
  return size;
}

void infer_transposed(Operands& operands) {
  require_images(operands);
  const Window& window = operands.attributes<Linear>().window;
  const Shape& input = operands.in[0].shape;
  const Shape& weights = operands.in[1].shape;
  require_channels_fit(operands, compatible(input[3], weights[3]));
  Shape output{input[0], kDynamic, kDynamic, output_channels(operands)};
  if (operands.in[3].is_present()) {
    const Shape given = spelled_shape(operands.in[3]);
    require(compatible(given, output), "it is asked for the shape ", given, ", and gives ", output);
    output = merge(output, given);
  } else {
    output[1] = least_transposed_size(window.rows, input[1], weights[1]);
    output[2] = least_transposed_size(window.columns, input[2], weights[2]);
  }
  check_size(output);
  sweep(window.rows, output[1], weights[1]);
  sweep(window.columns, output[2], weights[2]);
  operands.out[0].shape = output;
}

void infer_fully_connected(Operands& operands) {
  operands.requires_rank(1, "its weights", 2);
  const Shape& input = operands.in[0].shape;
  const int64_t depth = operands.in[1].shape[1];
  Shape& output = operands.out[0].shape;
  if (operands.attributes<Linear>().keep_dimensions) {
    require_channels_fit(operands, input.rank() > 0 && compatible(input[-1], depth));
    output = input;
  } else {
    const int64_t elements = input.elements();
    require_channels_fit(operands, depth != 0 && (elements == 0 || is_multiple(elements, depth)));
    output = {elements == kDynamic || depth == kDynamic ? kDynamic : elements / depth, kDynamic};
  }
  output[-1] = output_channels(operands);
}

void check_matmul_types(Operands& operands) {
  if (operands.attributes<MatMul>().integer) return check_integer_product_types(operands);
  if (is_wide_factor(operands.in[0].type)) {
    operands.requires_same_type(1, 0);
    require_support(!operands.in[0].is_quantized() && !operands.in[1].is_quantized(), "it has ",
                    operands.in[0].type, " with a scale");
    return operands.gives(operands.in[0].type);
  }
  const bool gives_sums = operands.in[0].type == Type::kS8 && operands.in[1].type == Type::kS8 &&
                          (operands.out[0].type == Type::kS32 || !operands.in[0].is_quantized());
  if (gives_sums) {
    if (operands.in[0].is_quantized()) require_per_tensor(operands.in[0], "its input");
    if (operands.in[1].is_quantized()) check_weight_quantization(operands);
    return operands.gives(Type::kS32);
  }
  check_product_types(operands, {Type::kU8, Type::kS8, Type::kS16});
  if (is_8_bit_integer(operands.in[0].type)) {
    operands.supports(1, "its weights", {Type::kU8, Type::kS8});
  }
}

void infer_matmul(Operands& operands) {
  const auto& matmul = operands.attributes<MatMul>();
  const Shape& a = operands.in[0].shape;
  const Shape& b = operands.in[1].shape;
  require(a.rank() >= 2 && b.rank() >= 2 &&
              compatible(a[matmul.transpose_a ? -2 : -1], b[matmul.transpose_b ? -1 : -2]),
          "it cannot multiply ", a, matmul.transpose_a ? " transposed" : "", " by ", b,
          matmul.transpose_b ? " transposed" : "");
  Shape output = broadcast(a.slice(0, a.rank() - 2), b.slice(0, b.rank() - 2));
  output.push_back(a[matmul.transpose_a ? -1 : -2]);
  output.push_back(b[matmul.transpose_b ? -2 : -1]);
  check_scale_count(operands, output[-1]);
  operands.out[0].shape = output;
}

}  // namespace

bool has_exact_filter(const Value& weights, int channel_axis) {
  // The denominator of a 5 by 5 binomial filter. No trained filter consists of such fractions.
  constexpr float kDenominator = 256;
  const int64_t outer = weights.shape.elements(0, channel_axis);
  const int64_t channels = weights.shape[channel_axis];
  const int64_t inner = weights.shape.elements(channel_axis + 1, weights.shape.rank());
  const auto is_exact = [&](int64_t channel) {
    bool is_zero = true;
    for (int64_t at = 0; at < outer * inner; ++at) {
      const float weight =
          weights.data->data<float>()[(at / inner * channels + channel) * inner + at % inner];
      if (weight * kDenominator != std::trunc(weight * kDenominator)) return false;
      is_zero &= weight == 0;
    }
    return !is_zero;
  };
  for (int64_t channel = 0; channel < channels; ++channel) {
    if (is_exact(channel)) return true;
  }
  return false;
}

bool is_product(const Node& node) {
  return node.op == &kMatMul || std::any_cast<Linear>(&node.attributes) != nullptr;
}

const std::optional<IntegerProduct>& integer_product(const Node& node) {
  return node.op == &kMatMul ? std::any_cast<const MatMul&>(node.attributes).integer
                             : std::any_cast<const Linear&>(node.attributes).integer;
}

int output_channel_axis(const Operands& operands) {
  if (operands.node->op == &kMatMul) {
    return operands.in[1].shape.rank() - (operands.attributes<MatMul>().transpose_b ? 2 : 1);
  }
  return operands.node->op == &kDepthwiseConvolution || has_filters_last(operands) ? 3 : 0;
}

Shape filters_first(const Operands& operands) {
  const Shape& shape = operands.in[1].shape;
  return has_filters_last(operands) ? Shape{shape[3], shape[0], shape[1], shape[2]} : shape;
}

const Op kConvolution{.name = "convolution",
                      .min_inputs = 2,
                      .max_inputs = 4,
                      .type_rule = check_convolution_types,
                      .shape_rule = infer_convolution};

const Op kDepthwiseConvolution{.name = "depthwise_convolution",
                               .min_inputs = 2,
                               .max_inputs = 3,
                               .type_rule = check_linear_types,
                               .shape_rule = infer_depthwise};

const Op kTransposedConvolution{.name = "transposed_convolution",
                                .min_inputs = 2,
                                .max_inputs = 4,
                                .planned_inputs = input_mask({3}),
                                .type_rule =
                                    [](Operands& operands) {
                                      check_linear_types(operands);
                                      if (!operands.in[3].is_present()) return;
                                      operands.requires_indices(3, "its output's shape");
                                    },
                                .shape_rule = infer_transposed};

const Op kFullyConnected{.name = "fully_connected",
                         .min_inputs = 2,
                         .max_inputs = 3,
                         .type_rule = check_linear_types,
                         .shape_rule = infer_fully_connected};

const Op kMatMul{
    .name = "matmul", .min_inputs = 2, .type_rule = check_matmul_types, .shape_rule = infer_matmul};

}  // namespace npu::ir
