// Products with, and gathers from, weights that stay narrow. They are read where they lie, unless
// the input is quantized too: that takes panels.

#include <algorithm>
#include <cmath>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/engine/weight_cache.h"
#include "backends/cpu/ops/matmul/compressed_weights.h"
#include "backends/cpu/ops/matmul/deep_tile.h"
#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "base/arithmetic.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

// A deeper block's integer sums might overflow, so its input stays in floats.
constexpr int64_t kDeepestQuantizedBlock = 1 << 14;

bool quantizes(const ir::Operands& operands) {
  const auto& compressed = operands.attributes<ir::Compressed>();
  return compressed.quantizes_input && compressed.block <= kDeepestQuantizedBlock;
}

int64_t input_rows(const ir::Operands& operands) {
  return operands.in[0].shape.elements(0, operands.in[0].shape.rank() - 1);
}

// Returns a row of the input as whole blocks, which may be a copy in `room`.
const float* padded_row(const CompressedWeights& weights, const StepContext& context, int64_t row,
                        float* room) {
  const float* input = context.in<float>(0) + row * weights.depth();
  if (weights.depth() == weights.padded_depth()) return input;
  std::fill(std::copy_n(input, weights.depth(), room), room + weights.padded_depth(), 0.0F);
  return room;
}

float reference_product(const CompressedRows& weights, int64_t column, const float* input,
                        bool is_quantized) {
  float total = 0;
  double exact = 0;
  for (int64_t block = 0; block < weights.blocks; ++block) {
    const std::span values(input + block * weights.block_depth, weights.block_depth);
    float largest = 0;
    for (const float x : values)
      largest = std::isnan(largest) || std::abs(x) <= largest ? largest : std::abs(x);
    const float inverse = largest > kLeastBlockMagnitude ? 127 / largest : 0;
    double sum = 0;
    for (const float& x : values) {
      sum += double{is_quantized ? std::nearbyint(x * inverse) : x} *
             unscaled_weight(weights, column, &x - input);
    }
    const float scale = block_scale(weights, column, block);
    total = std::fma(static_cast<float>(sum), scale * (largest * (1.0F / 127)), total);
    exact += sum * scale;
  }
  return is_quantized ? total : static_cast<float>(exact);
}

Step plan_compressed_reference(const ir::Operands& operands) {
  const CompressedWeights weights(operands);
  return {.kernel = "compressed_product_reference",
          .thread_scratch_bytes = 4 * weights.padded_depth(),
          .run = [weights, rows = input_rows(operands),
                  is_quantized = quantizes(operands)](StepContext& context) {
            const CompressedRows stored = weights.in(context);
            context.parallel(
                rows * weights.rows(), 20.0 * static_cast<double>(weights.padded_depth()),
                [&](int64_t cell, int64_t end, int thread_index) {
                  for (; cell < end; ++cell) {
                    const float* input = padded_row(weights, context, cell / weights.rows(),
                                                    context.thread_scratch<float>(thread_index));
                    context.out<float>()[cell] =
                        reference_product(stored, cell % weights.rows(), input, is_quantized);
                  }
                });
          }};
}

// Each weight is widened once for each row, in registers.
Step plan_few_rows(const CompressedWeights& weights, int64_t rows, const Microkernels& fast) {
  // So many rows of weights stay in cache from one row of input to the next.
  constexpr int64_t kColumns = 16;
  return {.thread_scratch_bytes = 4 * weights.padded_depth(),
          .run = [weights, rows, &fast](StepContext& context) {
            const CompressedRows stored = weights.in(context);
            const auto cycles =
                static_cast<double>(kColumns * rows * (stored.row_bytes + weights.padded_depth())) /
                12;
            context.parallel(ceil_div(weights.rows(), kColumns), cycles,
                             [&](int64_t item, int64_t end, int thread_index) {
                               for (; item < end; ++item) {
                                 for (int64_t row = 0; row < rows; ++row) {
                                   fast.compressed.dot(
                                       stored, item * kColumns,
                                       std::min((item + 1) * kColumns, weights.rows()),
                                       padded_row(weights, context, row,
                                                  context.thread_scratch<float>(thread_index)),
                                       context.out<float>() + row * weights.rows());
                                 }
                               }
                             });
          }};
}

// Each thread widens a panel into its scratch memory, for the float GEMM.
class WidenedProduct {
 public:
  WidenedProduct(const CompressedWeights& weights, int64_t rows, const Microkernels& fast)
      : weights_(weights), rows_(rows), fast_(fast), kernel_(*fast.float_linear.gemm.begin) {}

  int64_t thread_bytes() const { return 2 * 4 * kPartDepth * kernel_.columns; }

  void run(const StepContext& context) const {
    const int64_t bands = ceil_div(rows_, kBandRows);
    const double cycles = static_cast<double>(std::min(rows_, kBandRows) + 16) *
                          row_cycles(kernel_, weights_.depth());
    context.parallel(ceil_div(weights_.rows(), kernel_.columns) * bands, cycles,
                     [&](int64_t item, int64_t end, int thread_index) {
                       for (; item < end; ++item) {
                         multiply(context, item / bands * kernel_.columns, item % bands * kBandRows,
                                  context.thread_scratch<float>(thread_index));
                       }
                     });
  }

 private:
  static constexpr int64_t kPartDepth = 384;
  static constexpr int64_t kBandRows = 240;

  void multiply(const StepContext& context, int64_t first_column, int64_t first_row,
                float* scratch) const {
    const CompressedRows stored = weights_.in(context);
    const int64_t columns = std::min<int64_t>(kernel_.columns, weights_.rows() - first_column);
    const int64_t rows = std::min(kBandRows, rows_ - first_row);
    int32_t input_offsets[kBandRows];
    int32_t output_offsets[kBandRows];
    for (int64_t row = 0; row < rows; ++row) {
      input_offsets[row] = static_cast<int32_t>(row * weights_.depth());
      output_offsets[row] = static_cast<int32_t>(row * weights_.rows());
    }
    float* output = context.out<float>() + first_row * weights_.rows() + first_column;
    float* widened = scratch + kPartDepth * kernel_.columns;
    for (int64_t k = 0; k < weights_.depth(); k += kPartDepth) {
      const int64_t depth = std::min(kPartDepth, weights_.depth() - k);
      for (int64_t column = 0; column < columns; ++column) {
        fast_.compressed.widen(stored, first_column + column, k, k + round_up(depth, kGroupDepth),
                               widened + column * kPartDepth);
      }
      const PackedMatrix panel =
          PackedMatrix(kernel_, depth, columns).over(reinterpret_cast<std::byte*>(scratch));
      panel.pack({widened, Element::kF32, 0, columns, kPartDepth, depth, 1});
      panel.multiply({.input = context.in<float>(0) + first_row * weights_.depth() + k,
                      .input_offsets = input_offsets,
                      .rows = rows,
                      .output = output,
                      .output_offsets = output_offsets,
                      .epilogue = kUnclamped,
                      .addend = k > 0 ? output : nullptr});
    }
  }

  const CompressedWeights weights_;
  const int64_t rows_;
  const Microkernels& fast_;
  const TileMicrokernel& kernel_;
};

// It holds the weights in panels, if they are constants that meet a quantized input.
class CompressedKernel : public Kernel {
 public:
  CompressedKernel(const ir::Operands& operands, const Target& target) : fast_(target.fast) {
    const auto is_constant = [](const ir::Value& value) {
      return value.data || !value.is_present();
    };
    const std::span stored = std::span(operands.in).subspan(1);
    if (fast_ == nullptr || !quantizes(operands) || !std::ranges::all_of(stored, is_constant))
      return;
    const CompressedWeights weights(operands);
    const ir::Constant sources[] = {stored[0].data, stored[1].data, stored[2].data};
    const CompressedRows rows =
        weights.over(sources[0].data(), sources[1].data(), sources[2].data());
    const int64_t columns = fast_->block_linear.columns;
    layout_ = weights.layout(rows);
    // A single zero point is not in the panels.
    const std::span packed_sources(sources, layout_.has_zero_points ? 3 : 2);
    panels_ = target.weights->pack(
        packed_sources,
        {"blocks", {columns, layout_.bits, layout_.block_depth, layout_.blocks, rows.sign_bit}},
        [&] {
          const int64_t count = ceil_div(weights.rows(), columns);
          Buffer packed(count * weights.panel_bytes(columns));
          const int64_t panel_source = columns * rows.row_bytes;
          const int64_t group = ceil_div(int64_t{1} << 20, panel_source);
          for (int64_t panel = 0; panel < count; ++panel) {
            if (panel > 0 && panel % group == 0)
              target.weights->done_with(
                  sources[0].slice((panel - group) * panel_source, group * panel_source));
            weights.pack_panel(rows, panel, columns,
                               packed.data() + panel * weights.panel_bytes(columns));
          }
          return packed;
        });
  }

  bool has_packed(size_t input) const override { return panels_ && input > 0; }

 protected:
  const Microkernels* const fast_;
  ir::Constant panels_;
  BlockLayout layout_{};
};

class CompressedProduct final : public CompressedKernel {
 public:
  using CompressedKernel::CompressedKernel;

  Step plan(const ir::Operands& operands) const override {
    const CompressedWeights weights(operands);
    const int64_t rows = input_rows(operands);
    const ir::Type element = operands.attributes<ir::Compressed>().element;
    const char* kind = "blocks_";
    Step step;
    if (fast_ == nullptr) {
      step = plan_compressed_reference(operands);
    } else if (quantizes(operands)) {
      step = plan_quantized(weights, rows);
    } else if (rows <= (element == ir::Type::kF32 ? 8 : 4)) {
      kind = "gemv_";
      step = plan_few_rows(weights, rows, *fast_);
    } else {
      kind = "widened_gemm_";
      const WidenedProduct product(weights, rows, *fast_);
      step = {.thread_scratch_bytes = product.thread_bytes(),
              .run = [product](StepContext& context) { product.run(context); }};
    }
    if (fast_ != nullptr) step.kernel = cat(kind, element, "_", fast_->isa);
    step.macs = rows * weights.rows() * weights.depth();
    return step;
  }

 private:
  // So many quantized rows stay in the second-level cache while the panels pass.
  static constexpr int64_t kBandRows = 132;

  Step plan_quantized(const CompressedWeights& weights, int64_t rows) const {
    const int64_t columns = fast_->block_linear.columns;
    const int64_t depth = weights.padded_depth();
    const int64_t row_bytes = depth + depth / kGroupDepth * kInputHeaderBytes;
    return {
        .scratch_bytes = round_up(rows, fast_->block_linear.strip_rows) * row_bytes,
        // It has a padded row or the unpacked panel, and then the panel if that is packed here.
        .thread_scratch_bytes = 2 * columns * depth + (panels_ ? 0 : weights.panel_bytes(columns)),
        .run = [=, this](StepContext& context) { run_quantized(context, weights, rows); }};
  }

  void run_quantized(const StepContext& context, const CompressedWeights& weights,
                     int64_t rows) const {
    const BlockLinearMicrokernels& kernels = fast_->block_linear;
    BlockLayout layout = panels_ ? layout_ : weights.layout(weights.in(context));
    if (rows >= kernels.strip_rows) layout.strip_rows = kernels.strip_rows;
    const int64_t depth = weights.padded_depth();
    // The last strip is filled up with copies of the last row.
    context.parallel(round_up(rows, layout.strip_rows), static_cast<double>(depth),
                     [&](int64_t row, int64_t end, int thread_index) {
                       for (; row < end; ++row) {
                         kernels.quantize(layout,
                                          padded_row(weights, context, std::min(row, rows - 1),
                                                     context.thread_scratch<float>(thread_index)),
                                          row, context.scratch());
                       }
                     });
    const int64_t columns = kernels.columns;
    const int64_t panels = ceil_div(weights.rows(), columns);
    const int64_t panel_bytes = weights.panel_bytes(columns);
    const int64_t band = round_up(ceil_div(rows, ceil_div(rows, kBandRows)), layout.strip_rows);
    const int64_t bands = ceil_div(rows, band);
    const auto cycles = static_cast<double>((band + 6) * columns * depth) / 96;
    context.parallel(bands * panels, cycles, [&](int64_t item, int64_t end, int thread_index) {
      std::byte* scratch = context.thread_scratch(thread_index);
      for (; item < end; ++item) {
        const int64_t panel = item % panels;
        const int64_t row = item / panels * band;
        std::byte* packed =
            panels_ ? panels_.data() + panel * panel_bytes : scratch + 2 * columns * depth;
        if (!panels_) weights.pack_panel(weights.in(context), panel, columns, packed);
        kernels.gemm(layout,
                     {packed, context.scratch(), row, std::min(band, rows - row),
                      context.out<float>() + row * weights.rows() + panel * columns, weights.rows(),
                      std::min(columns, weights.rows() - panel * columns)},
                     scratch);
      }
    });
  }
};

class CompressedGather final : public CompressedKernel {
 public:
  using CompressedKernel::CompressedKernel;

  Step plan(const ir::Operands& operands) const override {
    return {.kernel = "compressed_gather",
            .kind = Step::Kind::kMove,
            .run = [this, weights = CompressedWeights(operands),
                    indices = ir::Typespec(operands.in[0])](StepContext& context) {
              const auto index = [&](int64_t at) {
                return ir::integer_at(indices.type, context.in(0), at);
              };
              in_order(context, indices.elements(), [&](int64_t at) {
                if (index(at) >= -weights.rows() && index(at) < weights.rows()) return;
                fail(ErrorKind::kInvalidInput, "index ", index(at), " is outside an axis of size ",
                     weights.rows());
              });
              context.parallel(indices.elements(), 3.0 * static_cast<double>(weights.depth()),
                               [&](int64_t at, int64_t end, int /*thread_index*/) {
                                 for (; at < end; ++at) {
                                   copy_weights(context, weights,
                                                (index(at) + weights.rows()) % weights.rows(),
                                                context.out<float>() + at * weights.depth());
                                 }
                               });
            }};
  }

 private:
  void copy_weights(const StepContext& context, const CompressedWeights& weights, int64_t row,
                    float* to) const {
    if (panels_) {
      const int64_t columns = fast_->block_linear.columns;
      return weights.unpack_column(layout_,
                                   panels_.data() + row / columns * weights.panel_bytes(columns),
                                   columns, row % columns, to);
    }
    const CompressedRows stored = weights.in(context);
    const int64_t whole = fast_ != nullptr ? weights.depth() / kGroupDepth * kGroupDepth : 0;
    if (whole > 0) fast_->compressed.widen(stored, row, 0, whole, to);
    for (int64_t k = whole; k < weights.depth(); ++k)
      to[k] = unscaled_weight(stored, row, k) * block_scale(stored, row, k / stored.block_depth);
  }
};

template <class Made>
std::unique_ptr<Kernel> make_compressed(const ir::Operands& operands, const Target& target) {
  return std::make_unique<Made>(operands, target);
}

}  // namespace

KernelRows compressed_kernels() {
  return {{&ir::kCompressedProduct, make_compressed<CompressedProduct>},
          {&ir::kCompressedGather, make_compressed<CompressedGather>}};
}

}  // namespace npu::cpu
