#include "ir/graph_size.h"

#include <unordered_set>

#include "base/error.h"
#include "base/limits.h"

namespace npu::ir {
namespace {

void add_size_of(const Graph& graph, GraphSize& size,
                 std::unordered_set<const std::byte*>& counted) {
  size.nodes += std::ssize(graph.nodes);
  for (const Value& value : graph.values) {
    if (value.data && counted.insert(value.data.data()).second) {
      size.constant_bytes += value.data->size();
    }
  }
  for (const Node& node : graph.nodes) {
    for (const Graph& subgraph : node.subgraphs) add_size_of(subgraph, size, counted);
  }
}

}  // namespace

GraphSize measure(const Graph& graph) {
  GraphSize size;
  std::unordered_set<const std::byte*> counted;
  add_size_of(graph, size, counted);
  return size;
}

void check_node_count(int64_t nodes) {
  if (nodes <= limits::kNodes) return;
  fail(ErrorKind::kLimit, "with its subgraphs and functions written out the model has at least ",
       nodes, " nodes, and the most allowed is ", limits::kNodes);
}

// The last of its nodes gives its result.
std::vector<SourceOperator> source_operators(const Graph& graph) {
  std::vector<SourceOperator> operators;
  for (const Node& node : graph.nodes) {
    if (operators.empty() || operators.back().index != node.source.index) {
      operators.push_back({node.source.index, node.source.op});
    }
    if (!node.outputs.empty() && node.outputs[0] != kAbsent) {
      operators.back().name = graph.values[node.outputs[0]].name;
    }
  }
  return operators;
}

}  // namespace npu::ir
