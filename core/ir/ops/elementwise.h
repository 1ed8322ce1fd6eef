#pragma once

// Operators whose every output element comes from the input elements at the same place.

#include <cstdint>

#include "ir/op.h"
#include "ir/ops/activation.h"

namespace npu::ir {

// Whether arithmetic is on the reals that a value stands for. Converters also leave scales on
// wider integers, where they mean nothing to these operators.
bool computes_quantized(const Value& value);

enum class UnaryFunction : uint8_t {
  kClamp,
  kAbs,
  kNegate,
  kSign,
  kSquare,
  kSqrt,
  kRsqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kTanh,
  kErf,
  kLogistic,
  kHardSwish,
  kLeakyRelu,
  kElu,
  kGelu,
  // GELU's approximation by tanh.
  kGeluTanh,
  // x * logistic(x).
  kSilu,
  // log(1 + exp(x)).
  kSoftplus,
  kFloor,
  kCeil,
  // Ties go to even.
  kRound,
  kExpm1,
  kLog1p,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  // It takes a pred.
  kNot,
  // These three take a c64 and give an f32.
  kMagnitude,
  kRealPart,
  kImaginaryPart,
};

// The result has the input's type, except where noted. If it is quantized and declares no scale of
// its own, only a clamp runs, and keeps the input's.
struct Unary {
  using Function = UnaryFunction;

  Function function;
  // kClamp's bounds. Between different scales it also rescales.
  Activation bounds;
  // The factor on the negative side of kLeakyRelu and kElu.
  float alpha = 1;
};
NPU_LAST_ENUMERATOR(UnaryFunction::kImaginaryPart)
NPU_FIELDS(Unary, function, bounds, alpha)
extern const Op kUnary;
const char* name_of(Unary::Function function);

enum class BinaryFunction : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  // Integers are rounded toward zero.
  kDivide,
  kMaximum,
  kMinimum,
  kSquaredDifference,
  // a where it is not negative, otherwise a * b.
  kPrelu,
  kFloorDivide,
  // The result has the sign of the divisor.
  kFloorModulo,
  // The result has the sign of the dividend.
  kRemainder,
  kPower,
  kAtan2,
  // Bit by bit on integers; logical on preds.
  kAnd,
  kOr,
  kXor,
  // The count is held to the type's width less one.
  kShiftRight,
  // For these two, a count that is negative or past the type's width shifts every bit out.
  kShiftOutRight,
  kShiftOutLeft,
  // The rest give a pred.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
};

// Two inputs of one type, which broadcast. Plain integers wrap round, and a zero divisor among them
// is an invalid input.
struct Binary {
  using Function = BinaryFunction;

  Function function;
  // It applies only where takes_activation().
  Activation activation;
  // s16 sums and differences: if all three scales are powers of two, inputs are merely shifted.
  bool shifts_power_of_two_scales = false;

  bool takes_activation() const { return function <= Function::kDivide; }
  bool is_comparison() const { return function >= Function::kEqual; }
};
NPU_LAST_ENUMERATOR(BinaryFunction::kGreaterEqual)
NPU_FIELDS(Binary, function, activation, shifts_power_of_two_scales)
extern const Op kBinary;
const char* name_of(Binary::Function function);

// (condition, where true, where false), which all broadcast. It moves its elements.
struct Select {
  // A vector as the condition picks along the first axis of the others, rather than the last.
  bool vector_picks_rows = false;
};
NPU_FIELDS(Select, vector_picks_rows)
extern const Op kSelect;
// Returns the shape by which a select's condition broadcasts.
Shape condition_shape(const Operands& operands);

}  // namespace npu::ir
