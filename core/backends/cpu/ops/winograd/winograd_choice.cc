#include "backends/cpu/ops/winograd/winograd_choice.h"

#include <algorithm>
#include <cstdlib>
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
constexpr int64_t kMostBlockBytes = 2 << 20;
constexpr int64_t kMostWinogradDepth = 2048;
// Transformed weights take 16/9 or 4 times the memory. Only small layers may have the latter.
constexpr int64_t kMostQuadrupledBytes = 4 << 20;
// Bytes grow twice as much again, and their users have less memory to spare.
constexpr int64_t kMostExactBytes = 2 << 20;
// A dynamic height or width is taken to be this.
constexpr int64_t kLikelySide = 56;

// Costs are in the time of one vector's multiply-add.
constexpr double kStoredSumCost = 4;
constexpr double kTransformedTermCost = 9;
constexpr double kExactTermCost = 4;
constexpr double kFetchedByteCost = 0.3;

bool suits_winograd(const ir::Operands& operands) {
  if (!is_op(operands, ir::kConvolution)) return false;
  const ir::Shape& input = operands.in[0].shape;
  const ir::Value& weights = operands.in[1];
  if (!weights.data || input.rank() != 4 || weights.shape.rank() != 4 || weights.elements() == 0) {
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

double count_patches(const ir::Shape& output, int64_t side) {
  const auto along = [&](int axis) {
    return static_cast<double>(
        ceil_div(output[axis] == ir::kDynamic ? kLikelySide : output[axis], side));
  };
  return static_cast<double>(std::max<int64_t>(output[0], 1)) * along(1) * along(2);
}

struct Magnitudes {
  int32_t weight = 0;
  int32_t sum = 0;
};

// Returns the largest centred weight, and the largest sum that any input could give.
Magnitudes measure_filters(const ir::Operands& operands) {
  const ir::Value& weights = operands.in[1];
  const int64_t length = weights.elements() / weights.shape[0];
  const uint8_t flip = weights.type == ir::Type::kS8 ? 0x80 : 0;
  const int32_t centre = signed_weight_zero_point(operands) + 128;
  Magnitudes largest;
  for (int64_t first = 0; first < weights.elements(); first += length) {
    int32_t total = 0;
    for (const uint8_t stored : std::span(weights.data->data<uint8_t>() + first, length)) {
      const int32_t magnitude = std::abs((stored ^ flip) - centre);
      largest.weight = std::max(largest.weight, magnitude);
      total += magnitude;
    }
    largest.sum = std::max(largest.sum, total * UINT8_MAX);
  }
  return largest;
}

}  // namespace

int64_t most_patches(int64_t terms, int64_t term_bytes, int64_t weight_bytes) {
  const int64_t least = weight_bytes > kCachedWeightBytes ? kPatchesToHideWeights : 12;
  return std::min(std::max(kPatchBlockBytes / (terms * term_bytes), least),
                  kMostBlockBytes / (terms * term_bytes));
}

int64_t WinogradForm::block_size(int64_t patches, int threads) const {
  const int64_t most = most_patches(terms(), (depth + gemm->columns) * 4, weight_bytes());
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
  if (operands.in[0].type != ir::Type::kF32 || weights.type != ir::Type::kF32) return std::nullopt;
  const int64_t channels = weights.shape[0];
  const int64_t depth = weights.shape[3];
  const Arithmetic arithmetic(operands);
  const TileMicrokernel& gemm = choose_microkernel(fast, arithmetic, {.columns = channels});
  const int64_t lanes = fast.winograd.lanes;
  const ir::Shape& output = operands.out[0].shape;
  const auto columns = static_cast<double>(round_up(channels, gemm.columns));
  const double vectors = columns / static_cast<double>(lanes);
  // Weights are fetched while others are multiplied, so the slower of the two sets the pace.
  const auto product_cost = [&](double rows, int64_t length) {
    const auto steps = static_cast<double>(length);
    return std::max(rows * vectors * (steps * 100 / gemm.speed + kStoredSumCost),
                    steps * columns * 4 * kFetchedByteCost);
  };

  // A small gain is not worth the memory.
  double least_cost = 0.85 * product_cost(count_patches(output, 1), 9 * depth);
  std::optional<WinogradForm> best;
  for (const WinogradMicrokernel& transforms : std::span(fast.winograd.begin, fast.winograd.end)) {
    const WinogradForm form{&transforms, &gemm, lanes, depth, channels};
    if (transforms.side > 2 && form.weight_bytes() > kMostQuadrupledBytes) continue;
    const double patches = count_patches(output, transforms.side);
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

const ExactWinogradMicrokernel* choose_exact_winograd(const ir::Operands& operands,
                                                      const Int16LinearMicrokernels& int16) {
  if (int16.winograd[0] == nullptr || !suits_winograd(operands)) return nullptr;
  const ir::Shape& output = operands.out[0].shape;
  const int64_t depth = operands.in[1].shape[3];
  const int64_t columns = round_up(operands.in[1].shape[0], int16.winograd[0]->gemm->columns);
  // A vector's multiply-add takes 8 columns and 2 steps of depth.
  const auto product_cost = [&](double rows, int64_t length, double weight_bytes) {
    return static_cast<double>(columns) *
           std::max(rows * (static_cast<double>(ceil_div(length, 2)) + kStoredSumCost) / 8,
                    static_cast<double>(length) * weight_bytes * kFetchedByteCost);
  };
  // Some CPUs multiply bytes a third faster than int16.
  double least_cost = 0.75 * product_cost(count_patches(output, 1), 9 * depth, 1);
  const Magnitudes largest = measure_filters(operands);
  const ExactWinogradMicrokernel* best = nullptr;
  for (const ExactWinogradMicrokernel* size : int16.winograd) {
    if (largest.weight > size->largest_weight || largest.sum > size->largest_sum ||
        size->terms() * depth * columns * 2 > kMostExactBytes)
      continue;
    const double patches = count_patches(output, size->side);
    const auto transformed = static_cast<double>(ceil_div(depth, 16) + ceil_div(columns, 8));
    const double cost = static_cast<double>(size->terms()) *
                        (product_cost(patches, depth, 2) + patches * transformed * kExactTermCost);
    if (cost < least_cost) {
      least_cost = cost;
      best = size;
    }
  }
  return best;
}

}  // namespace npu::cpu
