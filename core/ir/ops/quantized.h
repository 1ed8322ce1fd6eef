#pragma once

// ONNX's quantized arithmetic: float scales, and ties to even. There an integer tensor has no scale
// of its own, since each reader may give it another, so these operators work on plain integers and
// take their scales as operands or attributes. All but the last are elementwise, and broadcast.
// A pass also turns TFLite's 8-bit sums and activations into kQuantizedBinary and kLookUp.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "ir/op.h"

namespace npu::ir {

// real = (q - zero_point) * scale.
struct Scaling {
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const Scaling&) const = default;
};
NPU_FIELDS(Scaling, scale, zero_point)

// zero_point + steps, rounded and held to the range. NaN becomes the least value.
inline int32_t round_to_even(float steps, int32_t zero_point, IntegerRange range) {
  const auto least = static_cast<float>(range.min - zero_point);
  const auto greatest = static_cast<float>(range.max - zero_point);
  const float held = steps > least ? std::min(steps, greatest) : least;
  return static_cast<int32_t>(std::nearbyint(held)) + zero_point;
}

// (x, scale, zero point): x / scale + zero point, in the zero point's type of 8 or 16 bits.
struct QuantizeLinear {
  // The type's, or part of it.
  IntegerRange range;
};
NPU_FIELDS(QuantizeLinear, range)
extern const Op kQuantizeLinear;

// (x, scale, zero point): (x - zero point) * scale.
extern const Op kDequantizeLinear;

// Two inputs and a result of one 8-bit type.
struct QuantizedBinary {
  enum class Rounding {
    // As ONNX Runtime does: in floats, with ties to even.
    kFloat,
    // As TFLite does: with fixed-point multipliers. Only a sum may have it.
    kFixedPoint,
  };

  // Without this, it adds.
  bool multiplies;
  Scaling a;
  Scaling b;
  Scaling result;
  IntegerRange range;
  Rounding rounding = Rounding::kFloat;
};
NPU_LAST_ENUMERATOR(QuantizedBinary::Rounding::kFixedPoint)
NPU_FIELDS(QuantizedBinary, multiplies, a, b, result, range, rounding)
extern const Op kQuantizedBinary;

// A table that maps 8 bits to 8.
struct LookUp {
  Type type;
  // The bits of the input are the index.
  std::array<uint8_t, 256> table;
};
NPU_FIELDS(LookUp, type, table)
extern const Op kLookUp;

// The scale and the u8 zero point that span zero and all of an f32 tensor, as two scalars.
extern const Op kChooseScale;

}  // namespace npu::ir
