#pragma once

// Operators on a matrix of weights that stays as the file has it: in narrow floats, or in integers
// with a scale for each block of a row.

#include "ir/op.h"

namespace npu::ir {

// Both operators take (x, weights, optional scales, optional zero points).
//
// The first axis of the weights counts their rows. Their own type does not matter: a row's bytes
// hold whole blocks of `element`, of which the first `depth` count. A weight is (element - zero
// point) * scale. Scales are f32, and zero points are bytes with the sign of `element`. There is
// one of each for every block, or one for all.
struct Compressed {
  // An integer of 2, 4 or 8 bits, or f16, bf16 or f32.
  Type element;
  int64_t depth;
  // It is a multiple of kBlockMultiple.
  int64_t block;
  // The model lets products quantize each block of their input to 8 bits, about zero. A gather has
  // this if it shares its weights with such a product, and then shares their packed copy too.
  bool quantizes_input = false;

  static constexpr int64_t kBlockMultiple = 16;
  // A smaller matrix is not worth keeping narrow.
  static constexpr int64_t kLeastWeights = 1 << 14;
};
NPU_FIELDS(Compressed, element, depth, block, quantizes_input)

// Multiplies an f32 x [..., depth] by each row.
extern const Op kCompressedProduct;
// Gives the rows that x names, as f32. A negative index counts from the end.
extern const Op kCompressedGather;

}  // namespace npu::ir
