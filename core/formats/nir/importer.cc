#include "formats/nir/importer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/options.h"
#include "formats/nir/fields.h"
#include "formats/nir/file.h"
#include "formats/nir/inference.h"
#include "formats/nir/signals.h"
#include "formats/nir/structure.h"
#include "ir/ops/elementwise.h"

namespace npu::nir {
namespace {

// With a signal this wide, a whole series would not stay in the cache from one node to the next.
constexpr int64_t kWidthWorthScanning = 1024;

Simulation simulation_for(const formats::Request& request) {
  using Reset = ir::Neurons::Reset;
  Simulation simulation;
  simulation.dt = request.dt.value_or(simulation.dt);
  simulation.is_dt_given = request.dt.has_value();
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

class Lowering {
 public:
  Lowering(const Entry& root, const formats::Request& request)
      : simulation_(simulation_for(request)), network_(root), output_names_(request.outputs) {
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
    layers_ = infer_layers(network_, simulation_);
    targets_.resize(network_.nodes.size());
    for (const size_t node : network_.shape_order) {
      if (!network_.nodes[node].is_needed) continue;
      for (const Network::Link& link : network_.nodes[node].links)
        targets_[link.source].push_back(node);
    }
  }

  ir::Model run() const {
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
    // In a cycle, these states hold what nodes gave in the time step before.
    std::map<size_t, ir::ValueId> earlier;
  };

  void begin(Scope& scope, size_t node) const {
    scope.emitter.begin_node({network_.nodes[node].type, static_cast<int64_t>(node)},
                             network_.nodes[node].name);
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
    naming(network_.nodes[node], [&] {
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
      // It reads no series, and yet takes its steps and its batch from one.
      if (network_.nodes[node].starts_unfed_cycle) entering.insert({network_.inputs[0]});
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
  std::vector<Layer> layers_;
  std::vector<std::string> output_names_;
  std::vector<Signal> outputs_;
  std::set<Signal> returned_;
  // It lists, for each node, the needed nodes that read it.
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
