#pragma once

#include <any>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/value.h"

namespace npu::ir {

struct Op;
struct Graph;

// An index into Graph::values.
using ValueId = int32_t;
// An optional input that is left out.
inline constexpr ValueId kAbsent = -1;

// Where a node came from, for errors, plans and profiles.
struct Source {
  std::string op;
  int64_t index = 0;
  // The source operators that passes folded into this node.
  std::vector<std::string> fused;
};

struct Node {
  const Op* op = nullptr;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // The struct that the operator's header names.
  std::any attributes;
  // They see nothing of the outer graph: whatever they need comes through their inputs.
  std::vector<Graph> subgraphs;
  Source source;

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
};

// Each value is written once, by a node that comes before all its readers.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // Recurrent state, as its initial values. The last states.size() inputs and outputs pair up, in
  // order: a job feeds each such output back to its input, and shows the caller neither.
  std::vector<Value> states;

  ValueId add_value(Value value);
};

// Returns, for each value, how many node inputs and graph outputs read it.
std::vector<int> count_readers(const Graph& graph);

// The constant that stands for real zeros in a value of this type, shape and quantization.
Value zeros_like(const Value& value);

}  // namespace npu::ir
