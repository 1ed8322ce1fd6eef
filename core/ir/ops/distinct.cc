#include "ir/ops/distinct.h"

namespace npu::ir {

const Op kDistinctSlices{
    .name = "distinct_slices",
    .outputs = 3,
    .sized_by_running = true,
    .type_rule =
        [](Operands& operands) {
          using enum Type;
          operands.supports(0, "its input",
                            {kF32, kF64, kS8, kU8, kS16, kU16, kS32, kU32, kS64, kU64, kPred});
          for (const size_t output : {0, 1, 2}) operands.gives(kS64, output);
        },
    .shape_rule =
        [](Operands& operands) {
          const Shape& input = operands.in[0].shape;
          const int axis = input.checked_axis(operands.attributes<DistinctSlices>().axis);
          operands.out[0].shape = operands.out[2].shape = {kDynamic};
          operands.out[1].shape = {input[axis]};
        },
};

}  // namespace npu::ir
