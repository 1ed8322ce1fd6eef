#include "formats/nir/structure.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/error.h"

namespace npu::nir {
namespace {

struct NodeType {
  std::string_view name;
  std::array<const char*, 6> required;
  // How many extents a window has.
  int64_t axes = 0;
};

constexpr NodeType kNodeTypes[] = {
    {"Affine", {"weight", "bias"}},
    {"AvgPool2d", {"kernel_size", "stride", "padding"}, 2},
    {"Conv1d", {"weight", "bias", "stride", "padding", "dilation", "groups"}, 1},
    {"Conv2d", {"weight", "bias", "stride", "padding", "dilation", "groups"}, 2},
    {"CubaLI", {"tau_syn", "tau_mem", "r", "v_leak"}},
    {"CubaLIF", {"tau_syn", "tau_mem", "r", "v_leak", "v_threshold"}},
    {"Delay", {"delay"}},
    {"Flatten", {}},
    {"I", {"r"}},
    {"IF", {"r", "v_threshold"}},
    {"Input", {"shape"}},
    {"LI", {"tau", "r", "v_leak"}},
    {"LIF", {"tau", "r", "v_leak", "v_threshold"}},
    {"Linear", {"weight"}},
    {"Output", {"shape"}},
    {"Scale", {"scale"}},
    {"SumPool2d", {"kernel_size", "stride", "padding"}, 2},
    {"Threshold", {"threshold"}},
};

bool is_one_string(const Entry* entry) {
  return entry != nullptr && entry->kind == Entry::Kind::kStrings && entry->strings.size() == 1;
}

void check_node_skeleton(const Entry& node, const std::string& path) {
  const std::string label = path.empty() ? "its root node" : cat("node ", quote(path));
  require(node.is_group(), label, " is ", node, ", not a group");
  const Entry* type = node.find("type");
  require(type != nullptr, label, " lacks its \"type\"");
  require(is_one_string(type), "the \"type\" of ", label, " is ", *type, ", not a string");
  if (type_of(node) != kGraphType) return;

  const std::string graph = describe_node(path, kGraphType);
  const Entry* nodes = node.find("nodes");
  const Entry* edges = node.find("edges");
  require(nodes != nullptr, graph, " lacks its \"nodes\"");
  require(edges != nullptr, graph, " lacks its \"edges\"");
  require(nodes->is_group(), "the \"nodes\" of ", graph, " are ", *nodes, ", not a group");
  const bool is_pairs =
      edges->kind == Entry::Kind::kStrings && edges->shape.size() == 2 && edges->shape[1] == 2;
  require(is_pairs || (!edges->is_group() && count_elements(edges->shape) == 0),
          "the \"edges\" of ", graph, " are ", *edges, ", not pairs of names");
  for (const Entry& inner : nodes->members) {
    check_node_skeleton(inner, path_within(path, inner.name));
  }
}

const Entry* node_named(const Entry& graph, std::string_view name) {
  const Entry& nodes = *graph.find("nodes");
  if (const Entry* node = nodes.find(name)) return node;
  for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    const Entry* outer = nodes.find(name.substr(0, dot));
    if (outer == nullptr || type_of(*outer) != kGraphType) continue;
    if (const Entry* node = node_named(*outer, name.substr(dot + 1))) return node;
  }
  return nullptr;
}

void validate_fields(const Entry& node, const std::string& label) {
  const auto* type = std::find_if(std::begin(kNodeTypes), std::end(kNodeTypes),
                                  [&](const NodeType& row) { return row.name == type_of(node); });
  require(type != std::end(kNodeTypes), label, " has a type that NIR does not define");
  for (const char* name : type->required) {
    if (name == nullptr) break;
    const Entry* field = node.find(name);
    require(field != nullptr, label, " lacks its ", quote(name));
    if (field->name == "padding" && type->name.starts_with("Conv") && is_one_string(field)) {
      const std::string& word = field->strings[0];
      require(word == "same" || word == "valid", "the \"padding\" of ", label, " is ", quote(word),
              ", not \"same\" or \"valid\"");
    } else {
      require(field->kind == Entry::Kind::kArray, "the ", quote(name), " of ", label, " is ",
              *field, ", not numbers");
    }
  }
  for (const char* name : {"kernel_size", "stride", "padding", "dilation", "input_shape"}) {
    const Entry* field = node.find(name);
    if (type->axes == 0 || field == nullptr) continue;
    const int64_t count = count_elements(field->shape);
    require(count == 1 || count == type->axes, "the ", quote(name), " of ", label, " has ",
            counted(count, "extent"), ", not ", type->axes);
  }
}

void validate_graph(const Entry& graph, const std::string& path) {
  const std::vector<std::string>& names = graph.find("edges")->strings;
  std::set<std::pair<const Entry*, const Entry*>> seen;
  for (const NamedEdge& edge : edges_of(graph, path)) {
    const size_t index = seen.size();
    require(seen.emplace(edge.source, edge.target).second, describe_node(path, kGraphType),
            " has a duplicate edge, from ", quote(names[2 * index]), " to ",
            quote(names[2 * index + 1]));
  }
  for (const Entry& node : graph.find("nodes")->members) {
    const std::string inner = path_within(path, node.name);
    if (type_of(node) == kGraphType) {
      validate_graph(node, inner);
    } else {
      validate_fields(node, describe_node(inner, type_of(node)));
    }
  }
}

}  // namespace

void check_skeleton(const Entry& root) {
  const Entry* node = root.find("node");
  require(node != nullptr, "it has no group \"node\", so it is not a NIR graph",
          root.find("nodes") != nullptr ? " of release 0.1 or later" : "");
  check_node_skeleton(*node, "");
  require(type_of(*node) == kGraphType, "its root node is of type ", quote(type_of(*node)),
          ", not ", quote(kGraphType));
  if (const Entry* version = root.find("version")) {
    require(is_one_string(version), "its \"version\" is ", *version, ", not a string");
  }
}

void validate(const Entry& root) {
  check_skeleton(root);
  validate_graph(*root.find("node"), "");
}

const std::string& type_of(const Entry& node) { return node.find("type")->strings[0]; }

std::string describe_node(std::string_view path, std::string_view type) {
  const std::string quoted = quote(type);
  return path.empty() ? "the graph"
                      : cat("node ", quote(path), " (", quoted.substr(1, quoted.size() - 2), ")");
}

std::string path_within(std::string_view outer, std::string_view name) {
  return cat(outer, outer.empty() ? "" : "/", name);
}

std::vector<NamedEdge> edges_of(const Entry& graph, std::string_view path) {
  const std::vector<std::string>& names = graph.find("edges")->strings;
  std::vector<NamedEdge> edges;
  for (size_t first = 0; first < names.size(); first += 2) {
    const NamedEdge edge{node_named(graph, names[first]), node_named(graph, names[first + 1])};
    if (edge.source == nullptr || edge.target == nullptr) {
      fail(ErrorKind::kInvalidModel, describe_node(path, kGraphType), " has an edge from ",
           quote(names[first]), " to ", quote(names[first + 1]), ", but the node ",
           quote(names[edge.source == nullptr ? first : first + 1]), " is missing");
    }
    edges.push_back(edge);
  }
  return edges;
}

}  // namespace npu::nir
