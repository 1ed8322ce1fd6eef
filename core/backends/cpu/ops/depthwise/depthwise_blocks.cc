#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/engine/row_step.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"
#include "base/arithmetic.h"
#include "base/memory_budget.h"

namespace npu::cpu {
namespace {

// A stretch covers at most so much of the input, from its first block to its last. That bounds the
// zeros that stand for the padding, and the wait for a cancel.
constexpr int64_t kMostStretchFloats = 4096;
// Blocks that hang over the image's edge are computed whole. Past this, that is no longer a gain.
constexpr int64_t kMostOverhead = 2;

// Neighbouring blocks along one axis. Under a dilation, a block's pixels are that far apart, so
// that their windows still share cells.
struct BlockStretch {
  int64_t first;
  int64_t blocks;
  // Each block has so many.
  int64_t pixels;
};

// Only blocks that meet no edge are joined, up to `most` of them.
CountedVector<BlockStretch> cut_into_blocks(const ir::Sweep& sweep, int64_t size, int64_t most) {
  CountedVector<BlockStretch> stretches;
  for (int64_t phase = 0; phase < std::min(sweep.dilation, sweep.output); ++phase) {
    bool follows_inner = false;
    for (int64_t first = phase; first < sweep.output; first += size * sweep.dilation) {
      const int64_t last = first + (size - 1) * sweep.dilation;
      const bool is_inner = last < sweep.output && sweep.is_inside(sweep.source(first, 0)) &&
                            sweep.is_inside(sweep.source(last, sweep.kernel - 1));
      if (!is_inner || !follows_inner || stretches.back().blocks >= most) {
        stretches.push_back(
            {first, 0, std::min(size, ceil_div(sweep.output - first, sweep.dilation))});
      }
      ++stretches.back().blocks;
      follows_inner = is_inner;
    }
  }
  return stretches;
}

// A band holds one line of blocks for each phase of the dilation, and its parts are their
// stretches.
class BlockedDepthwise final : public RowStep {
 public:
  BlockedDepthwise(const Convolution& shape, const DepthwiseBlockMicrokernel& kernel,
                   ir::Activation activation)
      : RowStep(shape.dense_views(4 * shape.output_channels, 4 * shape.output_channels),
                shape.rows),
        shape_(shape),
        kernel_(kernel),
        activation_(activation),
        lines_(std::ssize(cut_into_blocks(shape.rows, kernel.rows, 1))),
        zeros_(Buffer::zeros((kMostStretchFloats + shape.output_channels) * 4)) {
    adapt(layout());
  }

  int64_t computed_pixels() const {
    int64_t blocks = 0;
    for (const BlockStretch& stretch : across_) blocks += stretch.blocks;
    return lines_ * kernel_.rows * blocks * kernel_.columns;
  }

 private:
  bool adapt(const Views& layout) override {
    input_step_ = kernel_.columns * kernel_.stride * shape_.columns.dilation *
                  (layout.in[0].pixel_stride / 4);
    across_ =
        cut_into_blocks(shape_.columns, kernel_.columns, kMostStretchFloats / input_step_ + 1);
    const auto stretches = static_cast<double>(shape_.batch * lines_ * std::ssize(across_));
    grid_ = {.images = shape_.batch,
             .rows = shape_.rows.output,
             .band = kernel_.rows * shape_.rows.dilation,
             .parts = std::min(shape_.rows.dilation, shape_.rows.output) * std::ssize(across_),
             .cycles = 150 + static_cast<double>(shape_.macs()) / 8 / stretches,
             .goes_backward = true};
    return true;
  }

  void compute(const Views& views, const Band& band, std::byte* /*scratch*/) const override {
    const int64_t dilation = shape_.rows.dilation;
    const int64_t across = std::ssize(across_);
    // Its table of cells is large, and is left for aim() to fill.
    DepthwiseBlocks blocks;
    blocks.input_step = input_step_;
    blocks.weights = views.in[1].at<float>(0, 0);
    blocks.bias = views.in[2].at<float>(0, 0);
    blocks.channels = shape_.output_channels;
    blocks.row_stride = dilation * (views.out.row_stride / 4);
    blocks.pixel_stride = shape_.columns.dilation * (views.out.pixel_stride / 4);
    blocks.min = activation_.min;
    blocks.max = activation_.max;
    for (int64_t phase = dilation == 1 ? 0 : band.first_part / across;
         phase < band.count && phase * across < band.end_part; ++phase) {
      blocks.rows = dilation == 1 ? band.count : ceil_div(band.count - phase, dilation);
      const int64_t end = std::min(band.end_part - phase * across, across);
      for (int64_t at = std::max<int64_t>(band.first_part - phase * across, 0); at < end; ++at) {
        aim(views, band.image, band.first + phase, across_[at], blocks);
        kernel_.run(blocks);
      }
    }
  }

  void aim(const Views& views, int64_t image, int64_t first_row, const BlockStretch& columns,
           DepthwiseBlocks& blocks) const {
    const int64_t down = (kernel_.rows - 1) * kernel_.stride + kernel_.taps;
    const int64_t across = (kernel_.columns - 1) * kernel_.stride + kernel_.taps;
    // The rows past these feed only results that are not written, and may not be in memory.
    const int64_t needed = (blocks.rows - 1) * kernel_.stride + kernel_.taps;
    const View input = views.in[0];
    const int64_t dilation = shape_.columns.dilation;
    const float* zeros = zeros_.data<float>();
    const float** cell = blocks.cells;
    for (int64_t y = 0; y < down; ++y) {
      const int64_t row = shape_.rows.source(first_row, y);
      const uint64_t width = y < needed && shape_.rows.is_inside(row) ? shape_.columns.input : 0;
      int64_t column = shape_.columns.source(columns.first, 0);
      int64_t offset = input.offset(image, row, column);
      for (int64_t x = 0; x < across; ++x) {
        *cell++ = static_cast<uint64_t>(column) < width
                      ? reinterpret_cast<const float*>(input.data + offset)
                      : zeros;
        column += dilation;
        offset += dilation * input.pixel_stride;
      }
    }
    blocks.output = views.out.at<float>(image, first_row, columns.first);
    blocks.count = columns.blocks;
    blocks.columns = columns.pixels;
  }

  const Convolution shape_;
  const DepthwiseBlockMicrokernel& kernel_;
  const ir::Activation activation_;
  // An image has so many lines of blocks.
  const int64_t lines_;
  const Buffer zeros_;
  int64_t input_step_ = 0;
  CountedVector<BlockStretch> across_;
};

}  // namespace

std::optional<Step> plan_depthwise_blocks(const ir::Operands& operands, const Target& target) {
  const Convolution shape(operands);
  const DepthwiseBlockMicrokernels& family = target.fast->depthwise_blocks;
  if (shape.input_channels != shape.output_channels || shape.input_channels < family.lanes ||
      shape.macs() == 0) {
    return std::nullopt;
  }
  for (const DepthwiseBlockMicrokernel& kernel : family.windows) {
    const auto fits = [&](const ir::Sweep& sweep) {
      return sweep.kernel == kernel.taps && sweep.stride == kernel.stride &&
             (sweep.stride == 1 || sweep.dilation == 1);
    };
    if (!fits(shape.rows) || !fits(shape.columns)) continue;
    auto blocked = std::make_shared<BlockedDepthwise>(shape, kernel,
                                                      operands.attributes<ir::Linear>().activation);
    if (blocked->computed_pixels() > kMostOverhead * shape.output_pixels()) break;
    return whole_step(std::move(blocked), cat("depthwise_blocks_f32_", target.fast->isa),
                      shape.macs());
  }
  return std::nullopt;
}

}  // namespace npu::cpu
