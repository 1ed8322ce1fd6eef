// An f32 convolution of 3 by 3 taps at stride 1, with 4/9 or 1/4 of the multiplications.
//
// The output is cut into patches, and those are taken a block at a time. A thread transforms a
// block's input once. Then for each panel of output channels it runs one matrix product for each
// term, and transforms the sums into pixels. Nothing in a patch's arithmetic depends on its block,
// so neither does the result depend on the threads.
//
// A patch that WinogradGuard does not admit is convolved directly, with a second copy of the
// weights.

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/cpu/engine/weight_cache.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/packing.h"
#include "backends/cpu/ops/matmul/deep_tile.h"
#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "backends/cpu/ops/winograd/winograd_choice.h"
#include "backends/cpu/ops/winograd/winograd_guard.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

constexpr int64_t kMostPatchPixels = 16;

// A patch's first output pixel.
struct PatchPlace {
  int64_t image;
  int64_t row;
  int64_t column;
};

// A thread's scratch memory: this, its block's input terms, one panel's sums, and its block's
// places. The transformed patches come first. The others have their pixels in place of their terms.
struct alignas(kAlignment) TransformedBlock {
  int64_t block;
  int64_t transformed;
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
        input_stride(term_stride(size * depth, 4)),
        sum_stride(term_stride(size * form.gemm->columns, 4)) {
    for (int64_t patch = 0; patch < size; ++patch) {
      input_offsets.push_back(static_cast<int32_t>(patch * depth));
      sum_offsets.push_back(static_cast<int32_t>(patch * form.gemm->columns));
    }
    for (int64_t tap = 0; tap < 9; ++tap) tap_offsets[tap] = pixel_offset(tap / 3, tap % 3);
  }

  int64_t count() const { return ceil_div(patches, size); }
  int64_t size_of(int64_t block) const { return std::min(size, patches - block * size); }
  int64_t terms() const { return (side + 2) * (side + 2); }
  // Returns where a pixel lies in a patch that is not transformed.
  int32_t pixel_offset(int64_t row, int64_t column) const {
    return static_cast<int32_t>((row * (side + 2) + column) * input_stride);
  }

  int64_t thread_bytes() const {
    return int64_t{sizeof(TransformedBlock)} + terms() * (input_stride + sum_stride) * 4 +
           size * int64_t{sizeof(PatchPlace)};
  }
  float* sums(TransformedBlock& held) const { return held.data() + terms() * input_stride; }
  PatchPlace* places(TransformedBlock& held) const {
    return reinterpret_cast<PatchPlace*>(sums(held) + terms() * sum_stride);
  }

  template <class Visit>
  void for_each_patch(int64_t block, const Visit& visit) const {
    const int64_t first = block * size;
    int64_t image = first / across / down;
    int64_t row = first / across % down;
    int64_t column = first % across;
    for (int64_t index = 0; index < size_of(block); ++index) {
      visit(PatchPlace{image, row * side, column * side});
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
  // These strides lead from one term to the next.
  int64_t input_stride;
  int64_t sum_stride;
  std::vector<int32_t> input_offsets;
  std::vector<int32_t> sum_offsets;
  std::array<int32_t, 9> tap_offsets{};
};

class WinogradConvolution final : public Kernel {
 public:
  WinogradConvolution(const ir::Operands& operands, const Target& target, const WinogradForm& form,
                      WinogradGuard guard)
      : form_(form),
        guard_(std::move(guard)),
        isa_(target.fast->isa),
        threads_(target.threads),
        activation_(operands.attributes<ir::Linear>().activation),
        term_weights_(packed_block_bytes(*form.gemm, form.depth) / int64_t{sizeof(float)}),
        taps_(PackedMatrix(*form.gemm, 9 * form.depth, form.channels)
                  .packed_from({&operands.in[1].data, 1}, Element::kF32, *target.weights)),
        terms_(transform_weights(operands.in[1].data, *target.weights)),
        bias_(Buffer::zeros(form.panels() * form.gemm->columns * int64_t{sizeof(float)})) {
    if (operands.node->input(2) != ir::kAbsent) {
      copy_bytes(bias_.data(), operands.in[2].data->data(), operands.in[2].byte_size());
    }
  }

  bool has_packed(size_t input) const override { return input == 1 || input == 2; }
  int64_t packed_bytes() const override { return bias_.size(); }

  Step plan(const ir::Operands& operands) const override {
    const PatchBlocks blocks(Convolution(operands), form_, threads_);
    return {.kernel = cat(form_.transforms->name, "_", isa_),
            .macs = blocks.shape.macs(),
            .scratch_bytes = WinogradGuard::scratch_bytes(blocks.shape),
            .thread_scratch_bytes = blocks.thread_bytes(),
            .run = [this, blocks](StepContext& context) { run(context, blocks); }};
  }

 private:
  // A panel holds one term after another, which is the order of their use.
  PackedMatrix transform_weights(const ir::Constant& weights, WeightCache& cache) const {
    const PackedMatrix layout(*form_.gemm, form_.terms() * form_.depth, form_.channels);
    const std::string name = cat(form_.transforms->name, "_", form_.gemm->name);
    return layout.over(cache.pack(weights, {name, {form_.depth, form_.channels}}, [&] {
      Buffer terms(layout.bytes());
      for (int64_t panel = 0; panel < layout.panels(); ++panel) {
        form_.transforms->transform_weights(taps_.panel<float>(panel), term_weights_,
                                            layout.over(terms.data()).panel<float>(panel));
      }
      return terms;
    }));
  }

  // The unit of work is one panel of one block.
  void run(const StepContext& context, const PatchBlocks& blocks) const {
    guard_.measure(context, blocks.shape);
    for (int thread_index = 0; thread_index < threads_; ++thread_index) {
      context.thread_scratch<TransformedBlock>(thread_index)->block = -1;
    }
    const int64_t panels = form_.panels();
    const double cycles = static_cast<double>((blocks.size + 3) * form_.terms()) *
                          row_cycles(*form_.gemm, form_.depth);
    context.parallel(
        blocks.count() * panels, cycles, [&](int64_t begin, int64_t end, int thread_index) {
          TransformedBlock& held = *context.thread_scratch<TransformedBlock>(thread_index);
          for (int64_t item = begin; item < end; ++item) {
            const int64_t block = item / panels;
            if (std::exchange(held.block, block) != block) read_block(context, blocks, held);
            if (held.transformed > 0) {
              multiply(blocks, held, item % panels);
              transform_output(context, blocks, held, item % panels);
            }
            for (int64_t index = held.transformed; index < blocks.size_of(block); ++index) {
              convolve_directly(context, blocks, held, index, item % panels);
            }
          }
        });
  }

  void read_block(const StepContext& context, const PatchBlocks& blocks,
                  TransformedBlock& held) const {
    const Convolution& shape = blocks.shape;
    WinogradInput patch{.image_rows = shape.rows.input,
                        .image_columns = shape.columns.input,
                        .channels = shape.depth,
                        .term_stride = blocks.input_stride};
    held.transformed = 0;
    int64_t first_direct = blocks.size_of(held.block);
    blocks.for_each_patch(held.block, [&](const PatchPlace& place) {
      const bool transforms =
          WinogradGuard::admits(context, shape, blocks.side, place.image, place.row, place.column);
      const int64_t index = transforms ? held.transformed++ : --first_direct;
      blocks.places(held)[index] = place;
      patch.image = context.in<float>(0) + place.image * shape.input_pixels() * shape.depth;
      patch.row = shape.rows.source(place.row, 0);
      patch.column = shape.columns.source(place.column, 0);
      patch.terms = held.data() + blocks.input_offsets[index];
      transforms ? form_.transforms->transform_input(patch) : copy_pixels(blocks, patch);
    });
  }

  static void copy_pixels(const PatchBlocks& blocks, const WinogradInput& patch) {
    float* to = patch.terms;
    for (int64_t row = patch.row; row < patch.row + blocks.side + 2; ++row) {
      for (int64_t column = patch.column; column < patch.column + blocks.side + 2; ++column) {
        if (blocks.shape.rows.is_inside(row) && blocks.shape.columns.is_inside(column)) {
          std::copy_n(patch.image + (row * patch.image_columns + column) * patch.channels,
                      patch.channels, to);
        } else {
          std::fill_n(to, patch.channels, 0.0F);
        }
        to += patch.term_stride;
      }
    }
  }

  void multiply(const PatchBlocks& blocks, TransformedBlock& held, int64_t panel) const {
    const int32_t only_run = 0;
    Tile tile{.input_offsets = blocks.input_offsets.data(),
              .rows = held.transformed,
              .run_offsets = &only_run,
              .runs = 1,
              .run_length = form_.depth,
              .channels = kNoBias,
              .output_offsets = blocks.sum_offsets.data(),
              .columns = form_.gemm->columns,
              .epilogue = kUnclamped};
    for (int64_t term = 0; term < form_.terms(); ++term) {
      tile.input = held.data() + term * blocks.input_stride;
      const float* weights = terms_.panel<float>(panel) + term * term_weights_;
      const bool is_last = panel + 1 == terms_.panels() && term + 1 == form_.terms();
      tile.weights = weights;
      tile.next_weights = is_last ? terms_.panel<float>(0) : weights + term_weights_;
      tile.output = blocks.sums(held) + term * blocks.sum_stride;
      run_float_tile(*form_.gemm, tile);
    }
  }

  // Describes where one panel of a patch's results goes. The caller adds the terms.
  WinogradOutput output_of(const StepContext& context, const PatchBlocks& blocks,
                           const PatchPlace& place, int64_t panel) const {
    const Convolution& shape = blocks.shape;
    const int64_t channel = panel * form_.gemm->columns;
    const int64_t row_stride = shape.columns.output * form_.channels;
    const int64_t origin = (place.image * shape.rows.output + place.row) * row_stride +
                           place.column * form_.channels + channel;
    const auto* addend = context.in<float>(3);
    return {.term_stride = blocks.sum_stride,
            .bias = bias_.data<float>() + channel,
            .addend = addend == nullptr ? nullptr : addend + origin,
            .output = context.out<float>() + origin,
            .row_stride = row_stride,
            .pixel_stride = form_.channels,
            .rows = std::min(blocks.side, shape.rows.output - place.row),
            .columns = std::min(blocks.side, shape.columns.output - place.column),
            .channels = std::min<int64_t>(form_.gemm->columns, form_.channels - channel),
            .min = activation_.min,
            .max = activation_.max};
  }

  void transform_output(const StepContext& context, const PatchBlocks& blocks,
                        TransformedBlock& held, int64_t panel) const {
    for (int64_t index = 0; index < held.transformed; ++index) {
      WinogradOutput patch = output_of(context, blocks, blocks.places(held)[index], panel);
      patch.terms = blocks.sums(held) + blocks.sum_offsets[index];
      form_.transforms->transform_output(patch);
    }
  }

  void convolve_directly(const StepContext& context, const PatchBlocks& blocks,
                         TransformedBlock& held, int64_t index, int64_t panel) const {
    const WinogradOutput patch = output_of(context, blocks, blocks.places(held)[index], panel);
    std::array<int32_t, kMostPatchPixels> input_offsets;
    std::array<int32_t, kMostPatchPixels> output_offsets;
    int64_t pixels = 0;
    for (int64_t row = 0; row < patch.rows; ++row) {
      for (int64_t column = 0; column < patch.columns; ++column, ++pixels) {
        input_offsets[pixels] = blocks.pixel_offset(row, column);
        output_offsets[pixels] =
            static_cast<int32_t>(row * patch.row_stride + column * patch.pixel_stride);
      }
    }
    run_float_tile(*form_.gemm, {.input = held.data() + blocks.input_offsets[index],
                                 .input_offsets = input_offsets.data(),
                                 .rows = pixels,
                                 .run_offsets = blocks.tap_offsets.data(),
                                 .runs = 9,
                                 .run_length = form_.depth,
                                 .weights = taps_.panel(panel),
                                 .channels = patch.bias,
                                 .output = patch.output,
                                 .output_offsets = output_offsets.data(),
                                 .columns = patch.channels,
                                 .epilogue = {EpilogueKind::kFloat, patch.min, patch.max},
                                 .addend = patch.addend});
  }

  const WinogradForm form_;
  const WinogradGuard guard_;
  const char* const isa_;
  const int threads_;
  const ir::Activation activation_;
  // The floats in one term of one panel.
  const int64_t term_weights_;
  const PackedMatrix taps_;
  const PackedMatrix terms_;
  const Buffer bias_;
};

}  // namespace

std::unique_ptr<Kernel> make_winograd_convolution(const ir::Operands& operands,
                                                  const Target& target) {
  const std::optional<WinogradForm> form = choose_winograd(operands, *target.fast);
  if (!form) return nullptr;
  auto guard = WinogradGuard::for_weights(operands.in[1], target.fast->winograd);
  if (!guard) return nullptr;
  return std::make_unique<WinogradConvolution>(operands, target, *form, *std::move(guard));
}

}  // namespace npu::cpu
