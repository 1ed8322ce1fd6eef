// An f32 convolution from one channel to one: a blur or an edge filter on a grey image, or an FIR
// filter on sound. A GEMM would fill one lane of its vectors, so here the lanes are pixels.

#include <algorithm>
#include <cstring>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"

namespace npu::cpu {
namespace {

// Bounds the time between two looks at a stop request.
constexpr int64_t kMostTaps = 1 << 12;

class PlaneFilter {
 public:
  PlaneFilter(const ir::Operands& operands, const Microkernels& fast)
      : fast_(&fast),
        shape_(operands),
        activation_(operands.attributes<ir::Linear>().activation),
        height_(shape_.rows.span(shape_.rows.output)),
        width_(shape_.columns.span(shape_.columns.output)),
        taps_(shape_.rows.kernel * shape_.columns.kernel) {}

  bool fits() const { return shape_.input_channels == 1 && height_ * width_ <= INT32_MAX; }
  // The taps, and then the padded images.
  int64_t scratch_bytes() const {
    return taps_ * int64_t{sizeof(WeightedCell)} + shape_.batch * height_ * width_ * 4;
  }
  int64_t macs() const { return shape_.macs(); }

  void operator()(StepContext& context) const {
    auto* terms = context.scratch<WeightedCell>();
    auto* padded = reinterpret_cast<float*>(terms + taps_);
    const int64_t across = shape_.columns.kernel;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      terms[tap] = {static_cast<int32_t>(tap / across * width_ + tap % across),
                    context.in<float>(1)[tap]};
    }
    parallel_rows(context, shape_.batch * height_, width_, 0.25,
                  [&](int64_t line, int64_t first, int64_t end) {
                    pad(context.in<float>(0), line, first, end, padded + line * width_);
                  });
    const int64_t rows = shape_.rows.output;
    parallel_rows(
        context, shape_.batch * rows, shape_.columns.output, 0.25 + static_cast<double>(taps_) / 8,
        [&](int64_t line, int64_t first, int64_t end) {
          const float* from = padded + (line + line / rows * (height_ - rows)) * width_;
          float* to = context.out<float>() + line * shape_.columns.output + first;
          fast_->resize.sum_cells_f32({terms, taps_, 1, end - first, 1}, from + first, to);
          finish_sums(to, end - first, 1, context.in<float>(2), activation_, to);
        });
  }

 private:
  // Fills cells [first, end) of a row of the padded images.
  void pad(const float* images, int64_t line, int64_t first, int64_t end, float* row) const {
    const int64_t source = line % height_ - shape_.rows.pad_before;
    const int64_t left = shape_.columns.pad_before;
    const int64_t from = std::clamp(left, first, end);
    const int64_t to =
        shape_.rows.is_inside(source) ? std::clamp(left + shape_.columns.input, from, end) : from;
    std::fill(row + first, row + from, 0.0F);
    std::fill(row + to, row + end, 0.0F);
    if (from == to) return;
    const int64_t start = (line / height_ * shape_.rows.input + source) * shape_.columns.input;
    std::copy_n(images + start + from - left, to - from, row + from);
  }

  const Microkernels* fast_;
  Convolution shape_;
  ir::Activation activation_;
  // These are of an image with its padding.
  int64_t height_;
  int64_t width_;
  int64_t taps_;
};

Step plan_plane_filter(const ir::Operands& operands, const Target& target) {
  const PlaneFilter filter(operands, *target.fast);
  if (!filter.fits()) return plan_linear_reference(operands, target);
  return {.kernel = cat("plane_filter_f32_", target.fast->isa),
          .macs = filter.macs(),
          .scratch_bytes = filter.scratch_bytes(),
          .run = filter};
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
