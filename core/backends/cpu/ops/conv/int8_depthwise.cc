#include <algorithm>

#include "backends/cpu/ops/conv/form.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// The results in one row of a band. Each block of channels is a pass over the band's input, which
// should stay in the first-level cache.
constexpr int64_t kMostBandBytes = 8 << 10;
constexpr int64_t kLeastBandPixels = 16;

class Int8Depthwise final : public Kernel {
 public:
  Int8Depthwise(const ir::Operands& operands, const Microkernels& fast,
                const Arithmetic& arithmetic)
      : fast_(fast),
        common_{.channels = operands.in[1].shape[3],
                .stride = linear_attributes(operands).window.columns.stride,
                .element = to_element(arithmetic.input_type),
                .zero_point = arithmetic.input_zero_point,
                .epilogue = make_epilogue(arithmetic)},
        blocks_(ceil_div(common_.channels, kernel().columns) * kernel().block_bytes) {
    const bool has_bias = arithmetic.bias_type != ir::Type::kNone;
    std::byte* block = blocks_.data();
    for (int64_t first = 0; first < common_.channels; first += kernel().columns) {
      const int64_t count = std::min<int64_t>(kernel().columns, common_.channels - first);
      ChannelConstants channels[kMostColumns];
      describe_channels(arithmetic, has_bias ? operands.in[2].data->data() : nullptr, first, count,
                        channels);
      kernel().pack({operands.in[1].data->data() + first, to_element(arithmetic.weight_type),
                     weight_zero_point(operands), count, 1, 9, common_.channels},
                    common_.element, common_.zero_point, channels, common_.epilogue.kind, block);
      block += kernel().block_bytes;
    }
  }

  bool has_packed(size_t input) const override { return input == 1 || input == 2; }
  int64_t packed_bytes() const override { return blocks_.size(); }

  Step plan(const ir::Operands& operands) const override {
    const Convolution shape(operands);
    const int64_t columns = std::max<int64_t>(shape.columns.output, 1);
    const int64_t across =
        ceil_div(columns, std::max(kMostBandBytes / common_.channels, kLeastBandPixels));
    const int64_t pixels = ceil_div(columns, across);
    return {.kernel = cat("depthwise_bytes_3x3_", fast_.isa),
            .macs = shape.macs(),
            .run = [this, shape, pixels](StepContext& context) { run(context, shape, pixels); }};
  }

 private:
  const BandMicrokernel& kernel() const { return *fast_.int8_linear.depthwise; }
  int64_t band_rows() const { return common_.stride == 1 ? 2 : 1; }

  void run(const StepContext& context, const Convolution& shape, int64_t pixels) const {
    const int64_t down = ceil_div(shape.rows.output, band_rows());
    const int64_t across = ceil_div(shape.columns.output, pixels);
    const auto cycles =
        static_cast<double>(ceil_div(common_.channels, kernel().columns) * (30 + 24 * pixels));
    context.parallel(shape.batch * down * across, cycles, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin / across; line * across < end; ++line) {
        const int64_t last = std::min(end - line * across, across);
        for (int64_t at = std::max<int64_t>(begin - line * across, 0); at < last; ++at) {
          run_band(context, shape, line / down, line % down * band_rows(), at * pixels, pixels);
        }
      }
    });
  }

  void run_band(const StepContext& context, const Convolution& shape, int64_t image, int64_t row,
                int64_t column, int64_t most_pixels) const {
    DepthwiseBand band = common_;
    band.blocks = blocks_.data();
    band.input_columns = shape.columns.input;
    band.first_column = shape.columns.source(column, 0);
    band.pixels = std::min(most_pixels, shape.columns.output - column);
    for (int64_t tap = 0; tap < band_rows() + 2; ++tap) {
      const int64_t source = shape.rows.source(row, tap);
      if (!shape.rows.is_inside(source)) continue;
      band.input[tap] =
          context.in(0) + (image * shape.rows.input + source) * shape.columns.input * band.channels;
    }
    for (int64_t at = 0; at < band_rows(); ++at) {
      const int64_t line = image * shape.rows.output + std::min(row + at, shape.rows.output - 1);
      band.output[at] = context.out() + (line * shape.columns.output + column) * band.channels;
    }
    kernel().run(band);
  }

  const Microkernels& fast_;
  const DepthwiseBand common_;
  Buffer blocks_;
};

bool has_band_window(const ir::Operands& operands) {
  const ir::Shape& input = operands.in[0].shape;
  const ir::Shape& weights = operands.in[1].shape;
  const auto [rows, columns] = linear_attributes(operands).window;
  return input.rank() == 4 && weights == ir::Shape{1, 3, 3, input[3]} && rows.dilation == 1 &&
         columns.dilation == 1 && rows.stride == columns.stride && rows.stride <= 2;
}

}  // namespace

std::unique_ptr<Kernel> make_int8_depthwise(const ir::Operands& operands, const Target& target) {
  if (target.fast->int8_linear.depthwise == nullptr ||
      !is_op(operands, ir::kDepthwiseConvolution) || !has_band_window(operands))
    return nullptr;
  const Arithmetic arithmetic(operands);
  const bool is_bytes = ir::is_8_bit_integer(arithmetic.input_type) &&
                        ir::is_8_bit_integer(arithmetic.weight_type) &&
                        gives_int8(make_epilogue(arithmetic).kind);
  if (!is_bytes || signed_weight_zero_point(operands) != 0 ||
      !choose_form(operands, arithmetic, *target.fast))
    return nullptr;
  return std::make_unique<Int8Depthwise>(operands, *target.fast, arithmetic);
}

}  // namespace npu::cpu
