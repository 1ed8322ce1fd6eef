#include "formats/builder/operators.h"

#include <array>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::builder {
namespace {

using ir::Type;
using Pair = std::array<int64_t, 2>;

template <class T>
T required(std::optional<T> value, const char* key) {
  require(value.has_value(), "it needs the attribute ", quote(key));
  return std::move(*value);
}

std::vector<int64_t> take_list(Call& call, const char* key) {
  return required(call.attributes.take_integers(key), key);
}

int64_t take_number(Call& call, const char* key) {
  return required(call.attributes.take_integer(key, INT32_MIN, INT32_MAX), key);
}

bool take_flag(Call& call, const char* key) {
  return call.attributes.take_flag(key).value_or(false);
}

// Rows and columns.
std::optional<Pair> take_pair(Call& call, const char* key) {
  const auto numbers = call.attributes.take_integers(key);
  if (!numbers) return std::nullopt;
  if (numbers->size() != 1 && numbers->size() != 2) {
    call.attributes.reject(key, "one number, or rows and columns", to_text(*numbers));
  }
  return Pair{numbers->front(), numbers->back()};
}

ir::Activation take_activation(Call& call) {
  const std::string name = call.attributes.take("activation").value_or("none");
  if (name == "relu") return ir::kRelu;
  if (name == "relu6") return ir::kRelu6;
  if (name != "none") call.attributes.reject("activation", "none, relu or relu6", name);
  return ir::kNoActivation;
}

ir::Window take_window(Call& call, Pair default_stride, bool dilates) {
  const Pair stride = take_pair(call, "stride").value_or(default_stride);
  const Pair dilation = (dilates ? take_pair(call, "dilation") : std::nullopt).value_or(Pair{1, 1});
  const std::string padding = call.attributes.take("padding").value_or("valid");
  const bool same = padding == "same";
  const auto amounts = parse_integers(same || padding == "valid" ? "0,0,0,0" : padding);
  if (!amounts || amounts->size() != 4) {
    call.attributes.reject("padding", "same, valid, or top, bottom, left and right", padding);
  }
  return {{stride[0], dilation[0], same, (*amounts)[0], (*amounts)[1]},
          {stride[1], dilation[1], same, (*amounts)[2], (*amounts)[3]}};
}

// Rounding follows what TFLite does for the same operator and types.
template <const ir::Op& kOp>
void lower_convolution(Call& call) {
  call.becomes(kOp,
               ir::Linear{.window = take_window(call, {1, 1}, &kOp != &ir::kTransposedConvolution),
                          .activation = take_activation(call),
                          .rounds_scale_product = call.input(0).type == Type::kU8,
                          .asymmetric_inputs = true});
}

void lower_fully_connected(Call& call) {
  call.becomes(ir::kFullyConnected,
               ir::Linear{.activation = take_activation(call),
                          .rounds_scale_product = !call.input(1).quantization.is_per_axis(),
                          .asymmetric_inputs = true,
                          .keep_dimensions = true});
}

void lower_matmul(Call& call) {
  call.becomes(ir::kMatMul,
               ir::MatMul{take_flag(call, "transpose_a"), take_flag(call, "transpose_b"), true});
}

template <ir::Binary::Function kFunction>
void lower_binary(Call& call) {
  call.becomes(ir::kBinary, ir::Binary{kFunction, take_activation(call)});
}

template <ir::Unary::Function kFunction, const ir::Activation& kBounds = ir::kNoActivation>
void lower_unary(Call& call) {
  call.becomes(ir::kUnary, ir::Unary{kFunction, kBounds});
}

template <ir::PoolFunction kFunction>
void lower_pool(Call& call) {
  const Pair size = required(take_pair(call, "window"), "window");
  const ir::Window window = take_window(call, size, false);
  call.becomes(ir::kPool, ir::Pool{kFunction,
                                   {{window.rows, size[0]}, {window.columns, size[1]}},
                                   take_activation(call)});
}

void lower_mean(Call& call) {
  call.append_input(ir::make_integers(take_list(call, "axes")));
  call.becomes(ir::kReduce, ir::Reduce{ir::ReduceFunction::kMean, take_flag(call, "keep_dims")});
}

void lower_softmax(Call& call) {
  call.becomes(ir::kSoftmax,
               ir::Softmax{static_cast<float>(call.attributes.take_real("beta").value_or(1))});
}

template <const ir::Op& kOp>
void lower_plain(Call& call) {
  call.becomes(kOp);
}

void lower_reshape(Call& call) {
  call.append_input(ir::make_integers(take_list(call, "shape")));
  call.becomes(ir::kReshape);
}

void lower_transpose(Call& call) {
  call.append_input(ir::make_integers(take_list(call, "permutation")));
  call.becomes(ir::kTranspose);
}

void lower_concatenate(Call& call) {
  call.becomes(ir::kConcatenate, ir::Concatenate{take_number(call, "axis")});
}

void lower_pad(Call& call) {
  const std::vector<int64_t> before = take_list(call, "before");
  const std::vector<int64_t> after = take_list(call, "after");
  require(before.size() == after.size(), "\"before\" is ", to_text(before), " and \"after\" is ",
          to_text(after), "; each needs a count for every axis");
  std::vector<int64_t> amounts;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    amounts.insert(amounts.end(), {before[axis], after[axis]});
  }
  call.append_input(ir::make_constant(Type::kS64, {std::ssize(before), 2}, amounts.data()));
  call.becomes(ir::kPad, ir::Pad{});
}

void lower_slice(Call& call) {
  call.append_input(ir::make_integers(take_list(call, "begin")));
  call.append_input(ir::make_integers(take_list(call, "size")));
  call.becomes(ir::kSlice, ir::Slice{ir::Slice::Bounds::kSizes});
}

template <const ir::Op& kOp>
void lower_blocks(Call& call) {
  call.becomes(kOp, ir::Blocks{take_number(call, "block")});
}

template <ir::Filter kFilter>
void lower_resize(Call& call) {
  call.append_input(ir::make_integers(required(take_pair(call, "size"), "size")));
  call.becomes(ir::kResize,
               ir::Resize::like_tflite(kFilter, {take_flag(call, "align_corners"),
                                                 take_flag(call, "half_pixel_centers")}));
}

void lower_arg_max(Call& call) {
  call.append_input(ir::make_integers(std::array{take_number(call, "axis")}));
  call.becomes(ir::kArgReduce, ir::ArgReduce{});
}

using enum ir::BinaryFunction;
using enum ir::UnaryFunction;

constexpr Operator kOperators[] = {
    {"conv2d", 2, 3, lower_convolution<ir::kConvolution>},
    {"depthwise_conv2d", 2, 3, lower_convolution<ir::kDepthwiseConvolution>},
    {"transposed_conv2d", 2, 3, lower_convolution<ir::kTransposedConvolution>},
    {"fully_connected", 2, 3, lower_fully_connected},
    {"matmul", 2, 2, lower_matmul},
    {"add", 2, 2, lower_binary<kAdd>},
    {"sub", 2, 2, lower_binary<kSubtract>},
    {"mul", 2, 2, lower_binary<kMultiply>},
    {"average_pool2d", 1, 1, lower_pool<ir::PoolFunction::kAverage>},
    {"max_pool2d", 1, 1, lower_pool<ir::PoolFunction::kMax>},
    {"mean", 1, 1, lower_mean},
    {"softmax", 1, 1, lower_softmax},
    {"relu", 1, 1, lower_unary<kClamp, ir::kRelu>},
    {"relu6", 1, 1, lower_unary<kClamp, ir::kRelu6>},
    {"logistic", 1, 1, lower_unary<kLogistic>},
    {"tanh", 1, 1, lower_unary<kTanh>},
    {"hard_swish", 1, 1, lower_unary<kHardSwish>},
    {"quantize", 1, 1, lower_plain<ir::kQuantize>},
    {"dequantize", 1, 1, lower_plain<ir::kDequantize>},
    {"reshape", 1, 1, lower_reshape},
    {"transpose", 1, 1, lower_transpose},
    {"concatenate", 1, SIZE_MAX, lower_concatenate},
    {"pad", 1, 1, lower_pad},
    {"slice", 1, 1, lower_slice},
    {"space_to_depth", 1, 1, lower_blocks<ir::kSpaceToDepth>},
    {"depth_to_space", 1, 1, lower_blocks<ir::kDepthToSpace>},
    {"resize_bilinear", 1, 1, lower_resize<ir::Filter::kLinear>},
    {"resize_nearest", 1, 1, lower_resize<ir::Filter::kNearest>},
    {"arg_max", 1, 1, lower_arg_max},
};

}  // namespace

void Call::becomes(const ir::Op& op, std::any ir_attributes) {
  node_.op = &op;
  node_.attributes = std::move(ir_attributes);
}

void Call::append_input(ir::Value constant) {
  node_.inputs.push_back(editor_.add(std::move(constant)));
}

std::span<const Operator> operators() { return kOperators; }

}  // namespace npu::builder
