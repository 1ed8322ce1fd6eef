#include "ir/ops/classical.h"

namespace npu::ir {
namespace {

void forest_type(Operands& operands) {
  operands.supports(Forest::kFeatures, "its input", {Type::kF32, Type::kF64});
  for (int input = Forest::kRoots; input < Forest::kInputs; ++input) {
    const bool is_real = input == Forest::kRanges || input == Forest::kWeights;
    operands.supports(input, "a table of its trees", {is_real ? Type::kF64 : Type::kS32});
  }
  const auto& forest = operands.attributes<Forest>();
  require(forest.targets >= 1 && forest.targets <= limits::kElements, "it has ", forest.targets,
          " targets");
  require(forest.combine != Combine::kReplace && forest.combine != Combine::kMultiply,
          "its trees are not added or compared");
  operands.gives(operands.in[0].type);
}

}  // namespace

// Its kernel checks what the tables hold, once.
const Op kForest{
    .name = "forest",
    .min_inputs = Forest::kInputs,
    .type_rule = forest_type,
    .shape_rule =
        [](Operands& operands) {
          operands.requires_rank(Forest::kFeatures, "its input", 2);
          operands.out[0].shape = {operands.in[0].shape[0], operands.attributes<Forest>().targets};
        },
};

const Op kCouplePairs{
    .name = "couple_pairs",
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input", {Type::kF32});
          operands.gives(Type::kF32);
        },
    .shape_rule =
        [](Operands& operands) {
          const Shape& input = operands.in[0].shape;
          require(input.rank() == 3 && compatible(input[1], input[2]),
                  "its input must be square matrices, got ", input);
          operands.out[0].shape = input.slice(0, 2);
        },
};

}  // namespace npu::ir
