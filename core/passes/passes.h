#pragma once

// Rewrites of a graph that keep its inputs, its outputs, and the ids of its values. Each also works
// through subgraphs.

#include <vector>

#include "base/function_ref.h"
#include "ir/editor.h"

namespace npu::passes {

using ir::Editor;
using ir::ValueId;
using ir::ValueIds;

// Bounds every search back through writers, so that a pass takes time in proportion to the nodes.
inline constexpr int kLongestSearch = 32;

// Removes the nodes and constants that no output needs. The graph need not have been checked.
void prune(ir::Graph& graph);

// Computes a node whose inputs are constants.
using Evaluator = FunctionRef<std::vector<ir::Constant>(const ir::Operands&)>;

// Has products and gathers read narrow weights as they are, and a table that is both gathered from
// and multiplied by where it lies. It goes before the next pass, which would widen or transpose
// them.
void keep_weights_compressed(ir::Graph& graph, Evaluator evaluate);

// Replaces what follows from constants and fixed shapes by its value, and refines shapes with it.
void fold_constants(ir::Graph& graph, Evaluator evaluate);

// Replaces a group normalization that is spelled out with reshapes. It goes before the next pass,
// which those would stop.
void fuse_groups(ir::Graph& graph, Evaluator evaluate);

// Replaces a rotary embedding that is spelled out. The next pass would move its slices out of
// sight.
void fuse_rotations(ir::Graph& graph);

// Carries transposes forward through the operators that can work in any order of axes, until they
// cancel or something needs them. It also drops copies.
void cancel_transposes(ir::Graph& graph, Evaluator evaluate);

// Replaces f32 arithmetic that spells out a function, a normalization or attention by one node, and
// folds scales and shifts into weights. This changes the last bits of results.
void fuse_patterns(ir::Graph& graph, Evaluator evaluate);

// Turns each concatenation that extends an input of the graph into one of its outputs into a
// kAppend.
void mark_caches(ir::Graph& graph);

// Moves padding, clamps and residual sums into the operators beside them, where that changes no bit
// of a result.
void fuse(ir::Graph& graph);

}  // namespace npu::passes
