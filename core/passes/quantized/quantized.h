#pragma once

#include "passes/passes.h"

namespace npu::passes {

// Moves the float operators between ONNX's dequantizing and quantizing ones onto integer kernels,
// and gives the graph's inputs and outputs their scales. Whatever it leaves is still right, in
// floats.
//
// It needs a checked graph whose constants have not been folded. `evaluate` makes lookup tables, so
// it must give the same bits on every instruction set.
void fuse_quantized(ir::Graph& graph, Evaluator evaluate);

// Gives both formats' 8-bit sums one form, kQuantizedBinary, and makes each chain of elementwise
// operators on one 8-bit tensor a kLookUp. It goes after fuse(), which absorbs clamps, and changes
// no bit of a result.
void unify_quantized(ir::Graph& graph, Evaluator evaluate);

}  // namespace npu::passes
