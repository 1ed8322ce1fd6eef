#include "backends/cpu/ops/conv/dynamic_input.h"

#include <algorithm>

#include "backends/cpu/ops/conv/packing.h"
#include "backends/cpu/ops/elementwise/choose_scale.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

constexpr double kQuantizeCycles = 0.5;

int64_t sample_size(const Convolution& shape) {
  return shape.input_pixels() * shape.input_channels;
}

int64_t data_bytes(const Convolution& shape, ir::Type type) {
  return round_up(shape.batch * sample_size(shape) * ir::byte_width(type), 4);
}

}  // namespace

int64_t DynamicInput::scratch_bytes(const Convolution& shape, ir::Type type) {
  return data_bytes(shape, type) + 8 * shape.batch * shape.output_pixels();
}

DynamicInput::DynamicInput(const StepContext& context, const Convolution& shape,
                           const Arithmetic& arithmetic, ir::Type type, const Microkernels& fast)
    : data(context.scratch()),
      scales(reinterpret_cast<float*>(data + data_bytes(shape, type))),
      zero_points(reinterpret_cast<int32_t*>(scales + shape.batch * shape.output_pixels())) {
  const float* reals = context.in<float>(0);
  const int64_t size = sample_size(shape);
  const int64_t pixels = shape.output_pixels();
  if (arithmetic.quantizes_whole_input) {
    const ir::Scaling how = choose_scale(context, shape.batch * size, &fast);
    std::fill_n(scales, shape.batch * pixels, how.scale);
    std::fill_n(zero_points, shape.batch * pixels, how.zero_point);
    const auto zero_point = static_cast<uint8_t>(how.zero_point);
    context.parallel(shape.batch * size, 0.8, [&](int64_t begin, int64_t end, int) {
      const Strip strip{end - begin, {reals + begin, &how.scale, &zero_point}, {1}, data + begin};
      fast.rounded.quantize(ir::Type::kU8)(strip, 0, UINT8_MAX);
    });
    return;
  }

  const auto choose = [&](int64_t sample, RealRange range) {
    const SampleQuantization how(range.least, range.greatest, arithmetic.asymmetric_inputs);
    const int32_t stored_zero =
        type == ir::Type::kS16 ? 0 : how.zero_point + (type == ir::Type::kU8 ? 128 : 0);
    std::fill_n(scales + sample * pixels, pixels, how.scale);
    std::fill_n(zero_points + sample * pixels, pixels, stored_zero);
    return how;
  };
  const auto quantize = [&](const SampleQuantization& how, int64_t first, int64_t count) {
    fast.dynamic.quantize(reals + first, count, how.inverse_scale, how.zero_point, to_element(type),
                          data + first * ir::byte_width(type));
  };
  // Threads share the elements of an image, and the rows of a matrix.
  if (pixels > 1) {
    for (int64_t sample = 0; sample < shape.batch; ++sample) {
      const SampleQuantization how =
          choose(sample, find_range(context, reals + sample * size, size, &fast));
      context.parallel(size, kQuantizeCycles, [&](int64_t begin, int64_t end, int) {
        quantize(how, sample * size + begin, end - begin);
      });
      context.check_stop();
    }
    return;
  }
  context.parallel(shape.batch, static_cast<double>(size), [&](int64_t begin, int64_t end, int) {
    for (int64_t sample = begin; sample < end; ++sample) {
      RealRange range;
      fast.dynamic.find_range(reals + sample * size, size, &range.least, &range.greatest);
      quantize(choose(sample, range), sample * size, size);
    }
  });
}

}  // namespace npu::cpu
