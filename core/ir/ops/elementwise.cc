#include "ir/ops/elementwise.h"

#include <iterator>

namespace npu::ir {
namespace {

// What a function can work on, as a set of bits.
enum Domain : uint8_t {
  kFloats = 1,
  kIntegers = 2,
  kQuantized = 4,
  kPreds = 8,
  kComplex = 16,
  kReals = kFloats | kQuantized,
  kNumbers = kReals | kIntegers,
};

struct Signature {
  const char* name;
  int domains;
};

// These are in the order of the enums.
constexpr Signature kUnarySignatures[] = {
    {"clamp", kNumbers},     {"abs", kNumbers},       {"negate", kNumbers},
    {"sign", kNumbers},      {"square", kNumbers},    {"sqrt", kReals},
    {"rsqrt", kReals},       {"exp", kReals},         {"log", kReals},
    {"sin", kReals},         {"cos", kReals},         {"tanh", kReals},
    {"erf", kReals},         {"logistic", kReals},    {"hard_swish", kReals},
    {"leaky_relu", kReals},  {"elu", kReals},         {"gelu", kReals},
    {"gelu_tanh", kReals},   {"silu", kReals},        {"softplus", kReals},
    {"floor", kReals},       {"ceil", kReals},        {"round", kReals},
    {"expm1", kReals},       {"log1p", kReals},       {"tan", kReals},
    {"asin", kReals},        {"acos", kReals},        {"atan", kReals},
    {"sinh", kReals},        {"cosh", kReals},        {"asinh", kReals},
    {"acosh", kReals},       {"atanh", kReals},       {"not", kPreds},
    {"magnitude", kComplex}, {"real_part", kComplex}, {"imaginary_part", kComplex},
};
static_assert(std::size(kUnarySignatures) ==
              static_cast<size_t>(Unary::Function::kImaginaryPart) + 1);

constexpr Signature kBinarySignatures[] = {
    {"add", kNumbers | kComplex},
    {"subtract", kNumbers | kComplex},
    {"multiply", kNumbers | kComplex},
    {"divide", kNumbers},
    {"maximum", kNumbers},
    {"minimum", kNumbers},
    {"squared_difference", kNumbers},
    {"prelu", kNumbers},
    {"floor_divide", kFloats | kIntegers},
    {"floor_modulo", kFloats | kIntegers},
    {"remainder", kFloats | kIntegers},
    {"power", kFloats | kIntegers},
    {"atan2", kFloats},
    {"and", kIntegers | kPreds},
    {"or", kIntegers | kPreds},
    {"xor", kIntegers | kPreds},
    {"shift_right", kIntegers},
    {"shift_out_right", kIntegers},
    {"shift_out_left", kIntegers},
    {"equal", kNumbers | kPreds},
    {"not_equal", kNumbers | kPreds},
    {"less", kNumbers},
    {"less_equal", kNumbers},
    {"greater", kNumbers},
    {"greater_equal", kNumbers},
};
static_assert(std::size(kBinarySignatures) ==
              static_cast<size_t>(Binary::Function::kGreaterEqual) + 1);

int domain_of(const Value& value) {
  if (computes_quantized(value)) return kQuantized;
  if (is_integer(value.type) && bit_width(value.type) >= 8) return kIntegers;
  if (value.type == Type::kF32 || value.type == Type::kF64) return kFloats;
  if (value.type == Type::kPred) return kPreds;
  return value.type == Type::kC64 ? kComplex : 0;
}

void check_domain(const Signature& signature, const Value& input) {
  const int domain = domain_of(input);
  const bool needs_scale =
      domain == kIntegers && (signature.domains & kQuantized) != 0 && bit_width(input.type) <= 16;
  require_support((signature.domains & domain) != 0, "the type of its input is ",
                  domain == kQuantized ? "quantized " : "", input.type,
                  needs_scale ? " without a scale" : "", ", which ", signature.name,
                  " does not take");
}

// The result is of the first input's type, and quantized if that is.
void gives_like_input(Operands& operands, bool may_keep_scale) {
  const Value& input = operands.in[0];
  Value& output = operands.out[0];
  operands.gives(input.type);
  if (!computes_quantized(input) && !computes_quantized(output)) return;
  require_per_tensor(input, "its input");
  if (may_keep_scale && !output.is_quantized()) output.quantization = input.quantization;
  require_per_tensor(output, "its output");
}

void unary_types(Operands& operands) {
  const Unary::Function function = operands.attributes<Unary>().function;
  check_domain(kUnarySignatures[static_cast<size_t>(function)], operands.in[0]);
  if (operands.in[0].type == Type::kC64) return operands.gives(Type::kF32);
  gives_like_input(operands, function == Unary::Function::kClamp);
}

void binary_types(Operands& operands) {
  const auto& binary = operands.attributes<Binary>();
  const Value& first = operands.in[0];
  const Value& second = operands.in[1];
  require(first.type == second.type, "its inputs are ", first.type, " and ", second.type,
          ", not of one type");
  check_domain(kBinarySignatures[static_cast<size_t>(binary.function)], first);
  require_support(
      binary.activation == kNoActivation || (binary.takes_activation() && first.type != Type::kC64),
      name_of(binary.function), " of ", first.type, " takes no activation");
  if (computes_quantized(first) || computes_quantized(second)) {
    require_per_tensor(first, "its first input");
    require_per_tensor(second, "its second input");
    // The product of two centred values has to fit in 32 bits.
    require_support(
        first.type != Type::kS16 || (first.zero_point() == 0 && second.zero_point() == 0),
        "its s16 inputs have zero points of ", first.zero_point(), " and ", second.zero_point(),
        ", not 0");
  }
  if (binary.is_comparison()) return operands.gives(Type::kPred);
  gives_like_input(operands, binary.function == Binary::Function::kMaximum ||
                                 binary.function == Binary::Function::kMinimum);
}

void select_types(Operands& operands) {
  operands.supports(0, "its condition", {Type::kPred});
  operands.requires_same_type(1, 2);
  const Type type = operands.in[1].type;
  require_support(bit_width(type) <= 64, "the type of its input is ", type,
                  ", which is wider than 8 bytes");
  operands.moves(1);
}

}  // namespace

bool computes_quantized(const Value& value) {
  return value.is_quantized() && (is_8_bit_integer(value.type) || value.type == Type::kS16);
}

const char* name_of(Unary::Function function) {
  return kUnarySignatures[static_cast<size_t>(function)].name;
}

const char* name_of(Binary::Function function) {
  return kBinarySignatures[static_cast<size_t>(function)].name;
}

Shape condition_shape(const Operands& operands) {
  Shape shape = operands.in[0].shape;
  if (operands.attributes<Select>().vector_picks_rows && shape.rank() == 1) {
    while (shape.rank() < operands.in[1].shape.rank()) shape.push_back(1);
  }
  return shape;
}

const Op kUnary{
    .name = "unary",
    .type_rule = unary_types,
    .shape_rule = keeps_first_shape,
    .traits = {.elementwise = true},
};

const Op kBinary{
    .name = "binary",
    .min_inputs = 2,
    .type_rule = binary_types,
    .shape_rule =
        [](Operands& operands) {
          operands.out[0].shape = broadcast(operands.in[0].shape, operands.in[1].shape);
        },
    .traits = {.elementwise = true},
};

const Op kSelect{
    .name = "select",
    .min_inputs = 3,
    .type_rule = select_types,
    .shape_rule =
        [](Operands& operands) {
          operands.out[0].shape = broadcast(condition_shape(operands),
                                            broadcast(operands.in[1].shape, operands.in[2].shape));
        },
    .traits = {.moved_inputs = {1, 3}},
    .trait_rule =
        [](const Node& node, Traits& traits) {
          traits.elementwise = !std::any_cast<const Select&>(node.attributes).vector_picks_rows;
        },
};

}  // namespace npu::ir
