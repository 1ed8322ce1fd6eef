#include "backends/cpu/ops/reduce/axis_reduce.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

constexpr PoolBounds kUnbounded{
    .min = -ir::Activation::kInfinity, .max = ir::Activation::kInfinity, .max_byte = UINT8_MAX};

// One pass that folds each piece of each line, giving [outer, pieces, inner]. Long lines are cut so
// that threads can share them. The cuts follow from the shape alone, and so do float results.
// A piece's length is a power of two, so that a float holds its sum of equal values exactly.
struct FoldPass {
  static constexpr int64_t kPieceElements = int64_t{1} << 15;

  explicit FoldPass(const Lines& lines)
      : lines(lines),
        piece_length(std::min<int64_t>(
            lines.length,
            kPieceElements / std::bit_ceil<uint64_t>(std::min(lines.inner, kChannelBlock)))),
        pieces(ceil_div(lines.length, piece_length)) {}

  // The lines of partial results.
  Lines partials() const { return {lines.outer, pieces, lines.inner}; }
  int64_t results() const { return lines.count() * pieces; }

  // Calls fold(windows, from, to) with offsets into the input and the results.
  void run(const StepContext& context,
           FunctionRef<void(const Windows&, int64_t, int64_t)> fold) const {
    const int64_t blocks = ceil_div(lines.inner, kChannelBlock);
    const int64_t elements = piece_length * std::min(lines.inner, kChannelBlock);
    const double cycles = static_cast<double>(elements) / 4 + 10;
    context.parallel(blocks * pieces * lines.outer, cycles, [&](int64_t item, int64_t end, int) {
      while (item < end) {
        const int64_t channel = item / (lines.outer * pieces) * kChannelBlock;
        const int64_t result = item % (lines.outer * pieces);
        const int64_t first = result % pieces * piece_length;
        const Windows windows{
            .count = pieces == 1 ? std::min(end - item, lines.outer - result) : 1,
            .step = lines.length * lines.inner,
            .columns = std::min(piece_length, lines.length - first),
            .cell_stride = lines.inner,
            .channels = std::min(kChannelBlock, lines.inner - channel),
        };
        fold(windows, result / pieces * windows.step + first * lines.inner + channel,
             result * lines.inner + channel);
        item += windows.count;
      }
    });
  }

  Lines lines;
  int64_t piece_length;
  int64_t pieces;
};

// Folds the input, and then the partial results, until one is left of each line.
// fold(windows, from, to, is_last) works on elements of `width` bytes.
template <class Fold>
Step plan_passes(const Lines& lines, int64_t width, const Fold& fold) {
  Step step;
  for (FoldPass pass(lines); pass.pieces > 1; pass = FoldPass(pass.partials())) {
    step.scratch_bytes += pass.results() * width;
  }
  step.run = [=](StepContext& context) {
    const std::byte* in = context.in(0);
    std::byte* spare = context.scratch();
    for (FoldPass pass(lines);; pass = FoldPass(pass.partials())) {
      const bool is_last = pass.pieces == 1;
      std::byte* out = is_last ? context.out() : spare;
      pass.run(context, [&](const Windows& windows, int64_t from, int64_t to) {
        fold(windows, in + from * width, out + to * width, is_last);
      });
      if (is_last) return;
      in = spare;
      spare += pass.results() * width;
    }
  };
  return step;
}

}  // namespace

Step named(Step step, const ir::Operands& operands, const Microkernels* fast) {
  step.kernel = cat(ir::traits_of(*operands.node).name, "_",
                    fast == nullptr ? "reference" : cat(operands.in[0].type, "_", fast->isa));
  return step;
}

PoolBounds pool_bounds(const ir::Activation& activation, const ir::Value& output) {
  if (output.type == ir::Type::kF32) return {.min = activation.min, .max = activation.max};
  const uint8_t flip = sign_flip(output.type);
  const ir::IntegerRange range = activation.range_in(output);
  return {.flip = flip,
          .min_byte = static_cast<uint8_t>(range.min + flip),
          .max_byte = static_cast<uint8_t>(range.max + flip)};
}

Step plan_float_sums(const Lines& lines, double scale, const Microkernels& fast) {
  const auto fold = [&fast, scale](const Windows& windows, const void* in, void* out,
                                   bool is_last) {
    PoolBounds bounds = kUnbounded;
    bounds.scale = is_last ? scale : 1;
    if (windows.cell_stride == 1) {
      fast.rows.sum_f32(static_cast<const float*>(in), windows.count, windows.columns, bounds.scale,
                        static_cast<float*>(out));
    } else {
      fast.pool.sum_f32(windows, bounds, in, out);
    }
  };
  return plan_passes(lines, sizeof(float), fold);
}

Step plan_row_extremes(const Lines& lines, float sign, const Microkernels& fast) {
  const auto fold = [&fast, sign](const Windows& windows, const void* in, void* out, bool) {
    fast.rows.extreme_f32(static_cast<const float*>(in), windows.count, windows.columns, sign,
                          static_cast<float*>(out));
  };
  return plan_passes(lines, sizeof(float), fold);
}

Step plan_extremes(const Lines& lines, const ir::Value& output, bool is_max,
                   const Microkernels& fast) {
  const auto pool = output.type == ir::Type::kF32 ? (is_max ? fast.pool.max_f32 : fast.pool.min_f32)
                                                  : fast.pool.max_8;
  PoolBounds bounds = kUnbounded;
  // Flipping every bit of a byte reverses the order.
  bounds.flip = sign_flip(output.type) ^ (is_max ? 0 : UINT8_MAX);
  return plan_passes(lines, ir::byte_width(output.type),
                     [=](const Windows& windows, const void* in, void* out, bool) {
                       pool(windows, bounds, in, out);
                     });
}

Step plan_byte_sums(const Lines& lines, ir::Type type, SumFinisher finish,
                    const Microkernels& fast) {
  const FoldPass pass(lines);
  const uint8_t flip = sign_flip(type);
  const auto run = [pass, flip, &fast, finish = std::move(finish)](StepContext& context) {
    const auto* in = context.in<uint8_t>(0);
    auto* partials = context.scratch<int32_t>();
    pass.run(context, [&](const Windows& windows, int64_t from, int64_t to) {
      if (windows.cell_stride == 1) {
        fast.rows.sum_8(in + from, windows.count, windows.columns, flip, partials + to);
      } else {
        fast.pool.sum_8(windows, {.flip = flip}, in + from, partials + to);
      }
    });

    const Lines pieces = pass.partials();
    const double cycles = static_cast<double>(pieces.length) + 10;
    context.parallel(pieces.count(), cycles, [&](int64_t first, int64_t end, int) {
      const int64_t raised = flip * pass.lines.length;
      std::array<int64_t, kChannelBlock> sums;
      for (; first < end; first += kChannelBlock) {
        const int64_t count = std::min(kChannelBlock, end - first);
        if (pieces.length == 1) {
          for (int64_t index = 0; index < count; ++index) {
            sums[index] = partials[first + index] - raised;
          }
        } else {
          for (int64_t index = 0; index < count; ++index) {
            const int32_t* line = partials + pieces.start(first + index);
            sums[index] = -raised;
            for (int64_t piece = 0; piece < pieces.length; ++piece) {
              sums[index] += line[piece * pieces.inner];
            }
          }
        }
        finish(sums.data(), count);
        std::copy_n(sums.begin(), count, context.out<uint8_t>() + first);
      }
    });
  };
  return {.scratch_bytes = pass.results() * int64_t{sizeof(int32_t)}, .run = run};
}

}  // namespace npu::cpu
