// An f32 convolution from one channel to one: a blur or an edge filter on a grey image, or an FIR
// filter on sound. A GEMM would fill one lane of its vectors, so here the lanes are pixels.

#include <algorithm>
#include <cstring>

#include "backends/cpu/engine/row_step.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// Bounds the time between two looks at a stop request.
constexpr int64_t kMostTaps = 1 << 10;

// A patch of the output, whose input is copied with its padding and stays in cache.
constexpr int64_t kPatchRows = 16;
constexpr int64_t kPatchColumns = 256;

class PlaneFilter final : public RowStep {
 public:
  PlaneFilter(const Convolution& shape, ir::Activation activation, const Microkernels& fast)
      : RowStep(shape.dense_views(sizeof(float), sizeof(float)), shape.rows),
        fast_(fast),
        shape_(shape),
        activation_(activation),
        taps_(shape.rows.kernel * shape.columns.kernel),
        patch_stride_(shape.columns.span(std::min(kPatchColumns, shape.columns.output))) {
    const int64_t band = std::min(kPatchRows, shape.rows.output);
    grid_ = {.images = shape.batch,
             .rows = shape.rows.output,
             .band = band,
             .parts = ceil_div(shape.columns.output, kPatchColumns),
             .cycles = static_cast<double>(band * patch_stride_ * (taps_ + 4)) / 8};
    scratch_bytes_ =
        taps_ * int64_t{sizeof(WeightedCell)} + shape.rows.span(band) * patch_stride_ * 4;
  }

 private:
  bool adapt(const Views& layout) override {
    return layout.in[0].pixel_stride == sizeof(float) && layout.out.pixel_stride == sizeof(float);
  }

  void compute(const Views& views, const Band& band, std::byte* scratch) const override {
    auto* terms = reinterpret_cast<WeightedCell*>(scratch);
    auto* patch = reinterpret_cast<float*>(terms + taps_);
    const auto* weights = reinterpret_cast<const float*>(views.in[1].data);
    for (int64_t row = 0, tap = 0; row < shape_.rows.kernel; ++row) {
      for (int64_t column = 0; column < shape_.columns.kernel; ++column, ++tap)
        terms[tap] = {static_cast<int32_t>(row * patch_stride_ + column), weights[tap]};
    }
    for (int64_t part = band.first_part; part < band.end_part; ++part) {
      const int64_t first = part * kPatchColumns;
      const int64_t count = std::min(kPatchColumns, shape_.columns.output - first);
      for (int64_t row = 0; row < shape_.rows.span(band.count); ++row) {
        copy_padded(views.in[0], band.image, shape_.rows.source(band.first, row),
                    shape_.columns.source(first, 0), patch + row * patch_stride_);
      }
      for (int64_t row = 0; row < band.count; ++row) {
        auto* to = views.out.at<float>(band.image, band.first + row, first);
        fast_.resize.sum_cells_f32({terms, taps_, 1, count, 1}, patch + row * patch_stride_, to);
        finish_sums(to, count, 1, reinterpret_cast<const float*>(views.in[2].data), activation_,
                    to);
      }
    }
  }

  // Fills a row of the patch. The place that it starts from may be in the padding.
  void copy_padded(const View& input, int64_t image, int64_t row, int64_t column, float* to) const {
    const int64_t first = std::clamp<int64_t>(-column, 0, patch_stride_);
    const int64_t end = shape_.rows.is_inside(row)
                            ? std::clamp(shape_.columns.input - column, first, patch_stride_)
                            : first;
    std::fill(to, to + first, 0.0F);
    if (first < end)
      std::copy_n(input.at<float>(image, row, column + first), end - first, to + first);
    std::fill(to + end, to + patch_stride_, 0.0F);
  }

  const Microkernels& fast_;
  const Convolution shape_;
  const ir::Activation activation_;
  const int64_t taps_;
  const int64_t patch_stride_;
};

Step plan_plane_filter(const ir::Operands& operands, const Target& target) {
  const Convolution shape(operands);
  if (shape.macs() == 0 || shape.input_pixels() == 0)
    return plan_linear_reference(operands, target);
  return whole_step(std::make_shared<PlaneFilter>(
                        shape, operands.attributes<ir::Linear>().activation, *target.fast),
                    cat("plane_filter_f32_", target.fast->isa), shape.macs());
}

}  // namespace

void finish_sums(const float* sums, int64_t pixels, int64_t channels, const float* bias,
                 ir::Activation activation, float* to) {
  // Four lanes hold whole pixels of these.
  int64_t first = 0;
  if (4 % channels == 0) {
    using Four [[gnu::vector_size(16)]] = float;
    Four shifts{};
    for (int lane = 0; lane < 4 && bias != nullptr; ++lane)
      shifts[lane] = bias[lane & (channels - 1)];
    for (; first + 4 <= pixels * channels; first += 4) {
      Four four;
      std::memcpy(&four, sums + first, sizeof four);
      four += shifts;
      four = four < activation.min ? activation.min + Four{} : four;
      four = four > activation.max ? activation.max + Four{} : four;
      std::memcpy(to + first, &four, sizeof four);
    }
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float shift = bias != nullptr ? bias[channel] : 0;
    for (int64_t at = first + channel; at < pixels * channels; at += channels)
      to[at] = activation.apply(sums[at] + shift);
  }
}

std::unique_ptr<Kernel> make_plane_filter(const ir::Operands& operands, const Target& target) {
  const ir::Value& weights = operands.in[1];
  const bool is_convolution = is_op(operands, ir::kConvolution);
  if (!(is_convolution || is_op(operands, ir::kDepthwiseConvolution)) ||
      operands.in[0].type != ir::Type::kF32 || weights.type != ir::Type::kF32 ||
      weights.shape.rank() != 4 ||
      (operands.in.size() > 3 && operands.in[3].type != ir::Type::kNone)) {
    return nullptr;
  }
  const auto [rows, columns] = operands.attributes<ir::Linear>().window;
  const ir::Shape filters = ir::filters_first(operands);
  const bool fits = filters[0] == 1 && filters[3] == 1 && std::min(filters[1], filters[2]) >= 1 &&
                    filters[1] * filters[2] <= kMostTaps &&
                    std::max({rows.stride, rows.dilation, columns.stride, columns.dilation}) == 1;
  return fits ? make_plain_kernel(plan_plane_filter, target) : nullptr;
}

}  // namespace npu::cpu
