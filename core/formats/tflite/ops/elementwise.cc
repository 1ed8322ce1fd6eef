#include "ir/ops/elementwise.h"

#include "formats/tflite/operator_reader.h"
#include "ir/ops/convert.h"

namespace npu::tflite {
namespace {

using ir::Binary;
using ir::Unary;
using enum ir::BinaryFunction;
using enum ir::UnaryFunction;

constexpr ir::Activation kRelu0To1{0, 1};

template <Unary::Function kFunction>
void unary(OperatorReader& reader) {
  reader.emit(ir::kUnary, Unary{kFunction});
}

template <const ir::Activation& kBounds>
void clamp(OperatorReader& reader) {
  reader.emit(ir::kUnary, Unary{kClamp, kBounds});
}

void import_leaky_relu(OperatorReader& reader) {
  reader.emit(ir::kUnary, Unary{.function = kLeakyRelu,
                                .alpha = reader.options<schema::LeakyReluOptions>().alpha()});
}

void import_gelu(OperatorReader& reader) {
  reader.emit(ir::kUnary,
              Unary{reader.options<schema::GeluOptions>().approximate() ? kGeluTanh : kGelu});
}

template <Binary::Function kFunction>
void binary(OperatorReader& reader) {
  reader.emit(ir::kBinary, Binary{kFunction});
}

template <Binary::Function kFunction, class Options>
void product(OperatorReader& reader) {
  reader.emit(ir::kBinary,
              Binary{kFunction, to_activation(reader.options<Options>().activation())});
}

template <Binary::Function kFunction, class Options>
void sum(OperatorReader& reader) {
  const auto& options = reader.options<Options>();
  // TFLite takes the flag's default only from a table that is there.
  const bool shifts =
      reader.source().options_as<Options>() != nullptr && options.power_of_two_scales();
  reader.emit(ir::kBinary, Binary{kFunction, to_activation(options.activation()), shifts});
}

void import_add_n(OperatorReader& reader) {
  ir::ValueId total = reader.input(0);
  require_support(!ir::computes_quantized(reader.value(total)), "its inputs are quantized");
  const size_t last = reader.inputs().size() - 1;
  if (last == 0) return import_as<ir::kIdentity>(reader);
  for (size_t index = 1; index < last; ++index) {
    total = reader.compute(ir::kBinary, {total, reader.input(index)}, Binary{kAdd});
  }
  reader.emit(ir::kBinary, {total, reader.input(last)}, reader.outputs(), Binary{kAdd});
}

template <bool kVectorPicksRows>
void select(OperatorReader& reader) {
  reader.emit(ir::kSelect, ir::Select{kVectorPicksRows});
}

void import_fake_quant(OperatorReader& reader) {
  const auto& options = reader.options<schema::FakeQuantOptions>();
  require_support(!options.narrow_range(), "it has a narrow range");
  reader.emit(ir::kFakeQuantize, ir::FakeQuantize{options.min(), options.max(), options.bits()});
}

}  // namespace

OperatorRows elementwise_operators() {
  const char* const reals = "f32, f64; quantized u8, s8, s16";
  const char* const numbers = "f32, f64, integers; quantized u8, s8, s16";
  const char* const with_complex = "f32, f64, c64, integers; quantized u8, s8, s16";
  const char* const with_preds = "f32, f64, pred, integers; quantized u8, s8, s16";
  const char* const unquantized = "f32, f64, integers";
  const char* const movable = "any type of 1 to 8 bytes";
  return {
      {"ADD", with_complex, sum<kAdd, schema::AddOptions>},
      {"SUB", with_complex, sum<kSubtract, schema::SubOptions>},
      {"MUL", with_complex, product<kMultiply, schema::MulOptions>},
      {"DIV", numbers, product<kDivide, schema::DivOptions>},
      {"ADD_N", unquantized, import_add_n},
      {"MAXIMUM", numbers, binary<kMaximum>},
      {"MINIMUM", numbers, binary<kMinimum>},
      {"SQUARED_DIFFERENCE", numbers, binary<kSquaredDifference>},
      {"PRELU", numbers, binary<kPrelu>},
      {"FLOOR_DIV", unquantized, binary<kFloorDivide>},
      {"FLOOR_MOD", unquantized, binary<kFloorModulo>},
      {"POW", unquantized, binary<kPower>},
      {"ATAN2", "f32, f64", binary<kAtan2>},
      {"LOGICAL_AND", "pred", binary<kAnd>},
      {"LOGICAL_OR", "pred", binary<kOr>},
      {"LOGICAL_NOT", "pred", unary<kNot>},
      {"BITWISE_XOR", "integers", binary<kXor>},
      {"STABLEHLO_ADD", numbers, binary<kAdd>},
      {"STABLEHLO_AND", "pred, integers", binary<kAnd>},
      {"STABLEHLO_MAXIMUM", numbers, binary<kMaximum>},
      {"STABLEHLO_MINIMUM", numbers, binary<kMinimum>},
      {"STABLEHLO_MULTIPLY", numbers, binary<kMultiply>},
      {"STABLEHLO_SHIFT_LEFT", "integers", binary<kShiftOutLeft>},
      {"RIGHT_SHIFT", "integers", binary<kShiftRight>},
      {"EQUAL", with_preds, binary<kEqual>},
      {"NOT_EQUAL", with_preds, binary<kNotEqual>},
      {"LESS", numbers, binary<kLess>},
      {"LESS_EQUAL", numbers, binary<kLessEqual>},
      {"GREATER", numbers, binary<kGreater>},
      {"GREATER_EQUAL", numbers, binary<kGreaterEqual>},
      {"SELECT", movable, select<true>},
      {"SELECT_V2", movable, select<false>},
      {"RELU", numbers, clamp<ir::kRelu>},
      {"RELU6", numbers, clamp<ir::kRelu6>},
      {"RELU_N1_TO_1", numbers, clamp<ir::kReluMinus1To1>},
      {"RELU_0_TO_1", numbers, clamp<kRelu0To1>},
      {"ABS", numbers, unary<kAbs>},
      {"NEG", numbers, unary<kNegate>},
      {"SIGN", numbers, unary<kSign>},
      {"SQUARE", numbers, unary<kSquare>},
      {"SQRT", reals, unary<kSqrt>},
      {"RSQRT", reals, unary<kRsqrt>},
      {"EXP", reals, unary<kExp>},
      {"LOG", reals, unary<kLog>},
      {"SIN", reals, unary<kSin>},
      {"COS", reals, unary<kCos>},
      {"TANH", reals, unary<kTanh>},
      {"LOGISTIC", reals, unary<kLogistic>},
      {"HARD_SWISH", reals, unary<kHardSwish>},
      {"LEAKY_RELU", reals, import_leaky_relu},
      {"ELU", reals, unary<kElu>},
      {"GELU", reals, import_gelu},
      {"FLOOR", reals, unary<kFloor>},
      {"CEIL", reals, unary<kCeil>},
      {"ROUND", reals, unary<kRound>},
      {"COMPLEX_ABS", "c64", unary<kMagnitude>},
      {"REAL", "c64", unary<kRealPart>},
      {"IMAG", "c64", unary<kImaginaryPart>},
      {"QUANTIZE", "to u8, s8, u16, s16 or s32, from f32 or from one another",
       import_as<ir::kQuantize>},
      {"DEQUANTIZE", "from any quantized type, f16 or bf16", import_as<ir::kDequantize>},
      {"CAST", "between pred, integers, floats and c64; from s4 too", import_as<ir::kCast>},
      {"FAKE_QUANT", "f32; no narrow range", import_fake_quant},
  };
}

}  // namespace npu::tflite
