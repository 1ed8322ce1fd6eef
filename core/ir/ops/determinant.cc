#include "ir/ops/determinant.h"

namespace npu::ir {

const Op kDeterminant{
    .name = "determinant",
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input", {Type::kF32, Type::kF64});
          operands.gives(operands.in[0].type);
        },
    .shape_rule =
        [](Operands& operands) {
          const Shape& input = operands.in[0].shape;
          require(input.rank() >= 2 && compatible(input[-2], input[-1]),
                  "its input must be square matrices, got ", input);
          operands.out[0].shape = input.slice(0, input.rank() - 2);
        },
};

}  // namespace npu::ir
