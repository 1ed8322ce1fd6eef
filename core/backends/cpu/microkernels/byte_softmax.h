#pragma once

// The softmax of 8-bit rows. Each stage takes a block of rows, so that the reciprocals of their
// sums are found a vector at a time: for a short row, that is most of the work.

#include "backends/cpu/microkernels/rows.h"
#include "backends/cpu/microkernels/simd/lanes.h"
#include "backends/cpu/microkernels/simd/multiply_high.h"

namespace npu::cpu::NPU_ISA {

template <class T>
NPU_INLINE int largest_byte(const T* row, int64_t length) {
  using Bytes = Vector<T, 16>;
  if (length < 16) {
    T largest = row[0];
    for (int64_t at = 1; at < length; ++at) largest = max(largest, row[at]);
    return largest;
  }
  auto best = load<Bytes>(row + length - 16);
  for (int64_t at = 0; at < length - 16; at += 16) best = max(best, load<Bytes>(row + at));
  const auto pairs = (Vector<uint64_t, 2>)best;
  best = max(best, (Bytes)__builtin_shufflevector(pairs, pairs, 1, 0));
  NPU_UNROLL
  for (int bits = 32; bits >= 8; bits /= 2)
    best = max(best, (Bytes)((Vector<uint64_t, 2>)best >> bits));
  return best[0];
}

template <class T>
NPU_INLINE void look_up_powers(const T* row, int64_t length, const int32_t* table,
                               int32_t* powers) {
  const int64_t origin = 255 - largest_byte(row, length);
  int64_t at = 0;
  for (; at + 4 <= length; at += 4) {
    NPU_UNROLL
    for (int64_t next = at; next < at + 4; ++next) powers[next] = table[origin + row[next]];
  }
  for (; at < length; ++at) powers[at] = table[origin + row[at]];
}

// Returns 1 / (2 * half) for fractions in [1/2, 1), by the three Newton steps that TFLite takes.
NPU_INLINE S32 fraction_reciprocal(S32 half) {
  S32 guess = 1515870810 + multiply_high(half, splat<S32>(-1010580540));
  NPU_UNROLL
  for (int step = 0; step < 3; ++step) {
    guess += 4 * multiply_high(guess, (1 << 29) - multiply_high(half, guess));
  }
  return guess >= 1 << 30 ? splat<S32>(INT32_MAX) : (S32)((U32)guess * 2);
}

inline void softmax_8(const uint8_t* input, int64_t rows, int64_t length,
                      const ByteSoftmaxTable& table, uint8_t* output) {
  constexpr int64_t kMostRows = 32;
  // Each row of the powers is padded with zeros to whole vectors.
  const int64_t stride = (length + kLanes - 1) / kLanes * kLanes;
  const int64_t block_rows = min(kLongestByteSoftmax / stride, kMostRows);
  alignas(64) int32_t powers[kLongestByteSoftmax];
  alignas(64) int32_t fractions[kMostRows]{};
  int32_t shifts[kMostRows];
  uint8_t results[kLongestByteSoftmax];
  for (int64_t row = 0; row < block_rows; ++row) store(powers + (row + 1) * stride - kLanes, S32{});

  for (; rows > 0; rows -= block_rows) {
    const int64_t count = min(rows, block_rows);
    for (int64_t row = 0; row < count; ++row, input += length) {
      table.is_input_signed ? look_up_powers(reinterpret_cast<const int8_t*>(input), length,
                                             table.powers, powers + row * stride)
                            : look_up_powers(input, length, table.powers, powers + row * stride);
    }
    for (int64_t row = 0; row < count; ++row) {
      S32 terms{};
      for (int64_t at = row * stride; at < (row + 1) * stride; at += kLanes) {
        terms += ((load<S32>(powers + at) >> (30 - kSoftmaxSumPoint)) + 1) >> 1;
      }
      const auto sum = static_cast<uint32_t>(fold_lanes<int32_t, kLanes>(terms, kAdd));
      const int octave = 31 - __builtin_clz(sum);
      fractions[row] = static_cast<int32_t>(sum << (30 - octave));
      // One more bit is shifted out when rounding.
      shifts[row] = min(octave + 31 - kSoftmaxSumPoint - 8 - 1, 31);
    }
    alignas(64) int32_t reciprocals[kMostRows];
    for (int64_t row = 0; row < count; row += kLanes) {
      store(reciprocals + row,
            fraction_reciprocal(max(load<S32>(fractions + row), splat<S32>(1 << 30))));
    }
    // A row's last vector may spill into the next row, which then overwrites it.
    const int32_t lowest = table.lowest;
    for (int64_t row = 0; row < count; ++row) {
      const auto reciprocal = splat<S32>(reciprocals[row]);
      for (int64_t at = 0; at < length; at += kLanes) {
        const S32 share = multiply_high(load<S32>(powers + row * stride + at), reciprocal);
        const S32 steps = min(((share >> shifts[row]) + 1) >> 1, splat<S32>(UINT8_MAX));
        store_byte_lanes<kLanes>(results + row * length + at, steps + lowest);
      }
    }
    __builtin_memcpy(output, results, count * length);
    output += count * length;
  }
}

}  // namespace npu::cpu::NPU_ISA
