#include "ir/ops/lstm.h"

#include <cmath>

namespace npu::ir {
namespace {

void require_presence(const Operands& operands, int input, bool wanted) {
  require(operands.in[input].is_present() == wanted, "input ", input,
          wanted ? " is missing" : " does not go with the others");
}

void check_presence(const Operands& operands) {
  const auto has = [&](int input) { return operands.in[input].is_present(); };
  for (int gate = 0; gate < Lstm::kGates; ++gate) {
    const bool exists = gate != Lstm::kInputGate || has(Lstm::kInputWeights);
    for (const int first : {Lstm::kInputWeights, Lstm::kRecurrentWeights, Lstm::kBiases}) {
      require_presence(operands, first + gate, exists);
    }
    require_presence(operands, Lstm::kNormScales + gate,
                     exists && has(Lstm::kNormScales + int{Lstm::kForgetGate}));
    if (gate != Lstm::kCandidate && exists) {
      require_presence(operands, Lstm::peephole(gate), has(Lstm::peephole(Lstm::kForgetGate)));
    }
  }
  if (!has(Lstm::kProjection)) require_presence(operands, Lstm::kProjectionBias, false);
  require_presence(operands, Lstm::kFirstOutput, true);
  require_presence(operands, Lstm::kFirstCells, true);
}

// For those of the inputs [first, end) that are present.
void require_all(const Operands& operands, int first, int end, std::string_view role, Type type) {
  for (int input = first; input < end; ++input) {
    const Value& value = operands.in[input];
    if (!value.is_present()) continue;
    operands.supports(input, role, {type});
    if (type != Type::kS8 && type != Type::kS16) continue;
    require_per_tensor(value, cat("input ", input));
    require_support(
        value.zero_point() == 0 || input == Lstm::kSequence || input == Lstm::kFirstOutput, role,
        " have the zero point ", value.zero_point(), ", not 0");
  }
}

void check_integer_form(const Operands& operands) {
  require_support(!operands.in[Lstm::kNormScales + int{Lstm::kForgetGate}].is_present(),
                  "it has layer normalization in s8");
  Value hidden = make_value(Type::kS8, {}, operands.attributes<Lstm>().hidden);
  require_per_tensor(hidden, "its fifth intermediate");
  check_value(hidden);
  const Value& cells = operands.in[Lstm::kFirstCells];
  const int bits = fraction_bits(cells);
  require_support(
      bits >= 9 && bits <= 15 && std::abs(std::log2(double{cells.scale()}) + bits) < 1e-3,
      "the scale of its cells is ", cells.scale(), ", not a power of two from 2^-15 to 2^-9");
}

struct Sizes {
  int64_t features;
  int64_t cells;
  int64_t outputs;
};

Sizes check_weight_shapes(const Operands& operands) {
  const auto matrix = [&](int first) {
    const Shape& shape = operands.in[first + Lstm::kForgetGate].shape;
    require(compatible(shape, Shape::dynamic(2)) && shape.elements() != 0,
            "its weights have the shape ", shape);
    return merge(shape, Shape::dynamic(2));
  };
  const Shape recurrent = matrix(Lstm::kRecurrentWeights);
  const Sizes sizes{matrix(Lstm::kInputWeights)[1], recurrent[0], recurrent[1]};
  require(operands.in[Lstm::kProjection].is_present() || compatible(sizes.cells, sizes.outputs),
          "it has ", sizes.cells, " cells and ", sizes.outputs, " outputs, but no projection");
  const auto require_shapes = [&](int first, int end, const Shape& shape) {
    for (int input = first; input < end; ++input) {
      require(compatible(operands.in[input].shape, shape), "input ", input, " must have the shape ",
              shape, ", got ", operands.in[input].shape);
    }
  };
  require_shapes(Lstm::kInputWeights, Lstm::kRecurrentWeights, {sizes.cells, sizes.features});
  require_shapes(Lstm::kRecurrentWeights, Lstm::kPeepholes, recurrent);
  require_shapes(Lstm::kPeepholes, Lstm::kProjection, {sizes.cells});
  require_shapes(Lstm::kProjection, Lstm::kProjectionBias, {sizes.outputs, sizes.cells});
  require_shapes(Lstm::kProjectionBias, Lstm::kFirstOutput, {sizes.outputs});
  require_shapes(Lstm::kNormScales, Lstm::kInputs, {sizes.cells});
  return sizes;
}

void lstm_type(Operands& operands) {
  check_presence(operands);
  // The weights are packed at load, when the sequence may have no rank yet.
  check_weight_shapes(operands);
  operands.supports(Lstm::kSequence, "its input", {Type::kF32, Type::kS8});
  const Type data = operands.in[Lstm::kSequence].type;
  const bool is_float = data == Type::kF32;
  const bool has_float_weights =
      is_float && operands.in[Lstm::kInputWeights + int{Lstm::kForgetGate}].type != Type::kS8;
  const Type weights = has_float_weights ? Type::kF32 : Type::kS8;
  const Type sums = is_float ? Type::kF32 : Type::kS32;
  require_all(operands, Lstm::kSequence, Lstm::kInputWeights, "its input", data);
  require_all(operands, Lstm::kInputWeights, Lstm::kPeepholes, "its weights", weights);
  require_all(operands, Lstm::kPeepholes, Lstm::kBiases, "its peepholes",
              is_float ? weights : Type::kS16);
  require_all(operands, Lstm::kBiases, Lstm::kProjection, "its biases", sums);
  require_all(operands, Lstm::kProjection, Lstm::kProjectionBias, "its weights", weights);
  require_all(operands, Lstm::kProjectionBias, Lstm::kFirstOutput, "its biases", sums);
  require_all(operands, Lstm::kFirstOutput, Lstm::kFirstCells, "its output state", data);
  require_all(operands, Lstm::kFirstCells, Lstm::kNormScales, "its cells",
              is_float ? Type::kF32 : Type::kS16);
  if (!is_float) check_integer_form(operands);
  require_all(operands, Lstm::kNormScales, Lstm::kInputs, "its norm scales", Type::kF32);

  const auto& lstm = operands.attributes<Lstm>();
  require(lstm.cell_limit >= 0 && lstm.projection_limit >= 0, "its clips are ", lstm.cell_limit,
          " and ", lstm.projection_limit);
  operands.moves(Lstm::kFirstOutput, 0);
  operands.moves(Lstm::kFirstOutput, 1);
  operands.moves(Lstm::kFirstCells, 2);
}

void lstm_shape(Operands& operands) {
  const Sizes sizes = check_weight_shapes(operands);
  const Shape& sequence = operands.in[Lstm::kSequence].shape;
  require(compatible(sequence, {kDynamic, kDynamic, sizes.features}),
          "its input must have the shape ", Shape{kDynamic, kDynamic, sizes.features}, ", got ",
          sequence);
  check_size({sequence[0], sequence[1], Lstm::kGates, sizes.cells});

  const int64_t batch = sequence[operands.attributes<Lstm>().time_major ? 1 : 0];
  for (const int input : {Lstm::kFirstOutput, Lstm::kFirstCells}) {
    const Shape& state = operands.in[input].shape;
    const Shape wanted{batch, input == Lstm::kFirstOutput ? sizes.outputs : sizes.cells};
    require(compatible(state.elements(), wanted.elements()), "an input of shape ", sequence,
            " needs a state of shape ", wanted, ", and it has ", state);
    operands.out[1 + input - Lstm::kFirstOutput].shape = state;
  }
  operands.out[0].shape = {sequence[0], sequence[1], sizes.outputs};
}

}  // namespace

int fraction_bits(const Value& cells) {
  return -static_cast<int>(std::lround(std::log2(cells.scale())));
}

const Op kLstm{
    .name = "lstm",
    .max_inputs = Lstm::kInputs,
    .outputs = 3,
    .type_rule = lstm_type,
    .shape_rule = lstm_shape,
};

}  // namespace npu::ir
