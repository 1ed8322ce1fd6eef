#include "backends/cpu/microkernels/gemm/block_products.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"
#include "backends/cpu/microkernels/simd/vector_math.h"

namespace npu::cpu::NPU_ISA {
namespace {

constexpr int kPanelVectors = kLanes == 4 ? 4 : 2;
constexpr int kPanelColumns = kPanelVectors * kLanes;
constexpr int kBytesAhead = 4096;

int32_t offset_of(const BlockLayout& layout) { return layout.bits == 8 ? kByteOffset : 0; }

NPU_INLINE Vector<int8_t, 16> in_order_of_quads(Vector<int8_t, 16> x, int bits) {
  if (bits == 4)
    return __builtin_shufflevector(x, x, 0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
  if (bits == 2)
    return __builtin_shufflevector(x, x, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return x;
}

// Each block of a strip has its rows' scales, then their corrections, and then their integers, a
// group of each row in turn. A correction makes up for the weights' zero point; if each block has
// its own, it is multiplied by that.
template <int kRows, int kJoined>
void quantize_into_strip(const BlockLayout& shared, const float* row, int64_t index, void* input) {
  using Halves = Vector<uint64_t, 2>;
  constexpr int kFactorBytes = 4 * kJoined * kRows;
  const BlockLayout layout = shared;
  const int32_t zero_point = layout.has_zero_points ? 1 : layout.zero_point - offset_of(layout);
  const int64_t stride = 2 * kFactorBytes + kRows * layout.block_depth;
  const int64_t place = index % kRows;
  char* const strip = static_cast<char*>(input) + index / kRows * layout.blocks * stride;
  char* scale = strip + 4 * kJoined * place;
  // The scales are found first, so that their divisions overlap.
  for (int64_t block = 0; block < layout.blocks; ++block) {
    // As integers, NaNs are the largest magnitudes, and so reach the results through the scale.
    S32 magnitudes{};
    for (int64_t at = 0; at < layout.block_depth; at += kGroupDepth) {
      NPU_UNROLL
      for (int lane = 0; lane < kGroupDepth; lane += kLanes)
        magnitudes =
            max(magnitudes, load<S32>(row + block * layout.block_depth + at + lane) & INT32_MAX);
    }
    store(scale + block * stride, fold_lanes<int32_t, kLanes>(magnitudes, kLarger));
  }
  char* to = strip + place / kJoined * kJoined * kGroupDepth + place % kJoined * 8;
  for (int64_t block = 0; block < layout.blocks; ++block, scale += stride) {
    const auto largest = load<float>(scale);
    const float inverse = largest > kLeastBlockMagnitude ? 127 / largest : 0;
    S32 sums{};
    to += 2 * kFactorBytes;
    for (const float* end = row + layout.block_depth; row != end; to += kRows * kGroupDepth) {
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
      const auto group =
          (Halves)in_order_of_quads(bit_cast<Vector<int8_t, 16>>(parts), layout.bits);
      if constexpr (kJoined == 1) {
        store(to, group);
      } else {
        store(to, group[0]);
        store(to + kGroupDepth, group[1]);
      }
    }
    NPU_UNROLL
    for (int copy = 0; copy < kJoined; ++copy) {
      store(scale + 4 * copy, largest * (1.0F / 127));
      store(scale + 4 * copy + kFactorBytes, -sum_lanes(sums) * zero_point);
    }
  }
}

void quantize_blocks(const BlockLayout& layout, const float* row, int64_t index, void* input) {
  (layout.strip_rows == 1
       ? quantize_into_strip<1, 1>
       : quantize_into_strip<kStripRows, BlockSums::kJoined>)(layout, row, index, input);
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

NPU_INLINE S32 zero_points_of(const char* header, int vector, int32_t offset) {
  return to_lanes(load<Vector<uint8_t>>(header + 4 * kPanelColumns + vector * kLanes)) - offset;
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
  const char* inputs =
      static_cast<const char*>(tile.input) + (tile.first_row + row) * layout.blocks * (8 + depth);
  F32 totals[kPanelVectors]{};
  for (const char* last = inputs + layout.blocks * (8 + depth); inputs != last;) {
    const auto scale = load<float>(inputs);
    const auto correction = splat<S32>(load<int32_t>(inputs + 4));
    inputs += 8;
    const char* header = weights;
    weights += kPanelColumns * (kHasZeroPoints ? 5 : 4);
    S32 sums[kPanelVectors];
    NPU_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      sums[vector] = correction;
      if (kHasZeroPoints)
        sums[vector] *= zero_points_of(header, vector, kBits == 8 ? kByteOffset : 0);
      if (!kIsNeon) __builtin_prefetch(header + kBytesAhead + vector * kVectorBytes);
    }
    const char* end = inputs + depth;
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
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      totals[vector] =
          fused_multiply_add(convert<F32>(sums[vector]),
                             load<F32>(header + vector * kVectorBytes) * scale, totals[vector]);
    }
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

// Each block becomes its zero points if it has any, its groups with a byte for each weight, and its
// scales, all as BlockSums reads them.
template <int kBits>
void unpack_strip(const BlockLayout& shared, const char* panel, int first_vector, U32* to) {
  const BlockLayout layout = shared;
  const auto put_factors = [&](const auto& of_vector) NPU_INLINE_LAMBDA {
    NPU_UNROLL
    for (int part = 0; part < BlockSums::kAcross; ++part)
      *to++ = BlockSums::column_factors(
          bit_cast<U32>(of_vector(first_vector + part / BlockSums::kJoined)),
          part % BlockSums::kJoined);
  };
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const char* header = panel;
    panel += kPanelColumns * (layout.has_zero_points ? 5 : 4);
    if (layout.has_zero_points)
      put_factors([&](int vector) { return zero_points_of(header, vector, offset_of(layout)); });
    for (int64_t at = 0; at < layout.block_depth;
         at += kGroupDepth, panel += kPanelColumns * 2 * kBits) {
      NPU_UNROLL
      for (int line = 0; !kIsNeon && line < kPanelColumns * 2 * kBits; line += 64)
        __builtin_prefetch(panel + kBytesAhead + line);
      NPU_UNROLL
      for (int vector = 0; vector < kStripVectors; ++vector) {
        Quads quads;
        unpack_group<kBits>(panel, first_vector + vector, quads);
        BlockSums::arrange(quads);
        NPU_UNROLL
        for (const U32 quad : quads) *to++ = quad;
      }
    }
    put_factors([&](int vector) { return load<F32>(header + vector * kVectorBytes); });
  }
}

// kDepth is that of a block, or 0 for any.
template <int kDepth, bool kHasBytes, bool kHasZeroPoints>
[[gnu::noinline]] void multiply_strip(const BlockLayout& layout, const BlockTile& tile,
                                      int64_t first_row, int first_vector, const char* weights) {
  reads_any_memory();
  constexpr int kDown = BlockSums::kDown;
  constexpr int kAcross = BlockSums::kAcross;
  constexpr int kGroups = kDepth != 0 ? kDepth / kGroupDepth : 1;
  constexpr int kFactorBytes = 4 * BlockSums::kJoined * kStripRows;
  const int64_t depth = kDepth != 0 ? kDepth : layout.block_depth;
  const int64_t strip_bytes = layout.blocks * (2 * kFactorBytes + kStripRows * depth);
  const char* inputs = static_cast<const char*>(tile.input) +
                       (tile.first_row + first_row) / kStripRows * strip_bytes;
  F32 totals[kDown][kAcross]{};
  for (const char* last = inputs + strip_bytes; inputs != last;) {
    const char* factors = inputs;
    inputs += 2 * kFactorBytes;
    S32 sums[kDown][kAcross];
    NPU_UNROLL
    for (int across = 0; across < kAcross; ++across) {
      // Loading two sums again takes one instruction, where copying them takes two.
      if constexpr (BlockSums::kJoined > 1) asm volatile("" : "+r"(factors));
      S32 corrections[kDown];
      BlockSums::row_factors(factors + kFactorBytes, corrections);
      NPU_UNROLL
      for (int down = 0; down < kDown; ++down) {
        sums[down][across] = corrections[down];
        if (kHasZeroPoints) sums[down][across] *= load<S32>(weights + across * kVectorBytes);
      }
    }
    if (kHasZeroPoints) weights += kAcross * kVectorBytes;
    int64_t at = 0;
    do {
      NPU_UNROLL
      for (int group = 0; group < kGroups; ++group, at += kGroupDepth)
        BlockSums::add<kHasBytes>(weights, inputs, sums);
    } while (at != depth);
    F32 column_scales[kAcross];
    take_scales(weights, column_scales);
    NPU_UNROLL
    for (int cell = 0; cell < kDown * kAcross; ++cell) {
      const int down = cell / kAcross;
      const int across = cell % kAcross;
      S32 sum = sums[down][across];
      keep_in_register(sum);
      F32 row_scales[kDown];
      BlockSums::row_factors(factors, row_scales);
      const F32 scales = column_scales[across] * row_scales[down];
      totals[down][across] = fused_multiply_add(convert<F32>(sum), scales, totals[down][across]);
    }
  }
  const int64_t rows = tile.rows - first_row;
  const int64_t columns = tile.columns - first_vector * kLanes;
  const int64_t stride = tile.output_stride;
  float* output = tile.output + first_row * stride + first_vector * kLanes;
  NPU_UNROLL
  for (int row = 0; row < kStripRows; ++row) {
    const F32 results[] = {BlockSums::result(totals, row, 0), BlockSums::result(totals, row, 1)};
    if (row < rows) store_columns(results, columns, output + row * stride);
  }
}

template <int kDepth, bool kHasBytes>
auto strip_kernel(const BlockLayout& layout) {
  return layout.has_zero_points ? multiply_strip<kDepth, kHasBytes, true>
                                : multiply_strip<kDepth, kHasBytes, false>;
}

void block_gemm(const BlockLayout& layout, const BlockTile& tile, void* scratch) {
  if (layout.strip_rows == 1) return block_gemv(layout, tile);
  // Blocks of 32 are by far the most common. Without a byte product, unrolling them would spill.
  auto multiply = strip_kernel<0, false>(layout);
  if constexpr (kSumsInWords) {
    if (layout.bits == 8) multiply = strip_kernel<0, true>(layout);
  } else if (layout.block_depth == 32) {
    multiply = strip_kernel<32, false>(layout);
  }
  for (int vector = 0; vector * kLanes < tile.columns; vector += kStripVectors) {
    with_bits(layout.bits, [&]<int kBits>() {
      unpack_strip<kBits>(layout, static_cast<const char*>(tile.panel), vector,
                          static_cast<U32*>(scratch));
    });
    for (int64_t row = 0; row < tile.rows; row += kStripRows)
      multiply(layout, tile, row, vector, static_cast<const char*>(scratch));
  }
}

}  // namespace

constinit const BlockLinearMicrokernels block_linear_family{kPanelColumns, kStripRows,
                                                            quantize_blocks, block_gemm};

}  // namespace npu::cpu::NPU_ISA
