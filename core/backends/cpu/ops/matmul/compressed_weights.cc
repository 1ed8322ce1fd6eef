#include "backends/cpu/ops/matmul/compressed_weights.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

static_assert(ir::Compressed::kBlockMultiple == kGroupDepth);

constexpr float kUnitScale = 1;
constexpr uint8_t kNoZeroPoint = 0;

WeightFormat format_of(ir::Type element) {
  if (element == ir::Type::kF16) return WeightFormat::kF16;
  if (element == ir::Type::kBF16) return WeightFormat::kBF16;
  if (element == ir::Type::kF32) return WeightFormat::kF32;
  const int bits = ir::bit_width(element);
  return bits == 2 ? WeightFormat::k2Bits : bits == 4 ? WeightFormat::k4Bits : WeightFormat::k8Bits;
}

uint8_t unsigned_zero_point(const CompressedRows& weights, int64_t row, int64_t block) {
  return weights.zero_points[(row * weights.blocks + block) * weights.zero_point_step] +
         weights.sign_bit;
}

template <class T>
T read_unaligned(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace

CompressedWeights::CompressedWeights(const ir::Operands& operands) {
  const auto& compressed = operands.attributes<ir::Compressed>();
  bits_ = ir::bit_width(compressed.element);
  rows_ = operands.in[1].shape[0];
  depth_ = compressed.depth;
  const auto step_of = [&](size_t input) { return operands.in[input].elements() > 1 ? 1 : 0; };
  plain_ = {.format = format_of(compressed.element),
            .row_bytes = operands.in[1].byte_size() / rows_,
            .blocks = ceil_div(depth_, compressed.block),
            .block_depth = compressed.block,
            .sign_bit = static_cast<uint8_t>(
                ir::is_signed_integer(compressed.element) ? 1 << (bits_ - 1) : 0),
            .scale_step = step_of(2),
            .zero_point_step = step_of(3)};
}

CompressedRows CompressedWeights::over(const void* weights, const void* scales,
                                       const void* zero_points) const {
  CompressedRows rows = plain_;
  rows.data = static_cast<const uint8_t*>(weights);
  rows.scales = scales != nullptr ? static_cast<const float*>(scales) : &kUnitScale;
  rows.zero_points =
      zero_points != nullptr ? static_cast<const uint8_t*>(zero_points) : &kNoZeroPoint;
  return rows;
}

BlockLayout CompressedWeights::layout(const CompressedRows& weights) const {
  return {bits_, plain_.blocks, plain_.block_depth, plain_.zero_point_step != 0,
          unsigned_zero_point(weights, 0, 0)};
}

void CompressedWeights::pack_panel(const CompressedRows& weights, int64_t panel, int64_t columns,
                                   std::byte* to) const {
  const int64_t first = panel * columns;
  const int64_t count = std::min(columns, rows_ - first);
  if (count < columns) std::memset(to, 0, panel_bytes(columns));
  const int64_t words = weights.block_depth * bits_ / 32;
  const uint32_t signs = weights.sign_bit * (UINT32_MAX / ((1U << bits_) - 1));
  for (int64_t block = 0; block < weights.blocks; ++block, to += block_bytes(columns)) {
    std::byte* integers = to + columns * (4 + weights.zero_point_step);
    for (int64_t column = 0; column < count; ++column) {
      const float scale = block_scale(weights, first + column, block);
      std::memcpy(to + 4 * column, &scale, 4);
      if (weights.zero_point_step != 0) {
        to[4 * columns + column] = std::byte{unsigned_zero_point(weights, first + column, block)};
      }
      const uint8_t* from = weights.data + (first + column) * weights.row_bytes + 4 * block * words;
      for (int64_t word = 0; word < words; ++word) {
        const uint32_t packed = read_unaligned<uint32_t>(from + 4 * word) ^ signs;
        std::memcpy(integers + 4 * (word * columns + column), &packed, 4);
      }
    }
  }
}

void CompressedWeights::unpack_column(const BlockLayout& layout, const std::byte* panel,
                                      int64_t columns, int64_t column, float* to) const {
  const float* last = to + depth_;
  const int32_t mask = (1 << bits_) - 1;
  for (; to < last; panel += block_bytes(columns)) {
    const auto scale = read_unaligned<float>(panel + 4 * column);
    const int32_t zero_point = layout.has_zero_points
                                   ? static_cast<int32_t>(panel[4 * columns + column])
                                   : layout.zero_point;
    const std::byte* word = panel + columns * (4 + plain_.zero_point_step) + 4 * column;
    for (const float* end = to + std::min<int64_t>(layout.block_depth, last - to); to < end;
         word += 4 * columns) {
      const auto packed = read_unaligned<int32_t>(word);
      for (int shift = 0; shift < 32 && to < end; shift += bits_)
        *to++ = static_cast<float>((packed >> shift & mask) - zero_point) * scale;
    }
  }
}

float unscaled_weight(const CompressedRows& weights, int64_t row, int64_t k) {
  const uint8_t* from = weights.data + row * weights.row_bytes;
  if (weights.format == WeightFormat::kF32) return read_unaligned<float>(from + 4 * k);
  if (weights.format > WeightFormat::k8Bits) {
    return ir::decode_float(weights.format == WeightFormat::kF16 ? ir::Type::kF16 : ir::Type::kBF16,
                            read_unaligned<uint16_t>(from + 2 * k));
  }
  const int bits = 2 << static_cast<int>(weights.format);
  const int integer = (from[k * bits / 8] >> (k * bits % 8) & ((1 << bits) - 1)) ^ weights.sign_bit;
  return static_cast<float>(integer - unsigned_zero_point(weights, row, k / weights.block_depth));
}

}  // namespace npu::cpu
