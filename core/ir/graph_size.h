#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace npu::ir {

// Subgraphs included.
struct GraphSize {
  int64_t nodes = 0;
  int64_t constant_bytes = 0;
};

GraphSize measure(const Graph& graph);

// Fails with `limit` past the most that a model may have.
void check_node_count(int64_t nodes);

// An operator of the file, which may have become several nodes.
struct SourceOperator {
  int64_t index;
  std::string op;
  // Its first output's.
  std::string name;
};
std::vector<SourceOperator> source_operators(const Graph& graph);

}  // namespace npu::ir
