#pragma once

#include <cstdint>

#include "backends/cpu/fixed_point.h"
#include "ir/ops/elementwise.h"

namespace npu::cpu {

// A stretch of an elementwise operator's output, and the inputs that go with it. The output may be
// one of the inputs, and overlaps them in no other way.
struct Strip {
  static constexpr int kMostInputs = 3;

  // At least 1.
  int64_t count;
  const void* in[kMostInputs];
  // 1, or 0 for an input whose one element serves the whole strip. Only functions of several inputs
  // are ever given 0.
  int64_t step[kMostInputs];
  void* out;
};

// What a function of two quantized inputs needs. Below, a and b have lost their zero points, and
// R(x, m) is m.rescale(x). The result gains its zero point, and is held to [min, max].
//   sum                 R(R(a << shift, first) +- R(b << shift, second), result)
//   squared difference  R((R(a << shift, first) - R(b << shift, second))^2, result)
//   product             R(a * b, result)
//   PReLU               a >= 0 ? R(a, first) : R(a * b, result)
struct QuantizedPair {
  int32_t first_zero_point;
  int32_t second_zero_point;
  int32_t result_zero_point;
  int32_t min;
  int32_t max;
  int shift;
  Multiplier first;
  Multiplier second;
  Multiplier result;

  // A sum is close to (stored a * first + stored b * second + offset) >> shift, which costs a third
  // as much. They can differ only next to a rounding boundary, where no bit of `margin` is set in
  // the number being shifted. With no bits in `margin` the estimate is never trusted.
  struct Estimate {
    int32_t first;
    int32_t second;
    int32_t offset;
    int shift;
    int32_t margin;
  } estimate;
};

// A function that takes an operator's function or a type chooses a microkernel. It returns null
// where the plain kernel has to serve.

// On values as they are stored.
struct ElementwiseMicrokernels {
  using Unary = void (*)(const Strip&, const ir::Unary&);
  using Binary = void (*)(const Strip&, const ir::Activation&);

  Unary (*float_unary)(ir::Unary::Function);
  Binary (*binary)(ir::Binary::Function, ir::Type);
  void (*float_square)(const Strip&);
  void (*float_cube)(const Strip&);
  // (pred, where true, where false), for elements of 4 bytes.
  void (*select_words)(const Strip&);
  // Each byte is an index into the table's 256.
  void (*look_up)(const Strip&, const uint8_t* table);
};

// On the real numbers that values stand for.
struct ScaledMicrokernels {
  using Binary = void (*)(const Strip&, const QuantizedPair&);
  using Conversion = void (*)(const Strip&, float scale, int32_t zero_point);

  Binary (*binary)(ir::Binary::Function, ir::Type);
  // From f32 to the type, and back. An f16 has no use for the scale and zero point.
  Conversion (*quantize)(ir::Type);
  Conversion (*dequantize)(ir::Type);
};

}  // namespace npu::cpu
