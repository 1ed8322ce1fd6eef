// A transposed f32 convolution to a few channels, as in a mask's last layer or an inverse STFT.
//
// A GEMM for each phase would leave most of its columns empty. Here the columns are all the taps of
// a row of the window, and each input pixel's products are added where that row lands.

#include <algorithm>
#include <vector>

#include "backends/cpu/engine/stop_watch.h"
#include "backends/cpu/engine/weight_cache.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/matmul/deep_tile.h"
#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

constexpr int64_t kMostChannels = 4;
// A stretch of an output row comes from about so many input pixels, and stays in cache.
constexpr int64_t kStretchPixels = 128;
// This keeps the offsets within 32 bits.
constexpr int64_t kMostSpan = 1 << 12;

using Four [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;

// Adds each pixel's few products to sums that are `step` apart. It goes four at a time, and so adds
// zeros to as many as three sums past the last.
[[gnu::noinline]] void add_products(const float* products, int64_t pixels, int64_t columns,
                                    int64_t product_stride, int64_t step, float* sums) {
  using Lanes [[gnu::vector_size(16)]] = int32_t;
  // A vector would wait for the last one's store if it overlapped that.
  const int64_t passes = step == 1 ? 4 : step < 4 ? 2 : 1;
  for (int64_t column = 0; column < columns; column += 4) {
    const Lanes is_product = Lanes{0, 1, 2, 3} < static_cast<int32_t>(columns - column);
    for (int64_t pass = 0; pass < passes; ++pass) {
      for (int64_t pixel = pass; pixel < pixels; pixel += passes) {
        const Four four =
            *reinterpret_cast<const Four*>(products + pixel * product_stride + column);
        *reinterpret_cast<Four*>(sums + pixel * step + column) += (Four)((Lanes)four & is_product);
      }
    }
  }
}

class OverlapAdd final : public Kernel {
 public:
  OverlapAdd(const ir::Operands& operands, const Target& target)
      : isa_(target.fast->isa),
        layout_(operands),
        activation_(operands.attributes<ir::Linear>().activation) {
    const int64_t columns = layout_.columns * layout_.channels;
    const PackedMatrix row(
        choose_microkernel(*target.fast, Arithmetic(operands), {.columns = columns}), layout_.depth,
        columns);
    const ir::Constant& weights = operands.in[1].data;
    const ir::Constant packed =
        target.weights->pack(weights,
                             {cat("overlap_add_", row.kernel().name),
                              {layout_.channels, layout_.rows, layout_.columns, layout_.depth}},
                             [&] { return pack(weights.data<float>(), row); });
    for (int64_t tap = 0; tap < layout_.rows; ++tap)
      taps_.push_back(row.over(packed.slice(tap * row.bytes(), row.bytes())));
  }

  bool has_packed(size_t input) const override { return input == 1; }

  Step plan(const ir::Operands& operands) const override {
    const Convolution shape(operands);
    const Stretches stretches(shape, taps_[0].panels() == 1 ? taps_[0].kernel().columns : 0);
    return {
        .kernel = cat("overlap_add_", taps_[0].kernel().name, "_", isa_),
        .macs = shape.macs(),
        .thread_scratch_bytes = (stretches.room * shape.output_channels +
                                 std::ssize(stretches.inputs) * stretches.product_stride) *
                                4,
        .run = [this, shape, stretches](StepContext& context) { run(context, shape, stretches); }};
  }

 private:
  struct Stretches {
    Stretches(const Convolution& shape, int64_t product_stride)
        : product_stride(product_stride),
          passes(product_stride != 0 ? 1 : ceil_div(shape.columns.kernel, shape.columns.stride)),
          width(std::max(kStretchPixels, 8 * passes) * shape.columns.stride),
          across(ceil_div(shape.columns.output, width)),
          room(width + 2 * shape.columns.kernel + 3) {
      const int64_t output_stride = product_stride != 0
                                        ? product_stride
                                        : passes * shape.columns.stride * shape.output_channels;
      for (int64_t at = 0; at <= room / (passes * shape.columns.stride); ++at) {
        inputs.push_back(static_cast<int32_t>(at * passes * shape.depth));
        outputs.push_back(static_cast<int32_t>(at * output_stride));
      }
    }

    // Unless it is 0, each pixel's few products are first written so far apart, and then added.
    int64_t product_stride;
    // Input pixels that are so far apart write no cell in common, and may share a tile.
    int64_t passes;
    // These count output pixels: of a stretch, and of all that its inputs reach.
    int64_t width;
    int64_t across;
    int64_t room;
    std::vector<int32_t> inputs;
    std::vector<int32_t> outputs;
  };

  Buffer pack(const float* weights, const PackedMatrix& row) const {
    Buffer packed(layout_.rows * row.bytes());
    const Buffer columns(row.columns() * row.depth() * 4);
    for (int64_t tap = 0; tap < layout_.rows; ++tap) {
      for (int64_t column = 0; column < row.columns(); ++column) {
        const int64_t place = tap * layout_.columns + column / layout_.channels;
        std::copy_n(weights + column % layout_.channels * layout_.channel_stride +
                        place * layout_.tap_stride,
                    row.depth(), columns.data<float>() + column * row.depth());
      }
      row.over(packed.data() + tap * row.bytes())
          .pack({columns.data(), Element::kF32, 0, row.columns(), row.depth(), row.depth(), 1});
    }
    return packed;
  }

  void run(const StepContext& context, const Convolution& shape, const Stretches& stretches) const {
    const int64_t count = shape.batch * shape.rows.output * stretches.across;
    const double cycles = 500 + static_cast<double>(shape.macs()) / 8 / static_cast<double>(count);
    parallel_watched(context, count, cycles, [&](int64_t item, int thread_index, StopWatch& watch) {
      compute(context, shape, stretches, item / stretches.across,
              item % stretches.across * stretches.width,
              context.thread_scratch<float>(thread_index), watch);
    });
  }

  // `line` counts output rows across the batch.
  void compute(const StepContext& context, const Convolution& shape, const Stretches& stretches,
               int64_t line, int64_t first, float* sums, StopWatch& watch) const {
    const ir::Sweep& columns = shape.columns;
    const int64_t channels = shape.output_channels;
    const int64_t width = std::min(stretches.width, columns.output - first);
    // The sums start a window's width before the stretch.
    const int64_t origin = first - columns.kernel;
    const int64_t first_input =
        ceil_div(std::max<int64_t>(origin + 1 + columns.pad_before, 0), columns.stride);
    const int64_t end_input =
        std::min(ceil_div(first + width + columns.pad_before, columns.stride), columns.input);
    std::fill_n(sums, (width + 2 * columns.kernel + 3) * channels, 0.0F);

    Tile tile{.input_offsets = stretches.inputs.data(),
              .output_offsets = stretches.outputs.data(),
              .epilogue = kUnclamped};
    const int64_t padded_row = line % shape.rows.output + shape.rows.pad_before;
    for (int64_t tap = padded_row % shape.rows.stride; tap < shape.rows.kernel && tap <= padded_row;
         tap += shape.rows.stride) {
      const int64_t row = (padded_row - tap) / shape.rows.stride;
      if (row >= shape.rows.input) continue;
      const int64_t row_start = (line / shape.rows.output * shape.rows.input + row) * columns.input;
      for (int64_t pixel = first_input; pixel < std::min(first_input + stretches.passes, end_input);
           ++pixel) {
        float* landing = sums + (columns.source(pixel, 0) - origin) * channels;
        tile.input = context.in<float>(0) + (row_start + pixel) * shape.depth;
        tile.rows = ceil_div(end_input - pixel, stretches.passes);
        watch.spend(tile.rows * taps_[tap].bytes() / 64);
        if (stretches.product_stride == 0) {
          tile.output = landing;
          tile.addend = landing;
          taps_[tap].multiply(tile);
          continue;
        }
        float* products = sums + stretches.room * channels;
        tile.output = products;
        taps_[tap].multiply(tile);
        add_products(products, tile.rows, taps_[tap].columns(), stretches.product_stride,
                     columns.stride * channels, landing);
      }
    }

    finish_sums(sums + columns.kernel * channels, width, channels, context.in<float>(2),
                activation_, context.out<float>() + (line * columns.output + first) * channels);
  }

  const char* const isa_;
  const WeightLayout layout_;
  const ir::Activation activation_;
  // There is one for each row of the window.
  std::vector<PackedMatrix> taps_;
};

}  // namespace

std::unique_ptr<Kernel> make_overlap_add(const ir::Operands& operands, const Target& target) {
  const ir::Value& weights = operands.in[1];
  if (!is_op(operands, ir::kTransposedConvolution) || weights.type != ir::Type::kF32 ||
      !weights.data || weights.shape.rank() != 4 || weights.elements() == 0) {
    return nullptr;
  }
  const auto [rows, columns] = operands.attributes<ir::Linear>().window;
  const bool fits = weights.shape[0] <= kMostChannels && weights.shape[2] > 1 &&
                    std::max({weights.shape[2], weights.shape[3], columns.stride}) <= kMostSpan &&
                    rows.dilation == 1 && columns.dilation == 1;
  return fits ? std::make_unique<OverlapAdd>(operands, target) : nullptr;
}

}  // namespace npu::cpu
