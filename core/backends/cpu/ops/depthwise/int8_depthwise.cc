#include <algorithm>

#include "backends/cpu/engine/row_step.h"
#include "backends/cpu/ops/conv/form.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// This bounds the results in one row of a band. Each block of channels is a pass over the band's
// input, which should stay in the first-level cache.
constexpr int64_t kMostBandBytes = 8 << 10;
constexpr int64_t kLeastBandPixels = 16;

// A band has two rows at stride 1 and one at stride 2, and its parts are stretches of pixels.
class Int8DepthwiseRows final : public RowStep {
 public:
  Int8DepthwiseRows(const Convolution& shape, const BandMicrokernel& kernel,
                    const DepthwiseBand& common)
      : RowStep(shape.dense_views(common.channels, common.channels), shape.rows),
        shape_(shape),
        kernel_(kernel),
        common_(common) {
    const int64_t columns = std::max<int64_t>(shape.columns.output, 1);
    const int64_t most = std::max(kMostBandBytes / common.channels, kLeastBandPixels);
    pixels_ = ceil_div(columns, ceil_div(columns, most));
    grid_ = {.images = shape.batch,
             .rows = shape.rows.output,
             .band = common.stride == 1 ? 2 : 1,
             .parts = ceil_div(columns, pixels_),
             .cycles = static_cast<double>(ceil_div(common.channels, kernel.columns) *
                                           (30 + 8 * kernel.taps * pixels_))};
  }

 private:
  bool adapt(const Views& layout) override {
    return layout.in[0].pixel_stride == common_.channels &&
           layout.out.pixel_stride == common_.channels;
  }

  void compute(const Views& views, const Band& rows, std::byte* /*scratch*/) const override {
    DepthwiseBand band = common_;
    band.input_columns = shape_.columns.input;
    for (int64_t tap = 0; tap < rows.count + kernel_.taps - 1; ++tap) {
      const int64_t source = shape_.rows.source(rows.first, tap);
      if (shape_.rows.is_inside(source)) band.input[tap] = views.in[0].at(rows.image, source);
    }
    for (int64_t part = rows.first_part; part < rows.end_part; ++part) {
      const int64_t column = part * pixels_;
      band.first_column = shape_.columns.source(column, 0);
      band.pixels = std::min(pixels_, shape_.columns.output - column);
      band.output[0] = views.out.at(rows.image, rows.first, column);
      band.output[1] = views.out.at(rows.image, rows.first + rows.count - 1, column);
      kernel_.run(band);
    }
  }

  const Convolution shape_;
  const BandMicrokernel& kernel_;
  const DepthwiseBand common_;
  int64_t pixels_;
};

class Int8Depthwise final : public Kernel {
 public:
  Int8Depthwise(const ir::Operands& operands, const Microkernels& fast,
                const BandMicrokernel& kernel, const Arithmetic& arithmetic)
      : fast_(fast),
        kernel_(kernel),
        common_{.channels = operands.in[1].shape[3],
                .stride = linear_attributes(operands).window.columns.stride,
                .element = to_element(arithmetic.input_type),
                .zero_point = arithmetic.input_zero_point,
                .weight_zero_point = signed_weight_zero_point(operands),
                .epilogue = make_epilogue(arithmetic)},
        blocks_(ceil_div(common_.channels, kernel_.columns) * kernel_.block_bytes) {
    const bool has_bias = arithmetic.bias_type != ir::Type::kNone;
    std::byte* block = blocks_.data();
    common_.blocks = block;
    for (int64_t first = 0; first < common_.channels; first += kernel_.columns) {
      const int64_t count = std::min<int64_t>(kernel_.columns, common_.channels - first);
      ChannelConstants channels[kMostColumns];
      describe_channels(arithmetic, has_bias ? operands.in[2].data->data() : nullptr, first, count,
                        channels);
      kernel_.pack({operands.in[1].data->data() + first, to_element(arithmetic.weight_type),
                    weight_zero_point(operands), count, 1, int64_t{kernel.taps} * kernel.taps,
                    common_.channels},
                   common_.element, common_.zero_point, channels, common_.epilogue.kind, block);
      block += kernel_.block_bytes;
    }
  }

  bool has_packed(size_t input) const override { return input == 1 || input == 2; }
  int64_t packed_bytes() const override { return blocks_.size(); }

  Step plan(const ir::Operands& operands) const override {
    const Convolution shape(operands);
    return whole_step(std::make_shared<Int8DepthwiseRows>(shape, kernel_, common_),
                      cat("depthwise_int8_", kernel_.taps, "x", kernel_.taps, "_", fast_.isa),
                      shape.macs());
  }

 private:
  const Microkernels& fast_;
  const BandMicrokernel& kernel_;
  DepthwiseBand common_;
  Buffer blocks_;
};

bool has_band_window(const ir::Operands& operands, int64_t taps) {
  const ir::Shape& input = operands.in[0].shape;
  const ir::Shape& weights = operands.in[1].shape;
  const auto [rows, columns] = linear_attributes(operands).window;
  return input.rank() == 4 && weights == ir::Shape{1, taps, taps, input[3]} && rows.dilation == 1 &&
         columns.dilation == 1 && rows.stride == columns.stride && rows.stride <= 2;
}

}  // namespace

std::unique_ptr<Kernel> make_int8_depthwise(const ir::Operands& operands, const Target& target) {
  if (!is_op(operands, ir::kDepthwiseConvolution)) return nullptr;
  const auto& kernels = target.fast->int8_linear.depthwise;
  const auto* kernel = std::ranges::find_if(kernels, [&](const BandMicrokernel* candidate) {
    return candidate != nullptr && has_band_window(operands, candidate->taps);
  });
  if (kernel == std::end(kernels)) return nullptr;
  const Arithmetic arithmetic(operands);
  const bool is_int8 = ir::is_8_bit_integer(arithmetic.input_type) &&
                       ir::is_8_bit_integer(arithmetic.weight_type) &&
                       gives_int8(make_epilogue(arithmetic).kind);
  if (!is_int8 || signed_weight_zero_point(operands) == INT8_MIN ||
      !choose_form(operands, arithmetic, *target.fast, Packing::kAtLoad))
    return nullptr;
  return std::make_unique<Int8Depthwise>(operands, *target.fast, **kernel, arithmetic);
}

}  // namespace npu::cpu
