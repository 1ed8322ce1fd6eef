#include "formats/nir/network.h"

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "formats/nir/layers.h"
#include "formats/nir/structure.h"

namespace npu::nir {
namespace {

class Flattener {
 public:
  explicit Flattener(Network& network) : network_(network) {}

  void add_graph(const Entry& graph, const std::string& path) {
    for (const Entry& node : graph.find("nodes")->members) {
      const std::string name = path_within(path, node.name);
      if (type_of(node) == kGraphType) {
        graph_paths_[&node] = name;
        add_graph(node, name);
        continue;
      }
      const size_t number = numbers_[&node] = network_.nodes.size();
      network_.nodes.push_back({name, &node, type_of(node), {}});
      if (path.empty() && type_of(node) == "Input") network_.inputs.push_back(number);
      if (path.empty() && type_of(node) == "Output") network_.outputs.push_back(number);
    }
    for (const NamedEdge& edge : edges_of(graph, path)) {
      const size_t source = number_of(*edge.source, "Output");
      network_.nodes[number_of(*edge.target, "Input")].links.push_back({source});
    }
  }

 private:
  // An edge meets a nested graph at its one node of the type `port`.
  size_t number_of(const Entry& node, std::string_view port) const {
    if (type_of(node) != kGraphType) return numbers_.at(&node);
    std::vector<const Entry*> ports;
    for (const Entry& inner : node.find("nodes")->members) {
      if (type_of(inner) == port) ports.push_back(&inner);
    }
    require(ports.size() == 1, "an edge meets ", describe_node(graph_paths_.at(&node), kGraphType),
            ", which has ", counted(ports.size(), cat(port, " node")), ", not 1");
    return numbers_.at(ports[0]);
  }

  Network& network_;
  std::unordered_map<const Entry*, size_t> numbers_;
  std::unordered_map<const Entry*, std::string> graph_paths_;
};

// Nothing here recurses, since a chain of nodes may be longer than a caller's stack allows.
class Scheduler {
 public:
  Scheduler(Network& network, std::span<const size_t> wanted)
      : network_(network),
        nodes_(network.nodes),
        exits_(nodes_.size()),
        stage_of_(nodes_.size(), kUnreached) {
    std::vector<bool> is_taken(nodes_.size());
    needed_ = with_sources({wanted.begin(), wanted.end()}, is_taken);
    std::sort(needed_.begin(), needed_.end());
    for (const size_t node : needed_) nodes_[node].is_needed = true;
    for (const size_t node : network.inputs) nodes_[node].is_needed = true;
    for (size_t target = 0; target < nodes_.size(); ++target) {
      for (Network::Link& link : nodes_[target].links)
        exits_[link.source].push_back({target, &link});
    }
  }

  void run() {
    put_in_shape_order();
    find_stages();
    for (size_t node = 0; node < nodes_.size(); ++node) {
      for (const Network::Link& link : nodes_[node].links) {
        if (link.closes) delay_spikes_instead(link.source);
      }
    }
    std::erase_if(network_.stages,
                  [&](const auto& stage) { return !nodes_[stage.nodes[0]].is_needed; });
    for (Network::Stage& stage : network_.stages) put_in_order(stage);
  }

 private:
  static constexpr size_t kUnreached = SIZE_MAX;

  enum class Mark { kUnseen, kOnPath, kDone };

  struct Exit {
    size_t target;
    Network::Link* link;
  };

  // These nodes and all that they depend on, but for those that are taken already.
  std::vector<size_t> with_sources(std::vector<size_t> pending, std::vector<bool>& is_taken) const {
    std::vector<size_t> found;
    while (!pending.empty()) {
      const size_t node = pending.back();
      pending.pop_back();
      if (is_taken[node]) continue;
      is_taken[node] = true;
      found.push_back(node);
      for (const Network::Link& link : nodes_[node].links) pending.push_back(link.source);
    }
    return found;
  }

  // Depth first, adding each node to `order` after all that it leads to. A link back to a node on
  // the current path closes a cycle.
  template <class OnClosing>
  void walk(size_t first, std::vector<Mark>& marks, std::vector<size_t>& order,
            const OnClosing& on_closing) const {
    std::vector<std::pair<size_t, size_t>> path{{first, 0}};
    while (!path.empty()) {
      const auto [node, next] = path.back();
      marks[node] = next < exits_[node].size() ? Mark::kOnPath : Mark::kDone;
      if (marks[node] == Mark::kDone) {
        order.push_back(node);
        path.pop_back();
        continue;
      }
      ++path.back().second;
      const Exit& exit = exits_[node][next];
      if (marks[exit.target] == Mark::kUnseen) path.emplace_back(exit.target, 0);
      if (marks[exit.target] == Mark::kOnPath) on_closing(*exit.link);
    }
  }

  // A node of each needed cycle that nothing outside it feeds. It is a neuron if there is one, so
  // that the delay falls as it would if an Input fed that neuron.
  std::vector<size_t> find_unfed_cycles(std::vector<Mark> marks) const {
    std::vector<size_t> order;
    for (const size_t node : needed_) {
      if (marks[node] != Mark::kUnseen) continue;
      // With no edge at all, one is more likely lost than meant to be absent.
      require(!nodes_[node].links.empty(), describe_node(nodes_[node].name, nodes_[node].type),
              ": no path of edges leads to it from an Input node");
    }
    for (const size_t node : needed_) {
      if (marks[node] == Mark::kUnseen) walk(node, marks, order, [](Network::Link&) {});
    }
    std::vector<bool> is_taken(nodes_.size(), true);
    for (const size_t node : order) is_taken[node] = !nodes_[node].is_needed;
    std::vector<size_t> starts;
    for (auto first = order.rbegin(); first != order.rend(); ++first) {
      if (is_taken[*first]) continue;
      std::vector<size_t> part = with_sources({*first}, is_taken);
      std::ranges::sort(part);
      const auto is_fed = [&](size_t node) {
        return std::ranges::any_of(nodes_[node].links, [&](const Network::Link& link) {
          return !std::ranges::binary_search(part, link.source);
        });
      };
      if (std::ranges::any_of(part, is_fed)) continue;
      const auto neuron =
          std::ranges::find_if(part, [&](size_t node) { return is_neuron(nodes_[node].type); });
      starts.push_back(neuron == part.end() ? part[0] : *neuron);
    }
    std::ranges::sort(starts);
    return starts;
  }

  void put_in_shape_order() {
    std::vector<Mark> marks(nodes_.size());
    std::vector<size_t>& order = network_.shape_order;
    const auto close = [](Network::Link& link) { link.closes = link.is_delayed = true; };
    for (const size_t input : network_.inputs) {
      require(nodes_[input].links.empty(), "an edge leads into ",
              describe_node(nodes_[input].name, "Input"));
      walk(input, marks, order, close);
    }
    for (const size_t start : find_unfed_cycles(marks)) {
      nodes_[start].starts_unfed_cycle = true;
      walk(start, marks, order, close);
    }
    std::reverse(order.begin(), order.end());
  }

  // Kosaraju's second pass, which gives the strongly connected components in order.
  void find_stages() {
    std::vector<bool> is_taken(nodes_.size(), true);
    for (const size_t node : network_.shape_order) is_taken[node] = false;
    for (const size_t first : network_.shape_order) {
      if (is_taken[first]) continue;
      Network::Stage stage{with_sources({first}, is_taken)};
      for (const size_t node : stage.nodes) {
        stage_of_[node] = network_.stages.size();
        for (const Network::Link& link : nodes_[node].links) stage.is_cycle |= link.closes;
      }
      network_.stages.push_back(std::move(stage));
    }
  }

  // Moves a delay back against the flow until it holds a neuron's output, so that a recurrent bias
  // acts at once. It stays after a node that also lies on a forward path, which has no latency.
  void delay_spikes_instead(size_t last) {
    for (std::vector<size_t> pending{last}; !pending.empty();) {
      const size_t node = pending.back();
      pending.pop_back();
      std::vector<Network::Link>& links = nodes_[node].links;
      if (is_neuron(nodes_[node].type) ||
          std::any_of(links.begin(), links.end(),
                      [](const auto& link) { return link.closes || link.is_delayed; }) ||
          !std::all_of(exits_[node].begin(), exits_[node].end(),
                       [](const Exit& exit) { return exit.link->is_delayed; })) {
        continue;
      }
      for (const Exit& exit : exits_[node]) exit.link->is_delayed = false;
      for (Network::Link& link : links) {
        link.is_delayed = stage_of_[link.source] == stage_of_[node];
        if (link.is_delayed) pending.push_back(link.source);
      }
    }
  }

  void put_in_order(Network::Stage& stage) const {
    std::unordered_map<size_t, size_t> awaited;
    std::vector<size_t> ready;
    for (const size_t node : stage.nodes) {
      for (const Network::Link& link : nodes_[node].links) {
        awaited[node] += !link.is_delayed && stage_of_[link.source] == stage_of_[node] ? 1 : 0;
      }
      if (awaited[node] == 0) ready.push_back(node);
    }
    for (size_t next = 0; next < ready.size(); ++next) {
      for (const Exit& exit : exits_[ready[next]]) {
        if (exit.link->is_delayed || stage_of_[exit.target] != stage_of_[ready[next]]) continue;
        if (--awaited[exit.target] == 0) ready.push_back(exit.target);
      }
    }
    stage.nodes = std::move(ready);
  }

  Network& network_;
  std::vector<Network::Node>& nodes_;
  std::vector<size_t> needed_;
  std::vector<std::vector<Exit>> exits_;
  std::vector<size_t> stage_of_;
};

}  // namespace

Network::Network(const Entry& root) {
  check_skeleton(root);
  Flattener(*this).add_graph(*root.find("node"), "");
}

void Network::schedule(std::span<const size_t> wanted) { Scheduler(*this, wanted).run(); }

}  // namespace npu::nir
