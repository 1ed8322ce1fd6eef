#pragma once

// What each type of node does to a signal, and the operators that do it.

#include <functional>
#include <optional>
#include <string_view>

#include "formats/nir/document.h"
#include "formats/nir/emitter.h"
#include "ir/ops/spiking.h"

namespace npu::nir {

// What a file does not say.
struct Simulation {
  double dt = 1e-4;
  bool is_dt_given = false;
  ir::Neurons::Reset reset = ir::Neurons::Reset::kToValue;
};

// The order of a signal's cells. NIR's images are channel-first, but convolutions give theirs
// channel-last, and they stay so for as long as the nodes that follow can be rearranged instead.
struct Layout {
  // Runs of [channels][cells] lie as [cells][channels].
  int64_t channels = 1;
  int64_t cells = 1;

  static Layout channel_last(int64_t channels, int64_t cells);
  bool operator==(const Layout&) const = default;
  // Where the cell with this row-major index lies.
  int64_t place_of(int64_t index) const {
    const int64_t within = index % (channels * cells);
    return index - within + within % cells * channels + within / cells;
  }
};

// One step of one sample of a signal.
struct Form {
  ir::Shape shape;
  Layout layout;
  // What the shape is if a Flatten before it counted a batch axis, as some exporters' do.
  std::optional<ir::Shape> other_reading;

  int64_t width() const { return shape.elements(); }
};

struct Emitted {
  ir::ValueId output;
  // Only if it was asked for.
  ir::ValueId voltage = ir::kAbsent;
};

struct Layer {
  // How it takes the sum of its inputs.
  Layout input_layout;
  Form output;
  // It borrows the document. Memory in proportion to the shapes is taken only here, by which time
  // all of them have been checked.
  std::function<Emitted(Emitter&, ir::ValueId input, bool with_voltage)> emit;
  // It holds so many cells besides its output, in a history or a window.
  int64_t held_cells = 0;
};

// Which readings of a shape in doubt are ruled out.
struct Misfits {
  bool as_written = false;
  bool other = false;

  void add(Misfits more) { *this = {as_written || more.as_written, other || more.other}; }
};

// Errors do not name the node.
Layer make_layer(const Entry& node, const Form& input, const Simulation& simulation);
// This serves an input whose shape can be read in another way.
Misfits misfits_of(const Entry& node, const Form& input, const Simulation& simulation);
// Returns the form that the outermost graph's Input declares.
Form declared_form(const Entry& node);

// What a node's own fields tell of the shape that it gives; nothing if they do not.
std::optional<ir::Shape> implied_shape(const Entry& node);

// Its output has the shape of its input.
bool keeps_shape(std::string_view type);
bool has_voltage(std::string_view type);
// A type with a voltage, or one that fires.
bool is_neuron(std::string_view type);

// Rearranges a series of this width.
ir::ValueId relayout(Emitter& emitter, ir::ValueId series, int64_t width, Layout from, Layout to);

// make_layer chooses among these.
Layer linear_layer(const Entry& node, const Form& input);
Layer convolution_layer(const Entry& node, const Form& input, int axes);
Layer pool_layer(const Entry& node, const Form& input, bool averages);

}  // namespace npu::nir
