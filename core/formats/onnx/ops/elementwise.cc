// Arithmetic, comparisons, logic and casts.

#include <algorithm>
#include <limits>
#include <optional>

#include "formats/onnx/operators.h"
#include "formats/onnx/tensor.h"
#include "ir/ops/shapes.h"
#include "ir/real.h"

namespace npu::onnx {
namespace {

template <UnaryFunction kFunction>
void import_unary(NodeReader& reader) {
  reader.give(reader.unary(kFunction, reader.input(0)));
}

template <BinaryFunction kFunction>
void import_binary(NodeReader& reader) {
  reader.give(reader.binary(kFunction, reader.input(0), reader.input(1)));
}

template <BinaryFunction kFunction>
void import_variadic(NodeReader& reader) {
  Id result = reader.input(0);
  for (size_t index = 1; index < reader.input_count(); ++index) {
    result = reader.binary(kFunction, result, reader.input(index));
  }
  reader.give(result);
}

// More than two floats are added as doubles, so that the mean of equal values is that value.
void import_mean(NodeReader& reader) {
  const Type type = reader.type(reader.input(0));
  const Type wide = type == Type::kF32 && reader.input_count() > 2 ? Type::kF64 : type;
  Id sum = reader.cast(reader.input(0), wide);
  for (size_t index = 1; index < reader.input_count(); ++index) {
    require(reader.type(reader.input(index)) == type, "its inputs differ in type");
    sum = reader.plus(sum, reader.cast(reader.input(index), wide));
  }
  const Id count = reader.scalar(static_cast<double>(reader.input_count()), wide);
  reader.give(reader.cast(reader.over(sum, count), type));
}

void import_reciprocal(NodeReader& reader) {
  const Id x = reader.input(0);
  reader.give(reader.over(reader.scalar(1, reader.type(x)), x));
}

// The general function is many times slower than these.
std::optional<Id> common_power(NodeReader& reader, Id base, Id exponent) {
  const ir::Value& given = reader.value(exponent);
  if (!given.data || given.elements() != 1 || given.type != Type::kF32) return {};
  if (given.shape.rank() > std::max(reader.shape(base).rank(), 0)) return {};
  const float power = *given.data->data<float>();
  const auto squared = [&](Id x) { return reader.unary(UnaryFunction::kSquare, x); };
  if (power == 1) return base;
  if (power == 2) return squared(base);
  if (power == 4) return squared(squared(base));
  if (power == 0.5F) return reader.unary(UnaryFunction::kSqrt, base);
  if (power == -0.5F) return reader.unary(UnaryFunction::kRsqrt, base);
  if (power == -1) return reader.over(reader.scalar(1), base);
  if (power == -2) return reader.over(reader.scalar(1), squared(base));
  return {};
}

void import_power(NodeReader& reader) {
  const Type type = reader.type(reader.input(0));
  const Type exponent_type = reader.type(reader.input(1));
  Type common = type;
  if (exponent_type != type && !ir::is_float(type)) {
    common = ir::is_float(exponent_type) ? Type::kF64 : Type::kS64;
  }
  const Id base = reader.cast(reader.input(0), common);
  const Id exponent = reader.cast(reader.input(1), common);
  const std::optional<Id> quick = common_power(reader, base, exponent);
  reader.give(
      reader.cast(quick ? *quick : reader.binary(BinaryFunction::kPower, base, exponent), type));
}

void import_modulo(NodeReader& reader) {
  const BinaryFunction function =
      reader.get_flag("fmod") ? BinaryFunction::kRemainder : BinaryFunction::kFloorModulo;
  reader.give(reader.binary(function, reader.input(0), reader.input(1)));
}

void import_bit_shift(NodeReader& reader) {
  const std::string_view direction = reader.get_text("direction");
  require(direction == "LEFT" || direction == "RIGHT", "its direction is ", quote(direction),
          ", not LEFT or RIGHT");
  const BinaryFunction function =
      direction == "LEFT" ? BinaryFunction::kShiftOutLeft : BinaryFunction::kShiftOutRight;
  reader.give(reader.binary(function, reader.input(0), reader.input(1)));
}

void import_bitwise_not(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id ones = reader.cast(reader.integer(-1), reader.type(x));
  reader.give(reader.binary(BinaryFunction::kXor, x, ones));
}

// Nothing computes on 8-bit floats.
Id comparable_float(NodeReader& reader) {
  const Id x = reader.input(0);
  return reader.type(x) == Type::kF64 ? x : reader.cast(x, Type::kF32);
}

void import_is_nan(NodeReader& reader) {
  const Id x = comparable_float(reader);
  reader.give(reader.binary(BinaryFunction::kNotEqual, x, x));
}

void import_is_infinite(NodeReader& reader) {
  const bool positive = reader.get_flag("detect_positive", true);
  const bool negative = reader.get_flag("detect_negative", true);
  Id x = comparable_float(reader);
  if (negative) x = reader.unary(positive ? UnaryFunction::kAbs : UnaryFunction::kNegate, x);
  const Id infinity = reader.scalar(std::numeric_limits<double>::infinity(), reader.type(x));
  reader.give(reader.binary(
      positive || negative ? BinaryFunction::kEqual : BinaryFunction::kGreater, x, infinity));
}

void import_where(NodeReader& reader) {
  reader.give(reader.select(reader.input(0), reader.input(1), reader.input(2)));
}

void give_cast(NodeReader& reader, Type to) {
  Id x = reader.input(0);
  if (to == reader.source_type(0)) return reader.give(x, 0, to);
  if (ir::is_float(to) && ir::bit_width(to) == 8 && reader.get_flag("saturate", true)) {
    const float largest = ir::decode_float(to, to == Type::kF8E5M2 ? 0x7B : 0x7E);
    x = reader.clamp(reader.cast(x, Type::kF32), {-largest, largest});
  }
  reader.give(reader.cast(reader.cast(x, to), computed_type(to)), 0, to);
}

void import_cast(NodeReader& reader) { give_cast(reader, element_type(reader.get_integer("to"))); }

void import_cast_like(NodeReader& reader) {
  require(reader.has_input(1), "input 1 is missing");
  give_cast(reader, reader.source_type(1));
}

void import_bit_cast(NodeReader& reader) {
  const Type to = element_type(reader.get_integer("to"));
  const Id x = reader.input(0);
  const Type from = reader.source_type(0);
  require(ir::bit_width(from) == ir::bit_width(to), from, " and ", to, " differ in width");
  const Id bits = reader.compute(ir::kBitcast, {reader.cast(x, from)}, {}, typed(to));
  reader.give(reader.cast(bits, computed_type(to)), 0, to);
}

}  // namespace

OperatorRows elementwise_operators() {
  using enum ir::UnaryFunction;
  using enum ir::BinaryFunction;
  return {
      {"Abs", "", "", import_unary<kAbs>},
      {"Acos", "", "", import_unary<kAcos>},
      {"Acosh", "", "", import_unary<kAcosh>},
      {"Add", "", "", import_binary<kAdd>},
      {"And", "", "", import_binary<kAnd>},
      {"Asin", "", "", import_unary<kAsin>},
      {"Asinh", "", "", import_unary<kAsinh>},
      {"Atan", "", "", import_unary<kAtan>},
      {"Atanh", "", "", import_unary<kAtanh>},
      {"BitCast", "to", "Types of whole bytes; not to pred", import_bit_cast},
      {"BitShift", "direction", "", import_bit_shift},
      {"BitwiseAnd", "", "", import_binary<kAnd>},
      {"BitwiseNot", "", "", import_bitwise_not},
      {"BitwiseOr", "", "", import_binary<kOr>},
      {"BitwiseXor", "", "", import_binary<kXor>},
      {"Cast", "to saturate round_mode", "", import_cast},
      {"CastLike", "saturate round_mode", "", import_cast_like},
      {"Ceil", "", "", import_unary<kCeil>},
      {"Cos", "", "", import_unary<kCos>},
      {"Cosh", "", "", import_unary<kCosh>},
      {"Div", "", "", import_binary<kDivide>},
      {"Equal", "", "", import_binary<kEqual>},
      {"Erf", "", "Floats", import_unary<kErf>},
      {"Exp", "", "", import_unary<kExp>},
      {"Expm1", "", "", import_unary<kExpm1>},
      {"Floor", "", "", import_unary<kFloor>},
      {"Greater", "", "", import_binary<kGreater>},
      {"GreaterOrEqual", "", "", import_binary<kGreaterEqual>},
      {"IsInf", "detect_negative detect_positive", "", import_is_infinite},
      {"IsNaN", "", "", import_is_nan},
      {"Less", "", "", import_binary<kLess>},
      {"LessOrEqual", "", "", import_binary<kLessEqual>},
      {"Log", "", "", import_unary<kLog>},
      {"Log1p", "", "", import_unary<kLog1p>},
      {"Max", "", "", import_variadic<kMaximum>},
      {"Mean", "", "", import_mean},
      {"Min", "", "", import_variadic<kMinimum>},
      {"Mod", "fmod", "", import_modulo},
      {"Mul", "", "", import_binary<kMultiply>},
      {"Neg", "", "", import_unary<kNegate>},
      {"Not", "", "", import_unary<kNot>},
      {"Or", "", "", import_binary<kOr>},
      {"PRelu", "", "", import_binary<kPrelu>},
      {"Pow", "", "No integer to a negative integer power", import_power},
      {"Reciprocal", "", "", import_reciprocal},
      {"Round", "", "", import_unary<kRound>},
      {"Sigmoid", "", "", import_unary<kLogistic>},
      {"Sign", "", "", import_unary<kSign>},
      {"Sin", "", "", import_unary<kSin>},
      {"Sinh", "", "", import_unary<kSinh>},
      {"Softplus", "", "", import_unary<kSoftplus>},
      {"HardSwish", "", "", import_unary<kHardSwish>},
      {"Sqrt", "", "", import_unary<kSqrt>},
      {"Sub", "", "", import_binary<kSubtract>},
      {"Sum", "", "", import_variadic<kAdd>},
      {"Tan", "", "", import_unary<kTan>},
      {"Tanh", "", "", import_unary<kTanh>},
      {"Where", "", "", import_where},
      {"Xor", "", "", import_binary<kXor>},
  };
}

}  // namespace npu::onnx
