#include "ir/ops/random.h"

#include "ir/ops/shapes.h"

namespace npu::ir {

const Op kRandom{
    .name = "random",
    .planned_inputs = input_mask({0}),
    .is_random = true,
    .type_rule =
        [](Operands& operands) {
          operands.requires_indices(0, "its shape");
          operands.gives(Type::kF32);
        },
    .shape_rule = [](Operands& operands) { operands.out[0].shape = spelled_shape(operands.in[0]); },
};

}  // namespace npu::ir
