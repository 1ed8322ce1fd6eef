#pragma once

// The parts of fuse_quantized. A rule returns a substitute for each output of its node, or none to
// keep the node. What it adds in vain is pruned afterwards.

#include <optional>

#include "passes/passes.h"
#include "passes/quantized/scales.h"

namespace npu::passes::quantized {

// Has an operator that moves dequantized elements move the integers, and dequantizes after it.
ValueIds dequantize_later(Editor& editor, const ir::Node& node);

// Replaces each quantizing node, and the float operators that lead to it, by integer operators.
void absorb_quantizing(ir::Graph& graph, Evaluator evaluate);

// The float product `node` on the integers that its operands come from. Without a grid it gives
// f32.
std::optional<ValueId> add_integer_product(Editor& editor, const ir::Node& node,
                                           const std::optional<Grid>& grid);

// Makes one node of a product whose input is quantized as it arrives and whose sums are scaled.
ValueIds fuse_dynamic_product(Editor& editor, const ir::Node& node);
// Where the accumulators are needed as they are, as for an s32 bias, the product still quantizes
// its own input, so that it can run on the int8 kernels.
ValueIds fuse_dynamic_input(Editor& editor, const ir::Node& node);

// Moves a constant row into the integer product that it is added to.
ValueIds fuse_product_bias(Editor& editor, const ir::Node& node);

// Gives each integer input and output of the graph its scale, where it has just one.
void label_ports(ir::Graph& graph);

}  // namespace npu::passes::quantized
