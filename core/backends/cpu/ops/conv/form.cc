#include "backends/cpu/ops/conv/form.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/ops/winograd/winograd_choice.h"
#include "base/arithmetic.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using Kind = Arithmetic::Kind;

// Past this, the cells that a dilation steps over cost more to stage than a copy for each tap does.
constexpr double kMostSpannedElements = 1 << 15;
// Past this, the cells that a stride steps over are too many to stage.
constexpr double kMostWindowElements = 1 << 22;
constexpr int64_t kMostPhases = 1024;
// Summing a row of the input, for the weights' zero point, is taken to cost so many steps of depth.
constexpr double kRowTermDepth = 8;
// With no more pixels than this, a layer waits for its weights rather than for its arithmetic.
constexpr int64_t kFewPixels = 64;
// Fewer weights than this stay in cache even as int16, so widening them in the loop gains nothing.
constexpr int64_t kManyWeights = 128 << 10;

// Whether s16 inputs can be summed in 32 bits, and rescaled by the microkernels' wide form.
bool fits_wide_requantize(const ir::Operands& operands, const Arithmetic& arithmetic) {
  const WeightLayout layout(operands);
  const ir::Value& weights = operands.in[1];
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    int64_t magnitude = 0;
    for (int64_t tap = 0; tap < layout.rows * layout.columns; ++tap) {
      for (int64_t k = 0; k < layout.depth; ++k) {
        const int64_t index =
            channel * layout.channel_stride + tap * layout.tap_stride + k * layout.depth_stride;
        magnitude += std::abs(ir::integer_at(weights.type, weights.data->data(), index) -
                              weights.zero_point());
      }
    }
    const int64_t bias =
        arithmetic.bias_type == ir::Type::kNone ? 0 : operands.in[2].data->data<int64_t>()[channel];
    if (magnitude > UINT16_MAX || bias != saturate<46>(bias) ||
        arithmetic.multiplier(channel).exponent > 14) {
      return false;
    }
  }
  return true;
}

// What staging takes for one window: all that it spans, or just the cells around each tap.
double window_elements(const ir::Window& window, const WeightLayout& layout, int64_t channels,
                       bool taps_apart) {
  const auto reach = [&](const ir::Slide& slide, int64_t kernel) {
    return static_cast<double>(taps_apart ? kernel * slide.stride
                                          : (kernel - 1) * slide.dilation + slide.stride);
  };
  return reach(window.rows, layout.rows) * reach(window.columns, layout.columns) *
         static_cast<double>(channels);
}

bool can_stage(const ir::Operands& operands, int64_t channels, bool taps_apart) {
  const WeightLayout layout(operands);
  const ir::Window window = linear_attributes(operands).window;
  if (is_op(operands, ir::kTransposedConvolution)) {
    return window.rows.stride * window.columns.stride <= kMostPhases && window.rows.dilation == 1 &&
           window.columns.dilation == 1;
  }
  return window_elements(window, layout, channels, taps_apart) <= kMostWindowElements;
}

// A dynamic batch is usually 1, and a dynamic size of an image or a sequence is not small.
int64_t usual_pixels(const ir::Operands& operands) {
  const ir::Shape& output = operands.out[0].shape;
  if (!output.has_rank()) return INT64_MAX;
  int64_t pixels = 1;
  for (int axis = 0; axis + 1 < output.rank(); ++axis) {
    if (output[axis] == ir::kDynamic && axis > 0) return INT64_MAX;
    pixels *= std::max<int64_t>(output[axis], 1);
  }
  return pixels;
}

bool has_int8_operands(const ir::Operands& operands, const Arithmetic& arithmetic) {
  if (!ir::is_8_bit_integer(arithmetic.weight_type)) return false;
  if (ir::is_8_bit_integer(arithmetic.input_type) || arithmetic.quantizes_whole_input) return true;
  // Row terms need one zero point for a tile, and TFLite's dynamic range gives each sample its own.
  return arithmetic.kind == Kind::kDynamic && signed_weight_zero_point(operands) == 0;
}

// Returns null if no int8 kernel would beat the int16 one.
const TileMicrokernel* choose_int8_kernel(const ir::Operands& operands,
                                          const Int8LinearMicrokernels& int8,
                                          const TileMicrokernel& int16, int64_t columns,
                                          int64_t run_length, Packing packing) {
  const WeightLayout layout(operands);
  const TileMicrokernel* best =
      quickest_int8_kernel(int8, columns, layout.rows * layout.columns * layout.depth / run_length,
                           run_length, usual_pixels(operands) == 1);
  if (!int8.saturates) return best;
  // How much room the spills take depends on the weights' values.
  if (packing == Packing::kEachRun) return nullptr;
  double time = relative_time(*best, columns, run_length) * (1 + spilled_share(operands, *best));
  if (signed_weight_zero_point(operands) != 0)
    time *= 1 + kRowTermDepth / static_cast<double>(run_length);
  return time < relative_time(int16, columns, run_length) ? best : nullptr;
}

}  // namespace

std::optional<Filter::Form> choose_form(const ir::Operands& operands, const Arithmetic& arithmetic,
                                        const Microkernels& fast, Packing packing) {
  const ir::Value& weights = operands.in[1];
  const bool has_fed_bias = arithmetic.bias_type != ir::Type::kNone && !operands.in[2].data;
  const bool is_at_load = packing == Packing::kAtLoad;
  const bool can_pack =
      is_at_load ? weights.data && !has_fed_bias
                 : arithmetic.kind != Kind::kDynamic && arithmetic.kind != Kind::kRescaledWide;
  if (!can_pack || weights.elements() == 0 || needs_wide_weights(operands)) return std::nullopt;

  // Without the input's rank, no rule has yet compared the weights with anything.
  const bool is_product = is_op(operands, ir::kMatMul) || is_op(operands, ir::kFullyConnected);
  const int rank = weights.shape.rank();
  if (is_op(operands, ir::kMatMul)) {
    if (rank < 2 || weights.shape.elements(0, rank - 2) != 1 ||
        operands.attributes<ir::MatMul>().transpose_a)
      return std::nullopt;
  } else if (rank != (is_product ? 2 : 4)) {
    return std::nullopt;
  }
  const WeightLayout layout(operands);
  if (arithmetic.bias_type != ir::Type::kNone && operands.in[2].elements() != layout.channels)
    return std::nullopt;

  const ir::Shape& input = operands.in[0].shape;
  const int64_t input_channels = input.rank() == 4 && !is_product ? input[3] : ir::kDynamic;
  // A depthwise convolution of one channel is an ordinary one.
  const bool is_depthwise = is_op(operands, ir::kDepthwiseConvolution) && input_channels != 1;
  const ir::Linear linear = linear_attributes(operands);
  const bool knows_groups = is_op(operands, ir::kConvolution) && input_channels != ir::kDynamic;
  const int64_t groups = knows_groups ? input_channels / layout.depth : linear.expected_groups;
  if (layout.channels % groups != 0 || (is_depthwise && arithmetic.kind == Kind::kFloat))
    return std::nullopt;
  const int64_t channels = is_depthwise ? layout.channels : layout.depth * groups;
  const bool stages_taps_apart =
      !is_op(operands, ir::kTransposedConvolution) &&
      window_elements(linear.window, layout, channels, false) >
          std::max(kMostSpannedElements,
                   4 * window_elements(linear.window, layout, channels, true));
  if (!can_stage(operands, channels, stages_taps_apart)) return std::nullopt;
  if (arithmetic.kind == Kind::kRescaledWide && !fits_wide_requantize(operands, arithmetic))
    return std::nullopt;

  // Where products of bytes do not saturate, they are too quick for Winograd's method to gain.
  const bool has_slow_bytes =
      fast.int8_linear.saturates || fast.int8_linear.gemm.begin == fast.int8_linear.gemm.end;
  if (is_at_load && has_slow_bytes && has_int8_operands(operands, arithmetic)) {
    if (const auto* winograd = choose_exact_winograd(operands, fast.int16_linear))
      return Filter::Form{.kernel = winograd->gemm, .groups = 1, .winograd = winograd};
  }

  const bool weights_fit_s8 =
      weights.type != ir::Type::kS16 && signed_weight_zero_point(operands) == 0;
  const TileMicrokernel& kernel = choose_microkernel(
      fast, arithmetic,
      {is_depthwise, layout.channels / groups,
       weights_fit_s8 && weights.elements() >= kManyWeights && usual_pixels(operands) <= kFewPixels,
       usual_pixels(operands) == 1});
  const bool joins_columns = layout.columns > 1 && groups == 1 &&
                             is_op(operands, ir::kConvolution) &&
                             linear.window.columns.dilation == 1 && !stages_taps_apart;
  const int64_t run_length = layout.depth * (joins_columns ? layout.columns : 1);
  const TileMicrokernel* int8_kernel =
      is_depthwise || !has_int8_operands(operands, arithmetic)
          ? nullptr
          : choose_int8_kernel(operands, fast.int8_linear, kernel, layout.channels / groups,
                               run_length, packing);
  return Filter::Form{.kernel = int8_kernel != nullptr ? int8_kernel : &kernel,
                      .is_depthwise = is_depthwise,
                      .groups = groups,
                      .joins_columns = joins_columns,
                      .stages_taps_apart = stages_taps_apart,
                      .spills_weights = int8_kernel != nullptr && fast.int8_linear.saturates};
}

}  // namespace npu::cpu
