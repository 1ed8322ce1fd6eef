#include "ir/ops/recurrent.h"

#include <array>

namespace npu::ir {
namespace {

constexpr std::array<const char*, Recurrent::kInputs> kRecurrentRoles{
    "its input",   "its weights",      "its recurrent weights", "its biases",
    "its lengths", "its first output", "its first cells",       "its peepholes"};

// Checks the inputs that have a rank, since weights are packed at load whatever the others are.
void recurrent_shape(Operands& operands) {
  const auto& layer = operands.attributes<Recurrent>();
  const auto shape_of = [&](int input, const Shape& wanted) {
    const Value& value = operands.in[input];
    if (!value.is_present()) return wanted;
    require(compatible(value.shape, wanted), kRecurrentRoles[input], " must have the shape ",
            wanted, ", got ", value.shape);
    return merge(value.shape, wanted);
  };
  const int64_t directions = layer.directions();
  const int64_t cells = shape_of(Recurrent::kRecurrentWeights, Shape::dynamic(3))[2];
  const auto rows = [&](int64_t count) { return cells == kDynamic ? kDynamic : count * cells; };
  shape_of(Recurrent::kRecurrentWeights, {directions, rows(layer.gates()), cells});
  const int64_t features =
      shape_of(Recurrent::kInputWeights, {directions, rows(layer.gates()), kDynamic})[2];
  require(cells != 0 && features != 0, "its weights are empty");
  shape_of(Recurrent::kBiases, {directions, rows(2 * layer.gates())});
  shape_of(Recurrent::kPeepholes, {directions, rows(3)});
  const Shape sequence = shape_of(Recurrent::kSequence, {kDynamic, kDynamic, features});
  check_size({sequence[0], sequence[1], rows(layer.gates())});
  const int64_t batch = shape_of(Recurrent::kLengths, {sequence[1]})[0];
  const Shape state = shape_of(Recurrent::kFirstCells,
                               shape_of(Recurrent::kFirstOutput, {directions, batch, cells}));
  operands.out[0].shape = {sequence[0], directions, state[1], state[2]};
  operands.out[1].shape = state;
  operands.out[2].shape = layer.cell == Recurrent::Cell::kLstm ? state : Shape{0};
}

void recurrent_type(Operands& operands) {
  for (int input = 0; input < Recurrent::kInputs; ++input) {
    if (!operands.in[input].is_present()) continue;
    operands.supports(input, kRecurrentRoles[input],
                      {input == Recurrent::kLengths ? Type::kS32 : Type::kF32});
  }
  const auto& layer = operands.attributes<Recurrent>();
  const int64_t activations = layer.directions() * layer.activations_each();
  require(std::ssize(layer.activations) == activations, "it needs ",
          counted(activations, "activation"), ", got ", layer.activations.size());
  require(layer.limit >= 0, "its clip is ", layer.limit);
  for (const size_t output : {0, 1, 2}) operands.gives(Type::kF32, output);
  recurrent_shape(operands);
}

}  // namespace

const Op kRecurrent{
    .name = "recurrent",
    .min_inputs = 3,
    .max_inputs = Recurrent::kInputs,
    .outputs = 3,
    .type_rule = recurrent_type,
    .shape_rule = recurrent_shape,
};

}  // namespace npu::ir
