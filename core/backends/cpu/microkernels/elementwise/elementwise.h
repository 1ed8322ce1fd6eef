#pragma once

#include <cstdint>

// These are only declared, since every microkernel's file reads this one, and the IR's headers are
// slow to compile.
namespace npu::ir {
enum class Type : int32_t;
enum class UnaryFunction : uint8_t;
enum class BinaryFunction : uint8_t;
struct Activation;
struct Unary;
}  // namespace npu::ir

namespace npu::cpu {

// A stretch of an elementwise operator's output, and the inputs that go with it. The output may be
// one of the inputs, and overlaps them in no other way.
struct Strip {
  static constexpr int kMostInputs = 3;

  // It is at least 1.
  int64_t count;
  const void* in[kMostInputs];
  // 1, or 0 for an input whose one element serves the whole strip. Only functions of several inputs
  // are ever given 0.
  int64_t step[kMostInputs];
  void* out;
};

struct QuantizedPair;

// A function that takes an operator's function or a type chooses a microkernel. It returns null
// where the plain kernel has to serve.

struct FloatUnaryMicrokernels {
  using Unary = void (*)(const Strip&, const ir::Unary&);

  Unary (*choose)(ir::UnaryFunction);
};

// On values as they are stored.
struct ElementwiseMicrokernels {
  using Binary = void (*)(const Strip&, const ir::Activation&);
  using Cast = void (*)(const Strip&);

  Binary (*binary)(ir::BinaryFunction, ir::Type);
  Cast (*cast)(ir::Type from, ir::Type to);
  void (*negate_preds)(const Strip&);
  void (*float_square)(const Strip&);
  void (*float_cube)(const Strip&);
  // (pred, where true, where false), for elements of so many bytes.
  Cast (*select)(int64_t width);
  // Each byte is an index into the table's 256.
  void (*look_up)(const Strip&, const uint8_t* table);
};

// These microkernels work on the real numbers that quantized values stand for.
struct ScaledMicrokernels {
  using Binary = void (*)(const Strip&, const QuantizedPair&);
  using Conversion = void (*)(const Strip&, float scale, int32_t zero_point);

  Binary (*binary)(ir::BinaryFunction, ir::Type);
  // These convert from f32 to the type, and back. An f16 has no use for the scale and zero point.
  Conversion (*quantize)(ir::Type);
  Conversion (*dequantize)(ir::Type);
};

}  // namespace npu::cpu
