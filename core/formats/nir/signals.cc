#include "formats/nir/signals.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/printable.h"
#include "formats/nir/layers.h"
#include "formats/nir/structure.h"

namespace npu::nir {
namespace {

// A nested graph stands for its Output node.
std::optional<size_t> find_node(const Network& network, std::string_view name) {
  // The file's own bytes come first, since two names may be spelt alike once they are printable.
  const auto exact = std::ranges::find(network.nodes, name, &Network::Node::name);
  if (exact != network.nodes.end()) return exact - network.nodes.begin();
  std::vector<size_t> outputs;
  for (size_t index = 0; index < network.nodes.size(); ++index) {
    const Network::Node& node = network.nodes[index];
    const std::string spelt = printable(node.name);
    if (spelt == name) return index;
    if (node.type == "Output" && spelt == path_within(name, printable(node.entry->name))) {
      outputs.push_back(index);
    }
  }
  return outputs.size() == 1 ? std::optional(outputs[0]) : std::nullopt;
}

}  // namespace

Signal find_signal(const Network& network, std::string_view name) {
  if (const auto node = find_node(network, name)) return {*node};
  const auto owner =
      name.ends_with(":v") ? find_node(network, name.substr(0, name.size() - 2)) : std::nullopt;
  if (owner) {
    const Network::Node& node = network.nodes[*owner];
    if (has_voltage(node.type)) return {*owner, true};
    fail(ErrorKind::kInvalidArgument, "there is no ", quote(name), ": ",
         describe_node(node.name, node.type), " has no voltage");
  }
  constexpr size_t kMostListed = 40;
  std::vector<std::string> names;
  for (size_t index = 0; index < std::min(network.nodes.size(), kMostListed); ++index) {
    names.push_back(quote(network.nodes[index].name));
  }
  fail(ErrorKind::kInvalidArgument, "the graph has no node named ", quote(name), "; it has ",
       join(names), network.nodes.size() > kMostListed ? " and more" : "");
}

}  // namespace npu::nir
