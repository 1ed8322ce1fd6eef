#pragma once

#include <span>
#include <string>

#include "ir/op.h"

namespace npu::ir {

// 'operator 12 (CONV_2D "name")'.
std::string describe(const Node& node, std::span<const Value> values);
std::string describe(const Operands& operands);

// Refuses a node that lacks one of its first `least` inputs, or has more than `most`.
void require_inputs(const Node& node, size_t least, size_t most);

Operands gather_operands(const Node& node, std::span<const Value> values);

// Runs the node's rules, and returns its operands with the outputs' types and shapes worked out.
// Errors do not name the node.
Operands apply_rules(const Node& node, std::span<const Value> values);

// The same, on operands that the caller has gathered.
void apply_rules(Operands& operands);

// The same, storing the outputs in `values`. Errors name the node.
Operands infer(const Node& node, std::span<Value> values);

// Checks a whole graph and works out every type and shape, inside subgraphs too. All that is
// unsupported is listed in one error.
void check(Graph& graph);

}  // namespace npu::ir
