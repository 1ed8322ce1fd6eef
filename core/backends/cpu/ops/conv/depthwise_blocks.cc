#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"
#include "base/arithmetic.h"
#include "base/memory_budget.h"

namespace npu::cpu {
namespace {

// Of the input, from a stretch's first block to its last. It bounds the zeros that stand for the
// padding, and the wait for a cancel.
constexpr int64_t kMostStretchFloats = 4096;
// Blocks that hang over the image's edge are computed whole. Past this, that is no longer a gain.
constexpr int64_t kMostOverhead = 2;

// Neighbouring blocks along one axis. Under a dilation, a block's pixels are that far apart, so
// that their windows still share cells.
struct BlockStretch {
  int64_t first;
  int64_t blocks;
  // In each block.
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

class BlockedDepthwise {
 public:
  BlockedDepthwise(const Convolution& shape, const DepthwiseBlockMicrokernel& kernel,
                   ir::Activation activation, int threads)
      : shape_(shape),
        kernel_(kernel),
        activation_(activation),
        input_step_(kernel.columns * kernel.stride * shape.columns.dilation * channels()),
        down_(cut_into_blocks(shape.rows, kernel.rows, 1)),
        across_(
            cut_into_blocks(shape.columns, kernel.columns, kMostStretchFloats / input_step_ + 1)),
        zeros_(std::make_shared<Buffer>(Buffer::zeros((kMostStretchFloats + channels()) * 4))) {
    // Each thread takes the rows that it has just written, starting with the last, which are the
    // likeliest to be in its cache still. That leaves the first ones there for the next step.
    std::ranges::sort(down_, {}, &BlockStretch::first);
    const int64_t lines = std::ssize(down_);
    for (int thread_index = 0; thread_index < threads; ++thread_index) {
      std::reverse(down_.begin() + lines * thread_index / threads,
                   down_.begin() + lines * (thread_index + 1) / threads);
    }
  }

  int64_t computed_pixels() const {
    int64_t blocks = 0;
    for (const BlockStretch& stretch : across_) blocks += stretch.blocks;
    return std::ssize(down_) * kernel_.rows * blocks * kernel_.columns;
  }

  void run(const StepContext& context) const {
    const int64_t across = std::ssize(across_);
    const int64_t items = shape_.batch * std::ssize(down_) * across;
    const double cycles = 150 + static_cast<double>(shape_.macs()) / 8 / static_cast<double>(items);
    context.parallel(items, cycles, [&](int64_t begin, int64_t end, int) {
      DepthwiseBlocks blocks{
          .input_step = input_step_,
          .weights = context.in<float>(1),
          .bias = context.in<float>(2),
          .channels = channels(),
          .row_stride = shape_.rows.dilation * shape_.columns.output * channels(),
          .pixel_stride = shape_.columns.dilation * channels(),
          .min = activation_.min,
          .max = activation_.max};
      for (int64_t line = begin / across; line * across < end; ++line) {
        const int64_t image = line / std::ssize(down_);
        const BlockStretch& rows = down_[line % std::ssize(down_)];
        for (int64_t at = std::max<int64_t>(begin - line * across, 0);
             at < std::min(end - line * across, across); ++at) {
          aim(context, image, rows, across_[at], blocks);
          kernel_.run(blocks);
        }
      }
    });
  }

 private:
  int64_t channels() const { return shape_.output_channels; }

  void aim(const StepContext& context, int64_t image, const BlockStretch& rows,
           const BlockStretch& columns, DepthwiseBlocks& blocks) const {
    const int64_t down = (kernel_.rows - 1) * kernel_.stride + kernel_.taps;
    const int64_t across = (kernel_.columns - 1) * kernel_.stride + kernel_.taps;
    const float* input = context.in<float>(0) + image * shape_.input_pixels() * channels();
    const float* zeros = zeros_->data<float>();
    const float** cell = blocks.cells;
    for (int64_t y = 0; y < down; ++y) {
      const int64_t row = shape_.rows.source(rows.first, y);
      const uint64_t width = shape_.rows.is_inside(row) ? shape_.columns.input : 0;
      int64_t column = shape_.columns.source(columns.first, 0);
      int64_t offset = (row * shape_.columns.input + column) * channels();
      for (int64_t x = 0; x < across; ++x) {
        *cell++ = static_cast<uint64_t>(column) < width ? input + offset : zeros;
        column += shape_.columns.dilation;
        offset += blocks.pixel_stride;
      }
    }
    const int64_t line = image * shape_.rows.output + rows.first;
    blocks.output =
        context.out<float>() + (line * shape_.columns.output + columns.first) * channels();
    blocks.count = columns.blocks;
    blocks.rows = rows.pixels;
    blocks.columns = columns.pixels;
  }

  Convolution shape_;
  const DepthwiseBlockMicrokernel& kernel_;
  ir::Activation activation_;
  int64_t input_step_;
  CountedVector<BlockStretch> down_;
  CountedVector<BlockStretch> across_;
  ir::Constant zeros_;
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
    const BlockedDepthwise blocked(shape, kernel, operands.attributes<ir::Linear>().activation,
                                   target.threads);
    if (blocked.computed_pixels() > kMostOverhead * shape.output_pixels()) break;
    return Step{.kernel = cat("depthwise_blocks_f32_", target.fast->isa),
                .macs = shape.macs(),
                .run = [blocked](StepContext& context) { blocked.run(context); }};
  }
  return std::nullopt;
}

}  // namespace npu::cpu
