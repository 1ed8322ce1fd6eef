#include "backends/cpu/ops/winograd/winograd_choice.h"

#include <algorithm>
#include <span>

#include "backends/cpu/ops/conv/packing.h"

namespace npu::cpu {
namespace {

// A block's terms and accumulators take about so much, to stay in the second-level cache.
constexpr int64_t kPatchBlockBytes = 192 << 10;
// Every block reads all the weights. Past this size they come from memory each time, and it takes
// so many patches to hide that behind the arithmetic.
constexpr int64_t kCachedWeightBytes = 256 << 10;
constexpr int64_t kPatchesToHideWeights = 32;
// Bounds a thread's scratch memory, and the time of one panel of a block: the wait for a cancel.
constexpr int64_t kMostBlockTerms = 1 << 19;
constexpr int64_t kMostWinogradDepth = 2048;
// Transformed weights take 16/9 or 4 times the memory. Only small layers may have the latter.
constexpr int64_t kMostQuadrupledBytes = 4 << 20;
// A dynamic height or width is taken to be this.
constexpr int64_t kLikelySide = 56;

// Costs are in the time of one vector's multiply-add.
constexpr double kStoredSumCost = 4;
constexpr double kTransformedTermCost = 9;
constexpr double kFetchedByteCost = 0.3;

bool suits_winograd(const ir::Operands& operands) {
  if (!is_op(operands, ir::kConvolution)) return false;
  const ir::Shape& input = operands.in[0].shape;
  const ir::Value& weights = operands.in[1];
  if (operands.in[0].type != ir::Type::kF32 || weights.type != ir::Type::kF32 || !weights.data ||
      input.rank() != 4 || weights.shape.rank() != 4 || weights.elements() == 0) {
    return false;
  }
  const ir::Window& window = operands.attributes<ir::Linear>().window;
  const auto is_dense = [](const ir::Slide& slide) {
    return slide.stride == 1 && slide.dilation == 1;
  };
  const bool has_fed_bias = operands.node->input(2) != ir::kAbsent && !operands.in[2].data;
  return weights.shape[1] == 3 && weights.shape[2] == 3 && weights.shape[3] == input[3] &&
         input[3] <= kMostWinogradDepth && is_dense(window.rows) && is_dense(window.columns) &&
         !has_fed_bias;
}

}  // namespace

int64_t WinogradForm::block_size(int64_t patches, int threads) const {
  const int64_t least = weight_bytes() > kCachedWeightBytes ? kPatchesToHideWeights : 12;
  const int64_t most =
      std::min(std::max(kPatchBlockBytes / (terms() * (depth + gemm->columns) * 4), least),
               kMostBlockTerms / (terms() * depth));
  int64_t blocks = std::max<int64_t>(ceil_div(patches, most), 1);
  // Threads that share a block each transform it, so they are better off with blocks of their own,
  // unless that has them all fetch all the weights.
  if (blocks > 1 || panels() < threads) blocks = round_up(blocks, threads);
  const int64_t even = std::max<int64_t>(ceil_div(patches, blocks), 1);
  return blocks > 4 * threads ? std::min(round_up(even, gemm->rows), most) : even;
}

std::optional<WinogradForm> choose_winograd(const ir::Operands& operands,
                                            const Microkernels& fast) {
  if (fast.winograd.begin == fast.winograd.end || !suits_winograd(operands)) return std::nullopt;
  const ir::Value& weights = operands.in[1];
  const int64_t channels = weights.shape[0];
  const int64_t depth = weights.shape[3];
  const Arithmetic arithmetic(operands);
  const TileMicrokernel& gemm = choose_microkernel(fast, arithmetic, {.columns = channels});
  const int64_t lanes = fast.winograd.lanes;
  const ir::Shape& output = operands.out[0].shape;
  const auto patches_of = [&](int64_t side) {
    const auto along = [&](int axis) {
      return static_cast<double>(
          ceil_div(output[axis] == ir::kDynamic ? kLikelySide : output[axis], side));
    };
    return static_cast<double>(std::max<int64_t>(output[0], 1)) * along(1) * along(2);
  };
  const auto columns = static_cast<double>(round_up(channels, gemm.columns));
  const double vectors = columns / static_cast<double>(lanes);
  // Weights are fetched while others are multiplied, so the slower of the two sets the pace.
  const auto product_cost = [&](double rows, int64_t length) {
    const auto steps = static_cast<double>(length);
    return std::max(rows * vectors * (steps * 100 / gemm.speed + kStoredSumCost),
                    steps * columns * 4 * kFetchedByteCost);
  };

  // A small gain is not worth the memory.
  double least_cost = 0.85 * product_cost(patches_of(1), 9 * depth);
  std::optional<WinogradForm> best;
  for (const WinogradMicrokernel& transforms : std::span(fast.winograd.begin, fast.winograd.end)) {
    const WinogradForm form{&transforms, &gemm, lanes, depth, channels};
    if (transforms.side > 2 && form.weight_bytes() > kMostQuadrupledBytes) continue;
    const double patches = patches_of(transforms.side);
    const auto transformed =
        static_cast<double>(ceil_div(depth, lanes) + ceil_div(channels, lanes));
    const double cost =
        static_cast<double>(form.terms()) *
        (product_cost(patches, depth) + patches * transformed * kTransformedTermCost);
    if (cost < least_cost) {
      least_cost = cost;
      best = form;
    }
  }
  return best;
}

}  // namespace npu::cpu
