#include "formats/nir/importer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/options.h"
#include "base/printable.h"
#include "formats/nir/fields.h"
#include "formats/nir/file.h"
#include "formats/nir/layers.h"
#include "formats/nir/network.h"
#include "formats/nir/structure.h"
#include "ir/ops/elementwise.h"

namespace npu::nir {
namespace {

// With a signal this wide, a whole series would not stay in the cache from one node to the next.
constexpr int64_t kWidthWorthScanning = 1024;
// A few bytes in a file can claim any shape, and tables are made for each cell.
constexpr int64_t kMostNetworkCells = 1 << 26;

Simulation simulation_for(const formats::Request& request) {
  using Reset = ir::Neurons::Reset;
  Simulation simulation;
  simulation.dt = request.dt.value_or(simulation.dt);
  if (!(simulation.dt > 0 && std::isfinite(simulation.dt))) {
    Options().reject("dt", "a positive length of time", cat(simulation.dt));
  }
  const std::map<std::string, Reset> resets{{"value", Reset::kToValue},
                                            {"subtract", Reset::kSubtract},
                                            {"snntorch", Reset::kSubtractLate},
                                            {"snntorch_immediate", Reset::kSubtractGuarded}};
  const std::string name = request.reset.value_or("value");
  if (!resets.contains(name)) {
    Options().reject("reset", R"("value", "subtract", "snntorch" or "snntorch_immediate")", name);
  }
  simulation.reset = resets.at(name);
  return simulation;
}

// A node's output, or its voltage.
struct Signal {
  size_t node;
  bool is_voltage = false;

  bool operator<(const Signal& other) const {
    return std::pair(node, is_voltage) < std::pair(other.node, other.is_voltage);
  }
};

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

class Lowering {
 public:
  Lowering(const Entry& root, const formats::Request& request)
      : simulation_(simulation_for(request)),
        network_(root),
        layers_(network_.nodes.size()),
        counts_batch_axis_(network_.nodes.size()),
        output_names_(request.outputs) {
    if (output_names_.empty()) {
      for (const size_t node : network_.outputs) output_names_.push_back(network_.nodes[node].name);
    }
    require(!network_.inputs.empty(), "the graph has no Input node");
    require(!output_names_.empty(), "the graph has no Output node; name a node in \"outputs\"");
    std::vector<size_t> wanted;
    for (const std::string& name : output_names_) {
      const bool is_named = !request.outputs.empty();
      outputs_.push_back(is_named ? find_signal(network_, name)
                                  : Signal{network_.outputs[wanted.size()]});
      wanted.push_back(outputs_.back().node);
    }
    returned_.insert(outputs_.begin(), outputs_.end());
    network_.schedule(wanted);
    targets_.resize(network_.nodes.size());
    for (const size_t node : network_.shape_order) {
      if (!network_.nodes[node].is_needed) continue;
      for (const Network::Link& link : network_.nodes[node].links)
        targets_[link.source].push_back(node);
    }
  }

  ir::Model run() {
    work_out_layers();
    if (settle_flattens()) work_out_layers();
    int64_t cells = 0;
    for (const size_t node : network_.shape_order) {
      if (!network_.nodes[node].is_needed) {
        layers_[node] = {};
        continue;
      }
      naming(node, [&] { check_sources(node); });
      cells += layers_[node].output.width() + layers_[node].held_cells;
    }
    if (cells > kMostNetworkCells) {
      fail(ErrorKind::kLimit, "the graph's nodes have ", cells,
           " cells with their histories and windows, and the most allowed is ", kMostNetworkCells);
    }

    Scope top;
    for (const size_t node : network_.inputs) {
      begin(top, node);
      const Form& form = layers_[node].output;
      const ir::ValueId given = top.emitter.input(form.shape);
      top.values[{node}] = top.emitter.as_series(given, given, {form.width()});
    }
    std::vector<Network::Stage> stages = network_.stages;
    std::erase_if(stages, [&](const auto& stage) { return top.values.contains({stage.nodes[0]}); });
    const bool is_wide = std::any_of(layers_.begin(), layers_.end(), [](const Layer& layer) {
      return layer.emit && layer.output.width() >= kWidthWorthScanning;
    });
    if (is_wide) {
      std::vector<size_t> all;
      for (const auto& stage : stages)
        all.insert(all.end(), stage.nodes.begin(), stage.nodes.end());
      scan(top, all, false, [&](Scope& body) { lower_stages(body, stages); });
    } else {
      lower_stages(top, stages);
    }
    return finish(std::move(top));
  }

 private:
  struct Scope {
    Emitter emitter;
    std::map<Signal, ir::ValueId> values;
    // In a cycle: the states that hold what nodes gave in the step before.
    std::map<size_t, ir::ValueId> earlier;
  };

  template <class Action>
  void naming(size_t index, const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      const Network::Node& node = network_.nodes[index];
      fail(error.kind(), describe_node(node.name, node.type), ": ", error.detail());
    }
  }

  void begin(Scope& scope, size_t node) const {
    scope.emitter.begin_node({network_.nodes[node].type, static_cast<int64_t>(node)},
                             network_.nodes[node].name);
  }

  bool is_input(size_t index) const { return network_.nodes[index].links.empty(); }

  bool has_shape(size_t index) const {
    return is_input(index) ? network_.nodes[index].is_needed : layers_[index].emit != nullptr;
  }

  // Nothing if none of its sources has a shape.
  std::optional<Form> summed_form(size_t index) const {
    std::optional<Form> sum;
    for (const Network::Link& link : network_.nodes[index].links) {
      if (link.closes || !has_shape(link.source)) continue;
      const Form& source = layers_[link.source].output;
      if (!sum) sum = source;
      if (sum->other_reading == source.shape) sum->shape = source.shape;
    }
    return sum;
  }

  void work_out_layer(size_t index) {
    const Entry& entry = *network_.nodes[index].entry;
    Layer& layer = layers_[index] = {};
    if (is_input(index)) {
      layer.output = declared_form(entry);
    } else if (const std::optional<Form> sum = summed_form(index)) {
      layer = make_layer(entry, *sum, simulation_);
    }
    Form& output = layer.output;
    if (counts_batch_axis_[index] && output.other_reading) {
      output = Form{*output.other_reading, output.layout};
    }
  }

  // Nodes that will not run may still settle a shape, which must not depend on what is recorded.
  void work_out_layers() {
    for (const size_t node : network_.shape_order) {
      try {
        naming(node, [&] { work_out_layer(node); });
      } catch (const Error&) {
        if (network_.nodes[node].is_needed) throw;
      }
    }
  }

  // Hands back to each Flatten what later nodes make of its output. True if any is to be reread.
  bool settle_flattens() {
    std::vector<Misfits> misfits(layers_.size());
    bool is_any_reread = false;
    for (auto at = network_.shape_order.rbegin(); at != network_.shape_order.rend(); ++at) {
      const Network::Node& node = network_.nodes[*at];
      const std::optional<Form> sum = summed_form(*at);
      if (!sum || !layers_[*at].emit) continue;
      Misfits found = sum->other_reading ? misfits_of(*node.entry, *sum, simulation_) : Misfits{};
      if (node.type != "Flatten") {
        found.add(misfits[*at]);
      } else if (misfits[*at].as_written && !misfits[*at].other) {
        counts_batch_axis_[*at] = true;
        is_any_reread = true;
      }
      for (const Network::Link& link : node.links) {
        const Form& source = layers_[link.source].output;
        if (!source.other_reading) continue;
        misfits[link.source].add(found);
        misfits[link.source].as_written |=
            source.shape != sum->shape && source.other_reading == sum->shape;
      }
    }
    return is_any_reread;
  }

  void check_sources(size_t index) const {
    const std::vector<Network::Link>& links = network_.nodes[index].links;
    for (const Network::Link& link : links) {
      const Form& first = layers_[links[0].source].output;
      const Form& other = layers_[link.source].output;
      require(squeezed(first.shape) == squeezed(other.shape) ||
                  first.other_reading == other.shape || other.other_reading == first.shape,
              "it sums inputs of different shapes: ", first.shape, " from ",
              quote(network_.nodes[links[0].source].name), " and ", other.shape, " from ",
              quote(network_.nodes[link.source].name));
    }
  }

  void lower_stages(Scope& scope, std::span<const Network::Stage> stages) const {
    for (const Network::Stage& stage : stages) {
      if (stage.is_cycle) {
        scan(scope, stage.nodes, true, [&](Scope& body) { lower_cycle(body, stage.nodes); });
      } else {
        lower_node(scope, stage.nodes[0]);
      }
    }
  }

  void lower_cycle(Scope& body, std::span<const size_t> nodes) const {
    for (const size_t node : nodes) lower_node(body, node);
    for (const auto& [node, state] : body.earlier) {
      begin(body, node);
      body.emitter.carry(
          state, body.emitter.reshape(body.values.at({node}), {-1, layers_[node].output.width()}));
    }
  }

  ir::ValueId arriving(Scope& scope, const Network::Link& link) const {
    if (!link.is_delayed) return scope.values.at({link.source});
    const int64_t width = layers_[link.source].output.width();
    if (!scope.earlier.contains(link.source))
      scope.earlier[link.source] = scope.emitter.state(width);
    return scope.emitter.reshape(scope.earlier[link.source], {1, -1, width});
  }

  void lower_node(Scope& scope, size_t node) const {
    begin(scope, node);
    const Layer& layer = layers_[node];
    ir::ValueId sum = ir::kAbsent;
    for (const Network::Link& link : network_.nodes[node].links) {
      const Form& form = layers_[link.source].output;
      const ir::ValueId term = relayout(scope.emitter, arriving(scope, link), form.width(),
                                        form.layout, layer.input_layout);
      sum = sum == ir::kAbsent
                ? term
                : scope.emitter.add(ir::kBinary, {sum, term}, ir::Binary{ir::BinaryFunction::kAdd});
    }
    const bool with_voltage = returned_.contains({node, true});
    naming(node, [&] {
      const Emitted emitted = layer.emit(scope.emitter, sum, with_voltage);
      scope.values[{node}] = emitted.output;
      if (with_voltage) scope.values[{node, true}] = emitted.voltage;
    });
  }

  // Has `lower` put these nodes in a subgraph, which takes and gives the signals that cross to
  // them.
  template <class Lower>
  void scan(Scope& outer, std::span<const size_t> nodes, bool step_by_step,
            const Lower& lower) const {
    const std::set<size_t> inside(nodes.begin(), nodes.end());
    std::set<Signal> entering;
    std::set<Signal> leaving;
    const auto is_outside = [&](size_t node) { return !inside.contains(node); };
    for (const size_t node : nodes) {
      for (const Network::Link& link : network_.nodes[node].links) {
        if (is_outside(link.source)) entering.insert({link.source});
      }
      if (std::ranges::any_of(targets_[node], is_outside)) leaving.insert({node});
      for (const Signal signal : {Signal{node}, Signal{node, true}}) {
        if (returned_.contains(signal)) leaving.insert(signal);
      }
    }

    Scope body;
    std::vector<ir::ValueId> operands;
    for (const Signal signal : entering) {
      begin(body, signal.node);
      body.values[signal] = body.emitter.input({layers_[signal.node].output.width()});
      operands.push_back(outer.values.at(signal));
    }
    lower(body);
    std::vector<ir::ValueId> results;
    results.reserve(leaving.size());
    for (const Signal signal : leaving) results.push_back(body.values.at(signal));

    ir::Source source{std::string(kGraphType), static_cast<int64_t>(nodes.back())};
    for (const size_t node : nodes) source.fused.push_back(network_.nodes[node].type);
    outer.emitter.begin_node(std::move(source), network_.nodes[nodes.back()].name);
    results = outer.emitter.scan(std::move(body.emitter).finish(results), operands, step_by_step);
    auto result = results.begin();
    for (const Signal signal : leaving) outer.values[signal] = *result++;
  }

  ir::Model finish(Scope top) const {
    std::vector<ir::ValueId> results;
    for (const Signal signal : outputs_) {
      top.emitter.begin_node({"Output", static_cast<int64_t>(signal.node)},
                             output_names_[results.size()]);
      const Form& form = layers_[signal.node].output;
      const ir::ValueId series =
          relayout(top.emitter, top.values.at(signal), form.width(), form.layout, {});
      results.push_back(top.emitter.as_series(series, series, form.shape));
    }
    ir::Model model{.graph = std::move(top.emitter).finish(results)};
    model.declarations.resize(model.graph.values.size());
    for (ir::Declaration& declaration : model.declarations) declaration.is_spike_train = true;
    return model;
  }

  const Simulation simulation_;
  Network network_;
  // By node. That of an Input of the outermost graph has only its output.
  std::vector<Layer> layers_;
  // By node: it is a Flatten whose axes turned out to count one.
  std::vector<bool> counts_batch_axis_;
  std::vector<std::string> output_names_;
  std::vector<Signal> outputs_;
  std::set<Signal> returned_;
  // By node: the needed nodes that read it.
  std::vector<std::vector<size_t>> targets_;
};

}  // namespace

bool has_magic(std::span<const std::byte> bytes) { return is_encoded(bytes) || is_hdf5(bytes); }

ir::Model import_model(std::span<const std::byte> bytes, const formats::Request& request) {
  if (!request.signature.empty()) {
    fail(ErrorKind::kInvalidArgument, "a NIR graph has no signatures, got ",
         quote(request.signature));
  }
  ReadLimits allowed;
  allowed.bytes = std::min(allowed.bytes, MemoryBudget::current().room());
  const Entry root = is_encoded(bytes) ? decode(bytes) : read_document(bytes, allowed);
  return Lowering(root, request).run();
}

}  // namespace npu::nir
