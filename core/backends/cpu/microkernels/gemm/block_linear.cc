#include "backends/cpu/microkernels/gemm/block_products.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"
#include "backends/cpu/microkernels/simd/vector_math.h"

namespace npu::cpu::NPU_ISA {
namespace {

constexpr int kPanelVectors = kLanes == 4 ? 4 : 2;
constexpr int kPanelColumns = kPanelVectors * kLanes;
// The kernel for many rows takes so much of a panel at once, and keeps two sums for each result.
constexpr int kStripVectors = 2;
constexpr int kStripRows = kLanes == 16 ? 6 : kIsNeon ? 4 : kLanes == 8 ? 3 : 1;

constexpr int kBytesAhead = 4096;

int32_t offset_of(const BlockLayout& layout) { return layout.bits == 8 ? kByteOffset : 0; }

NPU_INLINE Vector<int8_t, 16> in_order_of_quads(Vector<int8_t, 16> x, int bits) {
  if (bits == 4)
    return __builtin_shufflevector(x, x, 0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
  if (bits == 2)
    return __builtin_shufflevector(x, x, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return x;
}

void quantize_blocks(const BlockLayout& shared, const float* row, int8_t* to, InputBlock* blocks) {
  const BlockLayout layout = shared;
  const int32_t zero_point = layout.has_zero_points ? 1 : layout.zero_point - offset_of(layout);
  // The scales are found first, so that their divisions overlap.
  for (int64_t block = 0; block < layout.blocks; ++block) {
    // As integers, NaNs are the largest magnitudes, and so reach the results through the scale.
    S32 magnitudes{};
    for (int64_t at = 0; at < layout.block_depth; at += kLanes)
      magnitudes = max(magnitudes, load<S32>(row + block * layout.block_depth + at) & INT32_MAX);
    blocks[block].scale = bit_cast<float>(fold_lanes<int32_t, kLanes>(magnitudes, kLarger));
  }
  for (InputBlock* block = blocks; block != blocks + layout.blocks; ++block) {
    const float inverse = block->scale > kLeastBlockMagnitude ? 127 / block->scale : 0;
    S32 sums{};
    for (const int8_t* end = to + layout.block_depth; to != end; to += kGroupDepth) {
      struct {
        Vector<int8_t> of[kGroupDepth / kLanes];
      } parts;
      NPU_UNROLL
      for (Vector<int8_t>& part : parts.of) {
        const U32 rounded = bit_cast<U32>(load<F32>(row) * inverse + detail::kRounder);
        const S32 steps = bit_cast<S32>(rounded << 24) >> 24;
        sums += steps;
        part = from_lanes<int8_t>(steps);
        row += kLanes;
      }
      store(to, in_order_of_quads(bit_cast<Vector<int8_t, 16>>(parts), layout.bits));
    }
    *block = {block->scale * (1.0F / 127), -sum_lanes(sums) * zero_point};
  }
}

int64_t header_bytes(const BlockLayout& layout) {
  return kPanelColumns * (layout.has_zero_points ? 5 : 4);
}
int64_t block_bytes(const BlockLayout& layout) {
  return header_bytes(layout) + kPanelColumns * layout.block_depth * layout.bits / 8;
}

// Takes one vector's columns out of a group of the panel.
template <int kBits>
NPU_INLINE void unpack_group(const char* group, int vector, Quads& quads) {
  constexpr int kWords = kBits / 2;
  NPU_UNROLL
  for (int quad = 0; quad < 4; ++quad) {
    const auto words = load<U32>(group + (quad % kWords * kPanelVectors + vector) * kVectorBytes);
    const int shift = quad / kWords * kBits;
    if constexpr (kBits == 8) {
      quads[quad] = words ^ (kByteOffset * 0x01010101U);
    } else if (kIsNeon && shift + kBits == 8) {
      quads[quad] = bit_cast<U32>(bit_cast<Vector<uint8_t, kVectorBytes>>(words) >> shift);
    } else {
      quads[quad] = words >> shift & (((1U << kBits) - 1) * 0x01010101U);
    }
  }
}

// Returns what a block's sums start from, for one row and one vector of columns.
template <bool kHasZeroPoints>
NPU_INLINE S32 start_of_block(const char* header, int vector, int32_t offset,
                              const InputBlock& input) {
  if constexpr (!kHasZeroPoints) return splat<S32>(input.correction);
  const auto zero_points = load<Vector<uint8_t>>(header + 4 * kPanelColumns + vector * kLanes);
  return (to_lanes(zero_points) - offset) * input.correction;
}

NPU_INLINE F32 add_scaled(F32 total, S32 sums, const char* header, int vector,
                          const InputBlock& input) {
  const F32 scales = load<F32>(header + vector * kVectorBytes) * input.scale;
  return fused_multiply_add(convert<F32>(sums), scales, total);
}

template <int kVectors>
NPU_INLINE void store_columns(const F32 (&totals)[kVectors], int64_t columns, float* to) {
  NPU_UNROLL
  for (int vector = 0; vector < kVectors; ++vector, columns -= kLanes, to += kLanes) {
    if (columns < kLanes) return store_first(to, totals[vector], max<int64_t>(columns, 0));
    store(to, totals[vector]);
  }
}

template <int kBits, bool kHasZeroPoints>
void multiply_row(const BlockLayout& layout, const BlockTile& tile, int64_t row) {
  constexpr int kGroupBytes = kPanelColumns * 2 * kBits;
  const int64_t depth = layout.block_depth;
  const auto* weights = static_cast<const char*>(tile.panel);
  const int8_t* inputs = tile.input + row * layout.blocks * depth;
  const InputBlock* input = tile.input_blocks + row * layout.blocks;
  F32 totals[kPanelVectors]{};
  for (const InputBlock* last = input + layout.blocks; input != last; ++input) {
    const char* header = weights;
    weights += kPanelColumns * (kHasZeroPoints ? 5 : 4);
    S32 sums[kPanelVectors];
    NPU_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      sums[vector] =
          start_of_block<kHasZeroPoints>(header, vector, kBits == 8 ? kByteOffset : 0, *input);
      if (!kIsNeon) __builtin_prefetch(header + kBytesAhead + vector * kVectorBytes);
    }
    const int8_t* end = inputs + depth;
    do {
      // Arm's cores find the stream by themselves, and have fewer instructions to spare.
      NPU_UNROLL
      for (int line = 0; !kIsNeon && line < kGroupBytes; line += 64)
        __builtin_prefetch(weights + kBytesAhead + line);
      NPU_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        Quads quads;
        unpack_group<kBits>(weights, vector, quads);
        add_group<kBits == 8>(sums[vector], quads, inputs);
      }
      weights += kGroupBytes;
    } while ((inputs += kGroupDepth) != end);
    NPU_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector)
      totals[vector] = add_scaled(totals[vector], sums[vector], header, vector, *input);
  }
  store_columns(totals, tile.columns, tile.output + row * tile.output_stride);
}

template <class Body>
NPU_INLINE void with_bits(int bits, const Body& body) {
  if (bits == 2) return body.template operator()<2>();
  return bits == 4 ? body.template operator()<4>() : body.template operator()<8>();
}

void block_gemv(const BlockLayout& layout, const BlockTile& tile) {
  with_bits(layout.bits, [&]<int kBits>() {
    const auto multiply =
        layout.has_zero_points ? multiply_row<kBits, true> : multiply_row<kBits, false>;
    for (int64_t row = 0; row < tile.rows; ++row) multiply(layout, tile, row);
  });
}

template <int kBits>
void unpack_strip(const BlockLayout& layout, const char* panel, int first_vector, Quads* to) {
  for (int64_t block = 0; block < layout.blocks; ++block) {
    panel += header_bytes(layout);
    for (int64_t at = 0; at < layout.block_depth;
         at += kGroupDepth, panel += kPanelColumns * 2 * kBits) {
      NPU_UNROLL
      for (int line = 0; !kIsNeon && line < kPanelColumns * 2 * kBits; line += 64)
        __builtin_prefetch(panel + kBytesAhead + line);
      NPU_UNROLL
      for (int vector = 0; vector < kStripVectors; ++vector) {
        Quads quads;
        unpack_group<kBits>(panel, first_vector + vector, quads);
        ManyRows::arrange(quads);
        NPU_UNROLL
        for (int quad = 0; quad < 4; ++quad) (*to)[quad] = quads[quad];
        ++to;
      }
    }
  }
}

template <int kRows, bool kHasBytes, bool kHasZeroPoints>
[[gnu::noinline]] void multiply_strip(const BlockLayout& layout, const BlockTile& tile,
                                      int64_t first_row, int first_vector, const Quads* groups) {
  const int64_t blocks = layout.blocks;
  const int64_t depth = layout.block_depth;
  const int64_t stride = block_bytes(layout);
  const int32_t offset = offset_of(layout);
  const int8_t* inputs[kRows];
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row)
    inputs[row] = tile.input + (first_row + row) * blocks * depth;
  const InputBlock* input = tile.input_blocks + first_row * blocks;
  const auto* header = static_cast<const char*>(tile.panel);
  F32 totals[kRows][kStripVectors]{};
  for (int64_t at = 0; at != blocks * depth; at += depth, header += stride, ++input) {
    S32 sums[kRows][kStripVectors];
    NPU_UNROLL
    for (int cell = 0; cell < kRows * kStripVectors; ++cell) {
      const int row = cell / kStripVectors;
      const int vector = cell % kStripVectors;
      sums[row][vector] = start_of_block<kHasZeroPoints>(header, first_vector + vector, offset,
                                                         input[row * blocks]);
    }
    ManyRows::add_block<kHasBytes>(groups, inputs, at, at + depth, sums);
    NPU_UNROLL
    for (int cell = 0; cell < kRows * kStripVectors; ++cell) {
      const int row = cell / kStripVectors;
      const int vector = cell % kStripVectors;
      keep_in_register(sums[row][vector]);
      totals[row][vector] = add_scaled(totals[row][vector], sums[row][vector], header,
                                       first_vector + vector, input[row * blocks]);
    }
  }
  NPU_UNROLL
  for (int row = 0; row < kRows; ++row) {
    store_columns(totals[row], tile.columns - first_vector * kLanes,
                  tile.output + (first_row + row) * tile.output_stride + first_vector * kLanes);
  }
}

template <bool kHasBytes, bool kHasZeroPoints>
void multiply_strips(const BlockLayout& layout, const BlockTile& tile, int vector,
                     const Quads* groups) {
  // The last rows overlap those before them, which gives the same results again.
  for (int64_t row = 0; row < tile.rows; row += kStripRows) {
    multiply_strip<kStripRows, kHasBytes, kHasZeroPoints>(
        layout, tile, min(row, tile.rows - kStripRows), vector, groups);
  }
}

void block_gemm(const BlockLayout& layout, const BlockTile& tile, void* scratch) {
  if (tile.rows < max(kStripRows, 2)) return block_gemv(layout, tile);
  auto* groups = static_cast<Quads*>(scratch);
  const auto multiply =
      layout.bits == 8
          ? (layout.has_zero_points ? multiply_strips<kSumsInWords, true>
                                    : multiply_strips<kSumsInWords, false>)
          : (layout.has_zero_points ? multiply_strips<false, true> : multiply_strips<false, false>);
  for (int vector = 0; vector * kLanes < tile.columns; vector += kStripVectors) {
    with_bits(layout.bits, [&]<int kBits>() {
      unpack_strip<kBits>(layout, static_cast<const char*>(tile.panel), vector, groups);
    });
    multiply(layout, tile, vector, groups);
  }
}

}  // namespace

constinit const BlockLinearMicrokernels block_linear_family{kPanelColumns, quantize_blocks,
                                                            block_gemm};

}  // namespace npu::cpu::NPU_ISA
