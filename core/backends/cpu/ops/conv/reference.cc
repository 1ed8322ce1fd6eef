#include <algorithm>
#include <cmath>

#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"
#include "backends/cpu/ops/elementwise/choose_scale.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Type;
using Kind = Arithmetic::Kind;

// Evenly spaced elements of a tensor.
struct Strand {
  const void* data;
  int64_t first;
  int64_t stride;
};

// One of the two is used, by the kind of arithmetic.
struct Sum {
  double real = 0;
  int64_t integer = 0;
};

template <class X, class W>
void accumulate(Sum& sum, Strand x, Strand w, int64_t count, const Arithmetic& arithmetic) {
  const X* inputs = static_cast<const X*>(x.data) + x.first;
  const W* weights = static_cast<const W*>(w.data) + w.first;
  const int32_t input_zero = arithmetic.input_zero_point;
  const int32_t weight_zero = arithmetic.weights.zero_point();
  Sum total = sum;
  for (int64_t k = 0; k < count; ++k) {
    if constexpr (std::is_floating_point_v<X>) {
      total.real += double{inputs[k * x.stride]} * weights[k * w.stride];
    } else {
      total.integer +=
          int64_t{inputs[k * x.stride] - input_zero} * (weights[k * w.stride] - weight_zero);
    }
  }
  sum = total;
}

using Accumulate = decltype(&accumulate<float, float>);

Accumulate choose_accumulate(const Arithmetic& arithmetic) {
  if (arithmetic.kind == Kind::kFloat) return accumulate<float, float>;
  const Type input = arithmetic.kind == Kind::kDynamic ? Type::kS16 : arithmetic.input_type;
  return ir::dispatch<uint8_t, int8_t, int16_t>(input, [&]<class X>() {
    return ir::dispatch<uint8_t, int8_t, int16_t>(
        arithmetic.weight_type, []<class W>() -> Accumulate { return accumulate<X, W>; });
  });
}

// Writes result `index`, which is in `channel` of a sample that has `sample_scale`.
void apply_epilogue(const Arithmetic& arithmetic, const StepContext& context, Sum sum,
                    int64_t channel, float sample_scale, int64_t index) {
  const int64_t bias = ir::is_integer(arithmetic.bias_type)
                           ? ir::integer_at(arithmetic.bias_type, context.in(2), channel)
                           : 0;
  const int64_t total = sum.integer + saturate<62>(bias);
  const auto wrapped = static_cast<int32_t>(total);
  if (arithmetic.output_type == Type::kF32) {
    const float product =
        arithmetic.kind == Kind::kFloat
            ? static_cast<float>(sum.real)
            : static_cast<float>(wrapped) * (arithmetic.weights.scale(channel) * sample_scale);
    float result =
        product + (arithmetic.bias_type == Type::kF32 ? context.in<float>(2)[channel] : 0);
    if (arithmetic.has_addend) result += context.in<float>(3)[index];
    context.out<float>()[index] = arithmetic.activation.apply(result);
    return;
  }
  if (arithmetic.output_type == Type::kS32) {
    context.out<int32_t>()[index] = wrapped;
    return;
  }
  if (arithmetic.kind == Kind::kScaled) {
    context.out<uint8_t>()[index] = static_cast<uint8_t>(
        ir::round_to_even(static_cast<float>(wrapped) * arithmetic.weights.scale(channel),
                          arithmetic.output_zero_point, arithmetic.output_range));
    return;
  }
  const Multiplier multiplier = arithmetic.multiplier(channel);
  const int64_t scaled = arithmetic.kind == Kind::kRescaledWide ? multiplier.rescale_wide(total)
                                                                : multiplier.rescale(wrapped);
  const int64_t result = std::clamp(scaled + arithmetic.output_zero_point,
                                    arithmetic.output_range.min, arithmetic.output_range.max);
  if (arithmetic.output_type == Type::kS16) {
    context.out<int16_t>()[index] = static_cast<int16_t>(result);
  } else {
    context.out<uint8_t>()[index] = static_cast<uint8_t>(result);
  }
}

// The input as the sums read it. For dynamic arithmetic that is a quantized copy, in scratch memory
// after the samples' scales.
struct Samples {
  bool are_quantized;
  int64_t count;
  int64_t size;

  int64_t scratch_bytes() const { return are_quantized ? count * (4 + 2 * size) : 0; }
  int16_t* quantized(const StepContext& context) const {
    return context.scratch<int16_t>() + 2 * count;
  }
  const void* data(const StepContext& context) const {
    return are_quantized ? static_cast<const void*>(quantized(context)) : context.in(0);
  }
  float scale(const StepContext& context, int64_t sample) const {
    return are_quantized ? context.scratch<float>()[sample] : 1;
  }

  void quantize_as_one(const StepContext& context) const {
    const ir::Scaling how = choose_scale(context, count * size, nullptr);
    std::fill_n(context.scratch<float>(), count, how.scale);
    context.parallel(count * size, 20, [&](int64_t begin, int64_t end, int) {
      for (int64_t at = begin; at < end; ++at) {
        const float steps = context.in<float>(0)[at] / how.scale;
        quantized(context)[at] = static_cast<int16_t>(
            ir::round_to_even(steps, how.zero_point, {0, UINT8_MAX}) - how.zero_point);
      }
    });
  }

  // `locate` gives a sample's elements.
  template <class Locate>
  void quantize(const StepContext& context, const Arithmetic& arithmetic,
                const Locate& locate) const {
    if (!are_quantized) return;
    if (arithmetic.quantizes_whole_input) return quantize_as_one(context);
    context.parallel(count, 10.0 * static_cast<double>(size), [&](int64_t begin, int64_t end, int) {
      for (int64_t sample = begin; sample < end; ++sample) {
        const Strand strand = locate(sample);
        const float* real = context.in<float>(0) + strand.first;
        float least = 0;
        float greatest = 0;
        for (int64_t k = 0; k < size; ++k) {
          const float value = real[k * strand.stride];
          least = std::min(least, value);
          greatest = std::max(greatest, std::isnan(value) ? INFINITY : value);
        }
        const SampleQuantization how(least, greatest, arithmetic.asymmetric_inputs);
        context.scratch<float>()[sample] = how.scale;
        for (int64_t k = 0; k < size; ++k) {
          const float steps =
              real[k * strand.stride] * how.inverse_scale + static_cast<float>(how.zero_point);
          quantized(context)[strand.first + k * strand.stride] =
              static_cast<int16_t>(ir::quantize_one(steps, 1, 0, {-128, 127}) - how.zero_point);
        }
      }
    });
  }
};

// The input cell that `tap` joins to output cell `position`, or -1 if there is none.
int64_t input_cell(const ir::Sweep& sweep, bool is_transposed, int64_t position, int64_t tap) {
  int64_t cell = sweep.source(position, tap);
  if (is_transposed) {
    const int64_t reach = position + sweep.pad_before - tap * sweep.dilation;
    cell = reach % sweep.stride == 0 ? reach / sweep.stride : -1;
  }
  return sweep.is_inside(cell) ? cell : -1;
}

Step plan_convolution(const ir::Operands& operands) {
  const Arithmetic arithmetic(operands);
  const Convolution shape(operands);
  const WeightLayout layout(operands);
  const Accumulate add_products = choose_accumulate(arithmetic);
  const Samples samples{arithmetic.kind == Kind::kDynamic, shape.batch,
                        shape.input_pixels() * shape.input_channels};

  const auto compute = [=](const StepContext& context, int64_t index) {
    const int64_t channel = index % shape.output_channels;
    const int64_t pixel = index / shape.output_channels % shape.output_pixels();
    const int64_t image = index / shape.output_channels / shape.output_pixels();
    const int64_t groups = shape.depth == 0 ? 1 : shape.input_channels / shape.depth;
    const int64_t first_channel = channel / (shape.output_channels / groups) * shape.depth;
    const int64_t output_row = pixel / shape.columns.output;
    const int64_t output_column = pixel % shape.columns.output;
    Sum sum;
    for (int64_t tap_row = 0; tap_row < layout.rows; ++tap_row) {
      const int64_t row = input_cell(shape.rows, shape.is_transposed, output_row, tap_row);
      for (int64_t tap_column = 0; tap_column < layout.columns && row >= 0; ++tap_column) {
        const int64_t column =
            input_cell(shape.columns, shape.is_transposed, output_column, tap_column);
        if (column < 0) continue;
        const int64_t cell = (image * shape.rows.input + row) * shape.columns.input + column;
        const int64_t tap = tap_row * layout.columns + tap_column;
        add_products(sum, {samples.data(context), cell * shape.input_channels + first_channel, 1},
                     {context.in(1), channel * layout.channel_stride + tap * layout.tap_stride,
                      layout.depth_stride},
                     shape.depth, arithmetic);
      }
    }
    apply_epilogue(arithmetic, context, sum, channel, samples.scale(context, image), index);
  };
  const int64_t results = operands.out[0].elements();
  const double cycles =
      100 + static_cast<double>(layout.rows * layout.columns) * (20 + 3.0 * shape.depth);
  return {.kernel = cat(operands.node->op->name, "_reference"),
          .macs = shape.macs(),
          .scratch_bytes = samples.scratch_bytes(),
          .run = [=](StepContext& context) {
            samples.quantize(context, arithmetic, [&](int64_t image) {
              return Strand{nullptr, image * samples.size, 1};
            });
            context.parallel(results, cycles, [&](int64_t begin, int64_t end, int) {
              for (int64_t index = begin; index < end; ++index) compute(context, index);
            });
          }};
}

Step plan_matrices(const ir::Operands& operands) {
  const Arithmetic arithmetic(operands);
  const Products shape(operands);
  const Accumulate add_products = choose_accumulate(arithmetic);
  const Samples samples{arithmetic.kind == Kind::kDynamic, shape.a_batch.elements() * shape.rows,
                        shape.depth};
  // Each row of `a` is a sample.
  const auto locate = [=](int64_t sample) {
    return Strand{
        nullptr,
        sample / shape.rows * shape.rows * shape.depth + sample % shape.rows * shape.a_row_stride,
        shape.a_depth_stride};
  };
  const auto compute = [=](const StepContext& context, int64_t index) {
    const int64_t column = index % shape.columns;
    const int64_t row = index / shape.columns % shape.rows;
    const int64_t member = index / shape.columns / shape.rows;
    const int64_t a_start = shape.a_start(member);
    Sum sum;
    add_products(sum,
                 {samples.data(context), a_start + row * shape.a_row_stride, shape.a_depth_stride},
                 {context.in(1), shape.b_start(member) + column * shape.b_column_stride,
                  shape.b_depth_stride},
                 shape.depth, arithmetic);
    const int64_t sample = a_start / std::max<int64_t>(shape.depth, 1) + row;
    apply_epilogue(arithmetic, context, sum, column, samples.scale(context, sample), index);
  };
  const int64_t results = operands.out[0].elements();
  return {.kernel = cat(operands.node->op->name, "_reference"),
          .macs = shape.macs(),
          .scratch_bytes = samples.scratch_bytes(),
          .run = [=](StepContext& context) {
            samples.quantize(context, arithmetic, locate);
            context.parallel(results, 100 + 4.0 * shape.depth,
                             [&](int64_t begin, int64_t end, int) {
                               for (int64_t index = begin; index < end; ++index)
                                 compute(context, index);
                             });
          }};
}

}  // namespace

Step plan_linear_reference(const ir::Operands& operands, const Target& /*target*/) {
  const ir::Op* op = operands.node->op;
  return op == &ir::kMatMul || op == &ir::kFullyConnected ? plan_matrices(operands)
                                                          : plan_convolution(operands);
}

}  // namespace npu::cpu
