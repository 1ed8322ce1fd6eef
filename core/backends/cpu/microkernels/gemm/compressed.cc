#include "backends/cpu/microkernels/gemm/tile_rows.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/halves.h"
#include "backends/cpu/microkernels/simd/lanes.h"

namespace npu::cpu::NPU_ISA {
namespace {

constexpr int kGroupVectors = kGroupDepth / kLanes;
using GroupBytes = Vector<uint8_t, kGroupDepth>;

// Splits each of the first eight bytes into two fields of kBits.
template <int kBits>
NPU_INLINE GroupBytes split_bytes(GroupBytes bytes) {
  const auto high = bit_cast<GroupBytes>(bit_cast<Vector<uint16_t, 8>>(bytes) >> kBits);
  return __builtin_shufflevector(bytes, high, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7,
                                 23) &
         uint8_t{(1 << kBits) - 1};
}

template <int kBits>
NPU_INLINE GroupBytes load_integers(const uint8_t* from) {
  if constexpr (kBits == 8) return load<GroupBytes>(from);
  if constexpr (kBits == 4) {
    return split_bytes<4>(bit_cast<GroupBytes>(Vector<uint64_t, 2>{load<uint64_t>(from), 0}));
  }
  return split_bytes<2>(
      split_bytes<4>(bit_cast<GroupBytes>(Vector<uint32_t, 4>{load<uint32_t>(from), 0, 0, 0})));
}

template <WeightFormat kFormat>
struct Widener {
  static constexpr int kBits = kFormat == WeightFormat::kF32   ? 32
                               : kFormat >= WeightFormat::kF16 ? 16
                                                               : 2 << static_cast<int>(kFormat);
  static constexpr int kGroupBytes = kGroupDepth * kBits / 8;

  // A byte in the low bits of this float's mantissa adds its own value.
  static constexpr float kWholeNumbers = 0x1p23F;

  NPU_INLINE static float offset_of(const CompressedRows& weights, int64_t block) {
    if constexpr (kBits > 8) return 0;
    const auto zero_point = weights.zero_points[block * weights.zero_point_step] + weights.sign_bit;
    return kWholeNumbers + static_cast<uint8_t>(zero_point);
  }

  // Gives a group's weights, less their zero point.
  NPU_INLINE static void widen(const uint8_t* from, uint8_t sign_bit, float offset,
                               F32 (&to)[kGroupVectors]) {
    if constexpr (kBits <= 8) {
      const GroupBytes integers = load_integers<kBits>(from) ^ sign_bit;
      for_each_index<kGroupVectors>(
          [&]<int kAt>() NPU_INLINE_LAMBDA { to[kAt] = as_whole_numbers<kAt>(integers) - offset; });
    } else {
      NPU_UNROLL
      for (int at = 0; at < kGroupVectors; ++at, from += kLanes * kBits / 8) {
        if constexpr (kFormat == WeightFormat::kF32) {
          to[at] = load<F32>(from);
        } else if constexpr (kFormat == WeightFormat::kF16) {
          to[at] = from_half(load<Vector<int16_t>>(from));
        } else {
          to[at] = bit_cast<F32>(bit_cast<U32>(to_lanes(load<Vector<int16_t>>(from))) << 16);
        }
      }
    }
  }

  template <int kAt>
  NPU_INLINE static F32 as_whole_numbers(GroupBytes integers) {
    constexpr auto kExponent = __builtin_bit_cast(uint32_t, kWholeNumbers);
#ifdef NPU_NEON
    const U32 places = U32{0, 1, 2, 3} + (0xFFFFFF00U + 4 * kAt);
    const U32 lanes = (U32)vqtbl1q_u8(integers, (uint8x16_t)places);
#else
    struct Parts {
      Vector<uint8_t> of[kGroupVectors];
    };
    const auto lanes = bit_cast<U32>(to_lanes(bit_cast<Parts>(integers).of[kAt]));
#endif
    return bit_cast<F32>(lanes | kExponent);
  }

  static void widen_part(const CompressedRows& weights, int64_t row, int64_t first, int64_t end,
                         float* to) {
    const uint8_t* from = weights.data + row * weights.row_bytes + first * kBits / 8;
    const uint8_t sign_bit = weights.sign_bit;
    for (int64_t block = first / weights.block_depth; first < end; ++block) {
      const int64_t index = row * weights.blocks + block;
      const float scale = weights.scales[index * weights.scale_step];
      const float offset = offset_of(weights, index);
      for (const int64_t stop = min(end, (block + 1) * weights.block_depth); first < stop;
           first += kGroupDepth, from += kGroupBytes) {
        F32 group[kGroupVectors];
        widen(from, sign_bit, offset, group);
        NPU_UNROLL
        for (int at = 0; at < kGroupVectors; ++at, to += kLanes) store(to, group[at] * scale);
      }
    }
  }

  // A group has a lane for each of its elements, so the order of sums is that of any vector's
  // width.
  template <int kRows>
  NPU_INLINE static void dot_rows(const CompressedRows& weights, int64_t first, const float* vector,
                                  float* products) {
    const int64_t row_bytes = weights.row_bytes;
    const uint8_t* from = weights.data + first * row_bytes;
    // The rows that come next are fetched in order, as fast as these are used.
    const uint8_t* ahead = from + kRows * row_bytes + 1024;
    F32 totals[kRows][kGroupVectors]{};
    for (int64_t block = 0; block < weights.blocks; ++block) {
      float offsets[kRows];
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row)
        offsets[row] = offset_of(weights, (first + row) * weights.blocks + block);
      F32 sums[kRows][kGroupVectors]{};
      for (const float* end = vector + weights.block_depth; vector != end;
           vector += kGroupDepth, from += kGroupBytes, ahead += kRows * kGroupBytes) {
        NPU_UNROLL
        for (int line = 0; line < kRows * kGroupBytes; line += 64) __builtin_prefetch(ahead + line);
        NPU_UNROLL
        for (int row = 0; row < kRows; ++row) {
          F32 group[kGroupVectors];
          widen(from + row * row_bytes, weights.sign_bit, offsets[row], group);
          NPU_UNROLL
          for (int at = 0; at < kGroupVectors; ++at)
            sums[row][at] = multiply_add(group[at], load<F32>(vector + at * kLanes), sums[row][at]);
        }
      }
      NPU_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const int64_t index = (first + row) * weights.blocks + block;
        const F32 scale = splat<F32>(weights.scales[index * weights.scale_step]);
        NPU_UNROLL
        for (int at = 0; at < kGroupVectors; ++at)
          totals[row][at] = multiply_add(sums[row][at], scale, totals[row][at]);
      }
    }
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) {
      NPU_UNROLL
      for (int half = kGroupVectors / 2; half > 0; half /= 2) {
        NPU_UNROLL
        for (int at = 0; at < half; ++at) totals[row][at] += totals[row][at + half];
      }
      products[first + row] = sum_lanes(totals[row][0]);
    }
  }

  static void dot(const CompressedRows& shared, int64_t first, int64_t end, const float* vector,
                  float* products) {
    // So many rows hide the latency of a multiply-add.
    constexpr int kRows = kLanes == 16 ? 4 : kLanes == 8 || kIsNeon ? 2 : 1;
    const CompressedRows weights = shared;
    for (; first + kRows <= end; first += kRows) dot_rows<kRows>(weights, first, vector, products);
    for (; kRows > 1 && first < end; ++first) dot_rows<1>(weights, first, vector, products);
  }
};

template <class Body>
NPU_INLINE void with_widener(WeightFormat format, const Body& body) {
  using enum WeightFormat;
  if (format == k2Bits) return body(Widener<k2Bits>{});
  if (format == k4Bits) return body(Widener<k4Bits>{});
  if (format == k8Bits) return body(Widener<k8Bits>{});
  if (format == kF16) return body(Widener<kF16>{});
  return format == kBF16 ? body(Widener<kBF16>{}) : body(Widener<kF32>{});
}

void widen_weights(const CompressedRows& weights, int64_t row, int64_t first, int64_t end,
                   float* to) {
  with_widener(weights.format,
               [&](auto widener) { widener.widen_part(weights, row, first, end, to); });
}

void dot_weights(const CompressedRows& weights, int64_t first, int64_t end, const float* vector,
                 float* products) {
  with_widener(weights.format,
               [&](auto widener) { widener.dot(weights, first, end, vector, products); });
}

}  // namespace

const CompressedMicrokernels compressed_family{widen_weights, dot_weights};

}  // namespace npu::cpu::NPU_ISA
