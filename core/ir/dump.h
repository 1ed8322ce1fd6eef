#pragma once

// A graph as text, for tests and debuggers. It is all in this header, so that the library carries
// none of it. A node takes one line:
//
//   %2 f32[1,4] = softmax(%1) {beta=1}

#include <any>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ir/ops/registry.h"
#include "ir/serialize.h"

namespace npu::ir {

// Collects "name=value" for each field of a struct.
struct FieldPrinter {
  std::vector<std::string> entries;

  template <class T>
  static std::string text(const T& value) {
    if constexpr (std::is_same_v<T, Type> || std::is_same_v<T, Shape> ||
                  std::is_floating_point_v<T>) {
      return cat(value);
    } else if constexpr (PlainField<T>) {
      return cat(static_cast<int64_t>(value));
    } else if constexpr (std::is_same_v<T, std::string>) {
      return quote(value);
    } else if constexpr (requires { value.has_value(); }) {
      return value ? text(*value) : "none";
    } else if constexpr (std::ranges::range<T>) {
      std::vector<std::string> elements;
      elements.reserve(value.size());
      for (const auto& element : value) elements.push_back(text(element));
      return cat("[", join(elements, ","), "]");
    } else {
      FieldPrinter printer;
      T copy = value;
      fields(printer, copy);
      return cat("{", join(printer.entries), "}");
    }
  }
};

// The names are separated by a comma and a space.
template <class... Members>
void visit_fields(FieldPrinter& printer, std::string_view names, const Members&... members) {
  for (const std::string& text : {FieldPrinter::text(members)...}) {
    const std::string_view name = names.substr(0, names.find(','));
    printer.entries.push_back(cat(name, "=", text));
    if (name.size() < names.size()) names.remove_prefix(name.size() + 2);
  }
}

inline std::string dump_attributes(const Node& node) {
  if (!node.attributes.has_value()) return "";
#define NPU_OP(constant, Attributes) \
  if (node.op == &(constant))        \
    return " " + FieldPrinter::text(std::any_cast<Attributes>(node.attributes));
#include "ir/ops/registry.inc"
#undef NPU_OP
  return " ?";
}

inline std::string dump(const Graph& graph, const std::string& indent = "") {
  // A value shows its type where it is defined, and a constant wherever it is used.
  const auto list = [&](const std::vector<ValueId>& ids, bool defines) {
    std::vector<std::string> names;
    for (const ValueId id : ids) {
      const bool shows_type = id != kAbsent && (defines || graph.values[id].data);
      names.push_back(id == kAbsent ? "-"
                                    : cat("%", id, shows_type ? cat(" ", graph.values[id]) : ""));
    }
    return join(names);
  };
  std::string text = cat(indent, "inputs ", list(graph.inputs, true), "\n");
  for (const Node& node : graph.nodes) {
    text += cat(indent, list(node.outputs, true), " = ", node.op->name, "(",
                list(node.inputs, false), ")", dump_attributes(node), "\n");
    for (const Graph& subgraph : node.subgraphs) text += dump(subgraph, indent + "  ");
  }
  return cat(text, indent, "outputs ", list(graph.outputs, false), "\n");
}

}  // namespace npu::ir
