#include "operators.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

namespace test_delegate {
namespace {

template <class T>
T* elements(Operand& operand) {
  return reinterpret_cast<T*>(operand.data.data());
}

// A 31-bit fraction and a shift, applied with two roundings.
class Multiplier {
 public:
  explicit Multiplier(double real) : fraction_(std::llround(std::frexp(real, &shift_) * 0x1p31)) {}

  int32_t operator()(int32_t number) const {
    const int64_t product = number * (int64_t{1} << std::max(shift_, 0)) * fraction_;
    const int64_t high = (product + (1 << 30)) >> 31;
    const int right = std::max(-shift_, 0);
    const int64_t size = (std::abs(high) + (int64_t{1} << right >> 1)) >> right;
    return static_cast<int32_t>(high < 0 ? -size : size);
  }

 private:
  int shift_ = 0;
  int64_t fraction_;
};

template <class T>
using Sum = std::conditional_t<std::is_integral_v<T>, int32_t, float>;

template <class T>
std::pair<Sum<T>, Sum<T>> clamp_for(Fused activation, const Operand& output) {
  const auto stored = [&](float real) {
    if (std::is_integral_v<T>) real = std::round(real / output.scales[0]) + output.zero_point;
    return static_cast<Sum<T>>(
        std::clamp<float>(real, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()));
  };
  const float far = std::numeric_limits<float>::infinity();
  if (activation == Fused::kReluMinus1To1) return {stored(-1), stored(1)};
  return {stored(activation == Fused::kNone ? -far : 0),
          stored(activation == Fused::kRelu6 ? 6 : far)};
}

template <class T>
std::vector<Multiplier> channel_multipliers(const Operand& in, const Operand& weights,
                                            const Operand& out) {
  std::vector<Multiplier> multipliers;
  for (int channel = 0; std::is_integral_v<T> && channel < out.dims[3]; ++channel) {
    const float scale = weights.scales[weights.scales.size() > 1 ? channel : 0];
    const double product = std::is_unsigned_v<T> ? static_cast<double>(in.scales[0] * scale)
                                                 : static_cast<double>(in.scales[0]) * scale;
    multipliers.emplace_back(product / out.scales[0]);
  }
  return multipliers;
}

template <class T>
void convolve(const Step& step, Operand& in, Operand& weights, Operand* bias, Operand& out) {
  const npu::tflite::view::Convolution& options = step.options;
  const bool is_depthwise = step.code == Code::kDepthwiseConvolution;
  const int rows = in.dims[1], columns = in.dims[2], depth = in.dims[3], channels = out.dims[3];
  const int taps_down = weights.dims[1], taps_across = weights.dims[2];
  const auto padding = [&](int axis, int stride, int dilation) {
    const int reach = (out.dims[axis] - 1) * stride + (weights.dims[axis] - 1) * dilation + 1;
    return options.padding == npu::tflite::view::Padding::kSame
               ? std::max(reach - in.dims[axis], 0) / 2
               : 0;
  };
  const int top = padding(1, options.row_stride, options.row_dilation);
  const int left = padding(2, options.column_stride, options.column_dilation);
  const std::vector<Multiplier> multipliers = channel_multipliers<T>(in, weights, out);
  const auto clamp = clamp_for<T>(options.activation, out);

  T* result = elements<T>(out);
  for (int pixel = 0; pixel < out.dims[0] * out.dims[1] * out.dims[2]; ++pixel) {
    const int image = pixel / out.dims[2] / out.dims[1];
    const int first_row = pixel / out.dims[2] % out.dims[1] * options.row_stride - top;
    const int first_column = pixel % out.dims[2] * options.column_stride - left;
    for (int channel = 0; channel < channels; ++channel) {
      Sum<T> sum = bias == nullptr ? 0 : elements<Sum<T>>(*bias)[channel];
      for (int tap = 0; tap < taps_down * taps_across; ++tap) {
        const int row = first_row + tap / taps_across * options.row_dilation;
        const int column = first_column + tap % taps_across * options.column_dilation;
        if (row < 0 || row >= rows || column < 0 || column >= columns) continue;
        const T* x = elements<T>(in) + ((image * rows + row) * columns + column) * depth +
                     (is_depthwise ? channel / (channels / depth) : 0);
        const T* w = elements<T>(weights) +
                     (is_depthwise ? tap * channels + channel
                                   : (channel * taps_down * taps_across + tap) * depth);
        for (int index = 0; index < (is_depthwise ? 1 : depth); ++index) {
          sum += (x[index] - in.zero_point) * (w[index] - weights.zero_point);
        }
      }
      if constexpr (std::is_integral_v<T>) sum = multipliers[channel](sum) + out.zero_point;
      *result++ = static_cast<T>(std::clamp(sum, clamp.first, clamp.second));
    }
  }
}

template <class T>
void add_quantized(const Step& step, Operand& a, Operand& b, Operand& out) {
  constexpr int kHeadroom = 1 << 20;
  const double common = 2 * std::max(a.scales[0], b.scales[0]);
  const Multiplier from_a(a.scales[0] / common), from_b(b.scales[0] / common);
  const Multiplier to_out(common / (kHeadroom * out.scales[0]));
  const auto clamp = clamp_for<T>(step.options.activation, out);
  for (size_t index = 0; index < out.data.size(); ++index) {
    const int32_t sum = from_a((elements<T>(a)[index % a.data.size()] - a.zero_point) * kHeadroom) +
                        from_b((elements<T>(b)[index % b.data.size()] - b.zero_point) * kHeadroom);
    elements<T>(out)[index] =
        static_cast<T>(std::clamp(to_out(sum) + out.zero_point, clamp.first, clamp.second));
  }
}

void combine_floats(const Step& step, Operand& a, Operand& b, Operand& out) {
  const auto clamp = clamp_for<float>(step.options.activation, out);
  for (size_t index = 0; index < out.data.size() / sizeof(float); ++index) {
    const float x = elements<float>(a)[index], y = elements<float>(b)[index];
    const float result = step.code == Code::kAdd ? x + y : step.code == Code::kSub ? x - y : x * y;
    elements<float>(out)[index] = std::clamp(result, clamp.first, clamp.second);
  }
}

}  // namespace

void compute(const Step& step, std::vector<Operand>& operands) {
  Operand& in = operands[step.inputs[0]];
  Operand& out = operands[step.output];
  if (step.code == Code::kReshape) {
    out.data = in.data;
  } else if (step.code == Code::kCustom) {
    for (size_t index = 0; index < out.data.size() / sizeof(float); ++index) {
      elements<float>(out)[index] = elements<float>(in)[index] * step.factor;
      if (step.state < 0) continue;
      float& sum = elements<float>(operands[step.state])[index];
      elements<float>(out)[index] = sum += elements<float>(out)[index];
    }
  } else if (step.code == Code::kConvolution || step.code == Code::kDepthwiseConvolution) {
    const bool has_bias = step.inputs.size() > 2 && step.inputs[2] >= 0;
    const auto run = in.type == kU8   ? convolve<uint8_t>
                     : in.type == kS8 ? convolve<int8_t>
                                      : convolve<float>;
    run(step, in, operands[step.inputs[1]], has_bias ? &operands[step.inputs[2]] : nullptr, out);
  } else {
    const auto run = in.type == kU8   ? add_quantized<uint8_t>
                     : in.type == kS8 ? add_quantized<int8_t>
                                      : combine_floats;
    run(step, in, operands[step.inputs[1]], out);
  }
}

}  // namespace test_delegate
