#include "formats/nir/inference.h"

#include <optional>
#include <set>
#include <utility>

#include "formats/nir/fields.h"

namespace npu::nir {
namespace {

// A few bytes in a file can claim any shape, and tables are made for each cell.
constexpr int64_t kMostNetworkCells = 1 << 26;

class LayerInference {
 public:
  LayerInference(const Network& network, const Simulation& simulation)
      : network_(network),
        simulation_(simulation),
        layers_(network.nodes.size()),
        counts_batch_axis_(network.nodes.size()) {}

  std::vector<Layer> run() && {
    work_out_layers();
    if (settle_flattens()) work_out_layers();
    int64_t cells = 0;
    for (const size_t node : network_.shape_order) {
      if (!network_.nodes[node].is_needed) {
        layers_[node] = {};
        continue;
      }
      naming(network_.nodes[node], [&] { check_sources(node); });
      cells += layers_[node].output.width() + layers_[node].held_cells;
    }
    if (cells > kMostNetworkCells) {
      fail(ErrorKind::kLimit, "the graph's nodes have ", cells,
           " cells with their histories and windows, and the most allowed is ", kMostNetworkCells);
    }
    return std::move(layers_);
  }

 private:
  bool is_input(size_t index) const { return network_.nodes[index].links.empty(); }

  bool has_shape(size_t index) const {
    return is_input(index) ? network_.nodes[index].is_needed : layers_[index].emit != nullptr;
  }

  // No Input tells the shape that goes round such a cycle. It is the widest that the fields imply,
  // of this node and those before it, back to where the shape changes.
  Form unfed_form(size_t start) const {
    Form form{.shape = {1}};
    std::set<size_t> seen{start};
    for (std::vector<size_t> pending{start}; !pending.empty();) {
      const Network::Node& node = network_.nodes[pending.back()];
      pending.pop_back();
      for (const Network::Link& link : node.links) {
        const Network::Node& source = network_.nodes[link.source];
        std::optional<ir::Shape> shape;
        naming(source, [&] { shape = implied_shape(*source.entry); });
        if (shape && shape->elements() > form.width()) form.shape = *shape;
        if (keeps_shape(source.type) && seen.insert(link.source).second) {
          pending.push_back(link.source);
        }
      }
    }
    const Network::Node& first = network_.nodes[start];
    const auto own = keeps_shape(first.type) ? implied_shape(*first.entry) : std::nullopt;
    if (own && own->elements() > form.width()) form.shape = *own;
    return form;
  }

  // Nothing if none of its sources has a shape.
  std::optional<Form> summed_form(size_t index) const {
    if (network_.nodes[index].starts_unfed_cycle) return unfed_form(index);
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
        naming(network_.nodes[node], [&] { work_out_layer(node); });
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
    if (network_.nodes[index].starts_unfed_cycle) {
      const ir::Shape taken = unfed_form(index).shape;
      const ir::Shape& given = layers_[links[0].source].output.shape;
      require(squeezed(taken) == squeezed(given), "it takes ", taken, ", and its cycle gives it ",
              given, " from ", quote(network_.nodes[links[0].source].name));
    }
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

  const Network& network_;
  const Simulation& simulation_;
  std::vector<Layer> layers_;
  // It tells, for each node, whether that is a Flatten whose axes turned out to count a batch axis.
  std::vector<bool> counts_batch_axis_;
};

}  // namespace

std::vector<Layer> infer_layers(const Network& network, const Simulation& simulation) {
  return LayerInference(network, simulation).run();
}

}  // namespace npu::nir
