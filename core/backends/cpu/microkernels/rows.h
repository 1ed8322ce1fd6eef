#pragma once

// Microkernels that work along rows, which lie one after the other and are not empty. Their sums
// have the same order on every instruction set.

#include <cstdint>

namespace npu::cpu {

// The most bytes that an 8-bit microkernel takes in a row or a column.
inline constexpr int64_t kLongestByteRow = int64_t{1} << 23;

// How rows are normalized. The scale and the bias are one row each, or null for none.
struct RowNormalization {
  const float* scale;
  const float* bias;
  float epsilon;
  bool centres;
};

enum class SoftmaxForm : uint8_t {
  kProbabilities,
  // Subnormal exponentials become 0, since they would stall the product that reads them.
  kAttentionWeights,
  kLogarithms,
};

// The sum of a row's exponentials has so many fraction bits, so it fits an s32 up to this length.
inline constexpr int kSoftmaxSumPoint = 19;
inline constexpr int64_t kLongestByteSoftmax = 2048;

struct ByteSoftmaxTable {
  // Entry 255 - n is the exponential, as a 31-bit fraction, of n steps below a row's largest.
  int32_t powers[256];
  bool is_input_signed;
  // The stored value of a probability of 0.
  int32_t lowest;
};

struct RowMicrokernels {
  // In doubles, so that the mean of equal values is that value.
  void (*sum_f32)(const float* input, int64_t rows, int64_t length, double scale, float* sums);
  // The maxima if `sign` is 1, and the minima if it is -1. A NaN in the row gives NaN.
  void (*extreme_f32)(const float* input, int64_t rows, int64_t length, float sign,
                      float* extremes);
  // Each byte is XORed with `flip`, and read as unsigned.
  void (*sum_8)(const uint8_t* input, int64_t rows, int64_t length, uint8_t flip, int32_t* sums);

  // Finds the largest of the input times `sign`. The first of equals wins, and a NaN only if it
  // opens the row.
  void (*arg_max_f32)(const float* input, int64_t rows, int64_t length, float sign,
                      int32_t* indices);
  void (*arg_max_8)(const uint8_t* input, int64_t rows, int64_t length, uint8_t flip,
                    int32_t* indices);

  // The same down each of `count` neighbouring columns, whose cells are `stride` apart.
  void (*column_arg_max_f32)(const float* input, int64_t count, int64_t length, int64_t stride,
                             float sign, int32_t* indices);
  void (*column_arg_max_8)(const uint8_t* input, int64_t count, int64_t length, int64_t stride,
                           uint8_t flip, int32_t* indices);

  // Beta is not negative.
  void (*softmax_f32)(const float* input, int64_t rows, int64_t length, float beta,
                      SoftmaxForm form, float* output);
  // It gives the bytes of TFLite's reference kernel.
  void (*softmax_8)(const uint8_t* input, int64_t rows, int64_t length,
                    const ByteSoftmaxTable& table, uint8_t* output);

  // Multiplies each of rows that start `stride` apart by one vector.
  void (*dot_f32)(const float* input, int64_t rows, int64_t length, int64_t stride,
                  const float* vector, float* products);
  // Adds up rows that start `stride` apart, each times its weight.
  void (*weigh_rows_f32)(const float* input, int64_t rows, int64_t length, int64_t stride,
                         const float* weights, float* sums);

  // The output of these does not overlap the input.
  void (*normalize_f32)(const float* input, int64_t rows, int64_t length,
                        const RowNormalization& how, float* output);
  // Gives two rows: each column's mean, and the sum of its squared differences from that.
  void (*column_moments_f32)(const float* input, int64_t rows, int64_t length, float* moments);
  // (input - mean) * scale + bias, where `terms` has a row of each.
  void (*scale_columns_f32)(const float* input, int64_t rows, int64_t length, const float* terms,
                            float* output);
};

}  // namespace npu::cpu
