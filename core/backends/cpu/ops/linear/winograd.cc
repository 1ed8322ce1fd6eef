// An f32 convolution of 3 by 3 taps at stride 1, with 4/9 or 1/4 of the multiplications.
//
// The output is cut into patches, and those are taken a block at a time. A thread transforms a
// block's input once. Then for each panel of output channels it runs one matrix product for each
// term, and transforms the sums into pixels. Nothing in a patch's arithmetic depends on its block,
// so neither does the result depend on the threads.
//
// A patch's outputs are computed from all of its inputs, with terms that cancel. So rounding errors
// follow the largest input of the patch rather than of the window, and a NaN or an infinity may
// turn any output of its patches into NaN. It never makes one a wrong number.

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/ops/linear/deep_tile.h"
#include "backends/cpu/ops/linear/kernels.h"
#include "backends/cpu/ops/linear/packing.h"
#include "backends/cpu/ops/linear/winograd_choice.h"
#include "backends/cpu/weight_cache.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

constexpr int64_t kLineFloats = kAlignment / sizeof(float);

// A lane's scratch memory: which block it holds, that block's input terms, and one panel's sums.
struct alignas(kAlignment) TransformedBlock {
  int64_t block;
  float* data() { return reinterpret_cast<float*>(this + 1); }
};

struct PatchBlocks {
  PatchBlocks(const Convolution& convolution, const WinogradForm& form, int threads)
      : shape(convolution),
        side(form.transforms->side),
        down(ceil_div(shape.rows.output, side)),
        across(ceil_div(shape.columns.output, side)),
        patches(shape.batch * down * across),
        size(form.block_size(patches, threads)),
        depth(round_up(shape.depth, form.lanes)),
        input_stride(odd_lines(size * depth)),
        sum_stride(odd_lines(size * form.gemm->columns)) {
    for (int64_t patch = 0; patch < size; ++patch) {
      input_offsets.push_back(static_cast<int32_t>(patch * depth));
      sum_offsets.push_back(static_cast<int32_t>(patch * form.gemm->columns));
    }
  }

  // A transform touches every term, which at this distance fall in different sets of a cache.
  static int64_t odd_lines(int64_t floats) {
    return (ceil_div(floats, kLineFloats) | 1) * kLineFloats;
  }

  int64_t count() const { return ceil_div(patches, size); }
  int64_t size_of(int64_t block) const { return std::min(size, patches - block * size); }

  // Calls visit(index in the block, image, row, column), with the patch's first output pixel.
  template <class Visit>
  void for_each_patch(int64_t block, const Visit& visit) const {
    const int64_t first = block * size;
    int64_t image = first / across / down;
    int64_t row = first / across % down;
    int64_t column = first % across;
    for (int64_t index = 0; index < size_of(block); ++index) {
      visit(index, image, row * side, column * side);
      if (++column < across) continue;
      column = 0;
      if (++row < down) continue;
      row = 0;
      ++image;
    }
  }

  Convolution shape;
  int64_t side;
  int64_t down;
  int64_t across;
  int64_t patches;
  int64_t size;
  int64_t depth;
  // From one term to the next.
  int64_t input_stride;
  int64_t sum_stride;
  std::vector<int32_t> input_offsets;
  std::vector<int32_t> sum_offsets;
};

class WinogradConvolution final : public Kernel {
 public:
  WinogradConvolution(const ir::Operands& operands, const Target& target, const WinogradForm& form)
      : form_(form),
        isa_(target.fast->isa),
        threads_(target.threads),
        activation_(operands.attributes<ir::Linear>().activation),
        term_weights_(packed_block_bytes(*form.gemm, form.depth) / int64_t{sizeof(float)}),
        weights_(target.weights->pack(
            operands.in[1].data,
            {reinterpret_cast<intptr_t>(form.transforms), reinterpret_cast<intptr_t>(form.gemm),
             form.channels, form.depth},
            [&] { return transform_weights(operands.in[1].data->data<float>()); })),
        bias_(Buffer::zeros(form.panels() * form.gemm->columns * int64_t{sizeof(float)})) {
    if (operands.node->input(2) != ir::kAbsent) {
      copy_bytes(bias_.data(), operands.in[2].data->data(), operands.in[2].byte_size());
    }
  }

  bool has_packed(size_t input) const override { return input == 1 || input == 2; }
  int64_t packed_bytes() const override { return bias_.size(); }

  Step plan(const ir::Operands& operands) const override {
    const PatchBlocks blocks(Convolution(operands), form_, threads_);
    const int64_t floats = form_.terms() * (blocks.input_stride + blocks.sum_stride);
    return {.kernel = cat(form_.transforms->name, "_", isa_),
            .macs = blocks.shape.macs(),
            .lane_scratch_bytes = int64_t{sizeof(TransformedBlock)} + floats * 4,
            .run = [this, blocks](Frame& frame) { run(frame, blocks); }};
  }

 private:
  // By panel and then by term, which is the order of their use. The transform works on packed
  // blocks, whatever their layout.
  Buffer transform_weights(const float* weights) const {
    const int64_t columns = form_.gemm->columns;
    const int64_t depth = form_.depth;
    Buffer terms(form_.panels() * form_.terms() * term_weights_ * 4);
    const Buffer taps(9 * term_weights_ * 4);
    for (int64_t panel = 0; panel < form_.panels(); ++panel) {
      const int64_t count = std::min(columns, form_.channels - panel * columns);
      for (int64_t tap = 0; tap < 9; ++tap) {
        const float* first = weights + (panel * columns * 9 + tap) * depth;
        form_.gemm->pack_weights({first, Element::kF32, 0, count, 9 * depth, depth, 1},
                                 taps.data<float>() + tap * term_weights_);
      }
      form_.transforms->transform_weights(
          taps.data<float>(), term_weights_,
          terms.data<float>() + panel * form_.terms() * term_weights_);
    }
    return terms;
  }

  // The unit of work is one panel of one block.
  void run(const Frame& frame, const PatchBlocks& blocks) const {
    for (int lane = 0; lane < threads_; ++lane) {
      frame.lane_scratch<TransformedBlock>(lane)->block = -1;
    }
    const int64_t panels = form_.panels();
    const double cycles = static_cast<double>((blocks.size + 3) * form_.terms()) *
                          row_cycles(*form_.gemm, form_.depth);
    frame.parallel(blocks.count() * panels, cycles, [&](int64_t begin, int64_t end, int lane) {
      TransformedBlock& held = *frame.lane_scratch<TransformedBlock>(lane);
      float* sums = held.data() + form_.terms() * blocks.input_stride;
      for (int64_t item = begin; item < end; ++item) {
        const int64_t block = item / panels;
        if (std::exchange(held.block, block) != block) {
          transform_input(frame, blocks, block, held.data());
        }
        multiply(blocks, block, item % panels, held.data(), sums);
        transform_output(frame, blocks, block, item % panels, sums);
      }
    });
  }

  void transform_input(const Frame& frame, const PatchBlocks& blocks, int64_t block,
                       float* terms) const {
    const Convolution& shape = blocks.shape;
    const auto* input = frame.in<float>(0);
    WinogradInput patch{.image_rows = shape.rows.input,
                        .image_columns = shape.columns.input,
                        .channels = shape.depth,
                        .term_stride = blocks.input_stride};
    blocks.for_each_patch(block, [&](int64_t index, int64_t image, int64_t row, int64_t column) {
      patch.image = input + image * shape.input_pixels() * shape.depth;
      patch.row = shape.rows.source(row, 0);
      patch.column = shape.columns.source(column, 0);
      patch.terms = terms + blocks.input_offsets[index];
      form_.transforms->transform_input(patch);
    });
  }

  void multiply(const PatchBlocks& blocks, int64_t block, int64_t panel, const float* terms,
                float* sums) const {
    const int32_t only_run = 0;
    Tile tile{.input_offsets = blocks.input_offsets.data(),
              .rows = blocks.size_of(block),
              .run_offsets = &only_run,
              .runs = 1,
              .run_length = form_.depth,
              .channels = kNoBias,
              .output_offsets = blocks.sum_offsets.data(),
              .columns = form_.gemm->columns,
              .epilogue = kUnclamped};
    for (int64_t term = 0; term < form_.terms(); ++term) {
      tile.input = terms + term * blocks.input_stride;
      const int64_t first = (panel * form_.terms() + term) * term_weights_;
      const int64_t next = first + term_weights_;
      tile.weights = weights_->data<float>() + first;
      tile.next_weights = weights_->data<float>() + (next * 4 < weights_->size() ? next : 0);
      tile.output = sums + term * blocks.sum_stride;
      run_float_tile(*form_.gemm, tile);
    }
  }

  void transform_output(const Frame& frame, const PatchBlocks& blocks, int64_t block, int64_t panel,
                        const float* sums) const {
    const Convolution& shape = blocks.shape;
    const int64_t channel = panel * form_.gemm->columns;
    const auto* addend = frame.in<float>(3);
    auto* output = frame.out<float>();
    WinogradOutput patch{
        .term_stride = blocks.sum_stride,
        .bias = bias_.data<float>() + channel,
        .row_stride = shape.columns.output * form_.channels,
        .pixel_stride = form_.channels,
        .channels = std::min<int64_t>(form_.gemm->columns, form_.channels - channel),
        .min = activation_.min,
        .max = activation_.max};
    blocks.for_each_patch(block, [&](int64_t index, int64_t image, int64_t row, int64_t column) {
      const int64_t origin = (image * shape.rows.output + row) * patch.row_stride +
                             column * patch.pixel_stride + channel;
      patch.terms = sums + blocks.sum_offsets[index];
      patch.addend = addend == nullptr ? nullptr : addend + origin;
      patch.output = output + origin;
      patch.rows = std::min(blocks.side, shape.rows.output - row);
      patch.columns = std::min(blocks.side, shape.columns.output - column);
      form_.transforms->transform_output(patch);
    });
  }

  const WinogradForm form_;
  const char* const isa_;
  const int threads_;
  const ir::Activation activation_;
  // Of one term of one panel.
  const int64_t term_weights_;
  const ir::Constant weights_;
  const Buffer bias_;
};

}  // namespace

std::unique_ptr<Kernel> make_winograd_convolution(const ir::Operands& operands,
                                                  const Target& target) {
  const std::optional<WinogradForm> form = choose_winograd(operands, *target.fast);
  return form ? std::make_unique<WinogradConvolution>(operands, target, *form) : nullptr;
}

}  // namespace npu::cpu
