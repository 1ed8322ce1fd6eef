#pragma once

#include "formats/lowering/emitter.h"
#include "ir/ops/random.h"

namespace npu::lowering {

// Draws classes from the softmax of logits [batch, classes], and gives s64 [batch, count]. The
// count is an s64 vector of one.
Id draw_classes(Emitter& emit, Id logits, Id count, ir::Random random);

}  // namespace npu::lowering
