#include "formats/lowering/draws.h"

namespace npu::lowering {

// The largest of the logits, once each has Gumbel noise added, is a draw from their softmax.
Id draw_classes(Emitter& emit, Id logits, Id count, ir::Random random) {
  require(emit.rank(logits) == 2, "its input must have 2 dimensions, got ", emit.shape(logits));
  const Id sizes = emit.concatenate({emit.dimension(logits, 0), count, emit.dimension(logits, 1)});
  const Id waits =
      emit.unary(UnaryFunction::kNegate,
                 emit.unary(UnaryFunction::kLog, emit.compute(ir::kRandom, {sizes}, random)));
  return emit.arg_max(emit.minus(emit.expand_dimensions(emit.cast(logits, Type::kF32), {1}),
                                 emit.unary(UnaryFunction::kLog, waits)),
                      2);
}

}  // namespace npu::lowering
