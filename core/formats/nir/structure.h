#pragma once

// The graphs, nodes and edges in a document.

#include <string>
#include <string_view>
#include <vector>

#include "formats/nir/document.h"

namespace npu::nir {

inline constexpr std::string_view kGraphType = "NIRGraph";

// Refuses a document whose root is not a graph, or in which a node lacks its type or a graph its
// nodes or edges. The other functions rely on that much.
void check_skeleton(const Entry& root);

// Also refuses what other readers would: an edge to a missing node, a repeated edge, an unknown
// type, and a field that is missing or of the wrong kind.
void validate(const Entry& root);

const std::string& type_of(const Entry& node);

// 'node "outer/inner" (LIF)'. The root's path is empty.
std::string describe_node(std::string_view path, std::string_view type);
std::string path_within(std::string_view outer, std::string_view name);

struct NamedEdge {
  const Entry* source;
  const Entry* target;
};
// A name is that of a node, or "graph.node" for one in a nested graph. Any other is refused.
std::vector<NamedEdge> edges_of(const Entry& graph, std::string_view path);

}  // namespace npu::nir
