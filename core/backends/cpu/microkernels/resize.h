#pragma once

// Bilinear resizing. For f32 and s8 it goes in two passes: input rows are stretched to the output's
// width, and each output row blends two of those. An enlargement uses a stretched row many times.

#include <cstdint>

namespace npu::cpu {

// Integer weights are fractions with this many bits.
inline constexpr int kTapBits = 10;

// The two input cells that an output cell lies between, along one axis.
struct Tap {
  int32_t low;
  int32_t high;
  // The weight of `high`: `weight` for f32 and u8, and `fixed_weight` for s8 and s16.
  float weight;
  int32_t fixed_weight;
};

// Some neighbouring cells of an output row.
struct Stretch {
  const Tap* taps;
  int64_t cells;
  int64_t channels;
};

struct WeightedCell {
  int32_t cell;
  float weight;
};

// Output cells that are each a weighted sum of `terms_each` input cells, channel by channel.
struct CellSums {
  const WeightedCell* terms;
  int64_t terms_each;
  int64_t cells;
  int64_t channels;
  // Neighbouring cells are so far apart, in the input and the output alike.
  int64_t stride;
};

struct ResizeMicrokernels {
  struct TwoPass {
    // Gives an element of 32 bits for each of the output's.
    void (*stretch)(const Stretch&, const void* row, void* stretched);
    void (*blend)(const void* low, const void* high, int64_t count, const Tap&, void* output);
  };
  TwoPass f32;
  TwoPass s8;
  // One pass, since the order of its float arithmetic decides the bytes.
  void (*u8)(const Stretch&, const uint8_t* low, const uint8_t* high, float weight,
             uint8_t* output);
  // These serve any other filter.
  void (*sum_cells_f32)(const CellSums&, const float* input, float* output);
};

}  // namespace npu::cpu
