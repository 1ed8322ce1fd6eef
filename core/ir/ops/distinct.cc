#include "ir/ops/distinct.h"

namespace npu::ir {

const Op kUnique{
    .name = "unique",
    .outputs = 3,
    .sized_by_running = true,
    .type_rule =
        [](Operands& operands) {
          using enum Type;
          operands.supports(0, "its input",
                            {kF32, kF64, kS8, kU8, kS16, kU16, kS32, kU32, kS64, kU64, kPred});
          for (const size_t output : {0, 2}) operands.gives(kS64, output);
          operands.gives(operands.out[1].type == kS32 ? kS32 : kS64, 1);
        },
    .shape_rule =
        [](Operands& operands) {
          const Shape& input = operands.in[0].shape;
          if (operands.attributes<Unique>().takes_vector) operands.requires_rank(0, "its input", 1);
          const int axis = input.checked_axis(operands.attributes<Unique>().axis);
          operands.out[0].shape = operands.out[2].shape = {kDynamic};
          operands.out[1].shape = {input[axis]};
        },
};

}  // namespace npu::ir
