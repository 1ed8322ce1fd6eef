#include "formats/onnx/order.h"

#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"

namespace npu::onnx {
namespace {

using Names = std::unordered_set<std::string_view>;

Names names_read_by(const proto::Node& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const proto::Attribute& attribute : node.attributes) {
    for (const proto::Graph& graph : attribute.graphs) {
      Names free;
      for (const proto::Node& inner : graph.nodes) free.merge(names_read_by(inner));
      for (const proto::Declared& output : graph.outputs) free.insert(output.name);
      for (const proto::Node& inner : graph.nodes) {
        for (const std::string_view output : inner.outputs) free.erase(output);
      }
      for (const proto::Declared& input : graph.inputs) free.erase(input.name);
      for (const proto::Tensor& tensor : graph.initializers) free.erase(tensor.name);
      names.merge(free);
    }
  }
  names.erase("");
  return names;
}

}  // namespace

std::vector<size_t> dependency_order(const proto::Graph& graph) {
  const size_t count = graph.nodes.size();
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t index = 0; index < count; ++index) {
    for (const std::string_view name : graph.nodes[index].outputs) writers.emplace(name, index);
  }
  std::vector<std::vector<size_t>> readers(count);
  std::vector<size_t> awaited(count);
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < count; ++index) {
    for (const std::string_view name : names_read_by(graph.nodes[index])) {
      const auto writer = writers.find(name);
      if (writer == writers.end()) continue;
      readers[writer->second].push_back(index);
      ++awaited[index];
    }
    if (awaited[index] == 0) ready.push(index);
  }

  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t reader : readers[order.back()]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  for (size_t index = 0; index < count; ++index) {
    if (awaited[index] == 0) continue;
    fail(ErrorKind::kInvalidModel, "operator ", index, " (", quote(graph.nodes[index].op),
         ") depends on a cycle");
  }
  return order;
}

}  // namespace npu::onnx
