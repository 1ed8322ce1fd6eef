// The nodes that treat each cell by itself. Those with weights and windows are in synapses.cc.

#include "formats/nir/layers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "formats/nir/fields.h"
#include "formats/nir/structure.h"
#include "formats/nir/time_step.h"
#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"

namespace npu::nir {
namespace {

using ir::Neurons;

// This bounds one time step of one sample, and the history of a Delay.
constexpr int64_t kMostCells = 1 << 24;

void check_cells(const ir::Shape& shape) {
  require(std::all_of(shape.begin(), shape.end(), [](int64_t size) { return size > 0; }),
          "its shape of ", shape, " has no cells");
  if (shape.elements() > kMostCells || shape.rank() > limits::kRank - 2) {
    fail(ErrorKind::kLimit, "its shape is ", shape, ", and the most allowed is ", kMostCells,
         " cells in ", limits::kRank - 2, " dimensions");
  }
}

Field cell_field(const Entry& node, const char* name, const Form& form,
                 std::optional<double> fallback = {}) {
  const Field field(node, name, fallback);
  field.require_fits(form.shape);
  return field;
}

// What `convert` makes of the field for each cell as they lie, or once if that is all the same.
template <class Convert>
auto cell_values(const Field& field, const Form& form, const Convert& convert) {
  using Value = decltype(convert(0.0));
  if (field.shape().elements() == 1) return CountedVector<Value>{convert(field[0])};
  const CountedVector<double> given = field.spread_over(form.shape);
  CountedVector<Value> values(given.size());
  for (int64_t cell = 0; cell < std::ssize(given); ++cell) {
    values[form.layout.place_of(cell)] = convert(given[cell]);
  }
  if (std::equal(values.begin() + 1, values.end(), values.begin())) values.resize(1);
  return values;
}

float to_float(double value) { return static_cast<float>(value); }

ir::ValueId cell_constant(Emitter& emitter, const Field& field, const Form& form) {
  const CountedVector<float> values = cell_values(field, form, to_float);
  return emitter.floats({std::ssize(values)}, values);
}

Layer passing_layer(const Form& input, const Form& output) {
  return {input.layout, output, [](Emitter&, ir::ValueId series, bool) { return Emitted{series}; }};
}

// Nothing if the axes are not those of this shape.
std::optional<ir::Shape> merged_axes(const ir::Shape& shape, int64_t first, int64_t last) {
  const int rank = shape.rank();
  if (first < 0) first += rank;
  if (last < 0) last += rank;
  if (first < 0 || first > last || last >= rank) return std::nullopt;
  ir::Shape merged = shape.slice(0, static_cast<int>(first));
  merged.push_back(shape.elements(static_cast<int>(first), static_cast<int>(last) + 1));
  for (int axis = static_cast<int>(last) + 1; axis < rank; ++axis) merged.push_back(shape[axis]);
  return merged;
}

Layer flatten_layer(const Entry& node, const Form& input) {
  const int64_t first = Field(node, "start_dim", 1).integers(1)[0];
  const int64_t last = Field(node, "end_dim", -1).integers(1)[0];
  const auto as_written = merged_axes(input.shape, first, last);
  const auto after_batch =
      first > 0 ? merged_axes(input.shape, first - 1, last > 0 ? last - 1 : last) : std::nullopt;
  require(as_written || after_batch, "it merges axes ", first, " to ", last, " of the shape ",
          input.shape);
  Form output = input;
  output.shape = as_written ? *as_written : *after_batch;
  output.other_reading = as_written ? after_batch : std::nullopt;
  return passing_layer(input, output);
}

// Exporters often get an Output's shape wrong, so it only settles a doubt.
bool declares_other_reading(const Entry& node, const Form& input) {
  const Entry* entry = node.find("shape");
  if (!input.other_reading || entry == nullptr || entry->type != ir::Type::kS64) return false;
  const auto* first = entry->data.data<int64_t>();
  std::vector<int64_t> declared(first, first + count_elements(entry->shape));
  const auto is_declared = [&](const ir::Shape& shape) {
    return std::equal(shape.begin(), shape.end(), declared.begin(), declared.end());
  };
  if (is_declared(*input.other_reading)) return true;
  std::erase(declared, 1);
  return is_declared(squeezed(*input.other_reading)) && !is_declared(squeezed(input.shape));
}

Layer output_layer(const Entry& node, const Form& input) {
  Form output = input;
  if (declares_other_reading(node, input)) output.shape = *input.other_reading;
  return passing_layer(input, output);
}

Layer scale_layer(const Entry& node, const Form& input) {
  const Field scale = cell_field(node, "scale", input);
  scale.require_finite();
  return {input.layout, input, [=](Emitter& emitter, ir::ValueId series, bool) {
            return Emitted{emitter.add(ir::kBinary, {series, cell_constant(emitter, scale, input)},
                                       ir::Binary{ir::BinaryFunction::kMultiply})};
          }};
}

Layer threshold_layer(const Entry& node, const Form& input) {
  const Field threshold = cell_field(node, "threshold", input);
  return {input.layout, input, [=](Emitter& emitter, ir::ValueId series, bool) {
            const ir::ValueId is_above =
                emitter.add(ir::kBinary, {series, cell_constant(emitter, threshold, input)},
                            ir::Binary{ir::BinaryFunction::kGreater});
            return Emitted{emitter.add(ir::kCast, {is_above}, {}, ir::Type::kF32)};
          }};
}

Layer delay_layer(const Entry& node, const Form& input, const Simulation& simulation) {
  const Field delay = cell_field(node, "delay", input);
  check_delay(delay, simulation);
  const auto to_steps = [dt = simulation.dt, most = kMostCells / input.width()](double time) {
    const double steps = std::nearbyint(time / dt);
    require(steps >= 0, "its \"delay\" holds ", time, ", which is not a length of time");
    if (steps > static_cast<double>(most)) {
      fail(ErrorKind::kLimit, "its \"delay\" of ", time, " is ", steps, " steps of dt = ", dt,
           ", and the most allowed for its shape is ", most);
    }
    return static_cast<int32_t>(steps);
  };
  int32_t longest = 0;
  for (int64_t index = 0; index < delay.shape().elements(); ++index) {
    longest = std::max(longest, to_steps(delay[index]));
  }
  const auto emit = [=](Emitter& emitter, ir::ValueId series, bool) {
    if (longest == 0) return Emitted{series};
    CountedVector<int32_t> lags = cell_values(delay, input, to_steps);
    lags.resize(input.width(), longest);
    const ir::ValueId history = emitter.state(longest * input.width());
    const ir::ValueId constant =
        emitter.constant(ir::make_constant(ir::Type::kS32, {input.width()}, lags.data()));
    const auto results = emitter.add_many(ir::kDelay, {series, constant, history}, 2);
    emitter.carry(history, results[1]);
    return Emitted{results[0]};
  };
  return {input.layout, input, emit, longest * input.width()};
}

struct NeuronType {
  std::string_view name;
  Neurons::Dynamics dynamics;
  bool fires;
};

constexpr NeuronType kNeuronTypes[] = {
    {"I", Neurons::Dynamics::kIntegrator, false},
    {"IF", Neurons::Dynamics::kIntegrator, true},
    {"LI", Neurons::Dynamics::kLeaky, false},
    {"LIF", Neurons::Dynamics::kLeaky, true},
    {"CubaLI", Neurons::Dynamics::kCurrentBased, false},
    {"CubaLIF", Neurons::Dynamics::kCurrentBased, true},
};

const NeuronType* neuron_type(std::string_view name) {
  const auto* found = std::find_if(std::begin(kNeuronTypes), std::end(kNeuronTypes),
                                   [&](const NeuronType& type) { return type.name == name; });
  return found == std::end(kNeuronTypes) ? nullptr : found;
}

using NeuronFields = std::array<std::optional<Field>, Neurons::kParameters>;

ir::ValueId neuron_parameters(Emitter& emitter, const NeuronFields& fields, const Form& form,
                              const Simulation& simulation) {
  std::array<CountedVector<float>, Neurons::kParameters> rows;
  size_t width = 1;
  for (size_t row = 0; row < rows.size(); ++row) {
    const std::optional<Field>& field = fields[row];
    const auto to_rate = [&](double tau) { return to_float(simulation.dt / tau); };
    const bool is_rate = row == Neurons::kRate || row == Neurons::kCurrentRate;
    const auto& gain = fields[row == Neurons::kRate ? Neurons::kGain : Neurons::kCurrentGain];
    if (is_rate && field && gain) check_time_constant(*field, *gain, form.shape, simulation);
    rows[row] = !field    ? CountedVector<float>{0}
                : is_rate ? cell_values(*field, form, to_rate)
                          : cell_values(*field, form, to_float);
    width = std::max(width, rows[row].size());
  }
  CountedVector<float> all;
  for (const CountedVector<float>& row : rows) {
    all.insert(all.end(), row.begin(), row.end());
    all.insert(all.end(), width - row.size(), row[0]);
  }
  return emitter.floats({Neurons::kParameters, static_cast<int64_t>(width)}, all);
}

Layer neuron_layer(const Entry& node, const NeuronType& type, const Form& input,
                   const Simulation& simulation) {
  NeuronFields fields;
  const auto take = [&](Neurons::Parameter row, const char* name,
                        std::optional<double> fallback = {}) {
    fields[row] = cell_field(node, name, input, fallback);
    return *fields[row];
  };
  take(Neurons::kGain, "r").require_finite();
  if (type.dynamics != Neurons::Dynamics::kIntegrator) {
    take(Neurons::kRate, type.dynamics == Neurons::Dynamics::kLeaky ? "tau" : "tau_mem");
    take(Neurons::kRest, "v_leak").require_finite();
  }
  if (type.dynamics == Neurons::Dynamics::kCurrentBased) {
    take(Neurons::kCurrentRate, "tau_syn");
    take(Neurons::kCurrentGain, "w_in", 1).require_finite();
  }
  if (type.fires) {
    take(Neurons::kThreshold, "v_threshold");
    take(Neurons::kResetValue, "v_reset", 0).require_finite();
  }

  const Neurons neurons{type.dynamics, type.fires ? simulation.reset : Neurons::Reset::kNeverFires};
  const auto emit = [=](Emitter& emitter, ir::ValueId series, bool with_voltage) {
    const size_t states = neurons.state_count();
    std::vector<ir::ValueId> operands{series,
                                      neuron_parameters(emitter, fields, input, simulation)};
    while (operands.size() < 2 + states) operands.push_back(emitter.state(input.width()));
    const auto results =
        emitter.add_many(ir::kNeurons, operands, 1 + states + (with_voltage ? 1 : 0), neurons);
    for (size_t state = 0; state < states; ++state) {
      emitter.carry(operands[2 + state], results[1 + state]);
    }
    return Emitted{results[0], with_voltage ? results.back() : ir::kAbsent};
  };
  return {input.layout, input, emit};
}

Layer layer_as_read(const Entry& node, const Form& input, const Simulation& simulation) {
  const std::string& type = type_of(node);
  if (const NeuronType* neuron = neuron_type(type)) {
    return neuron_layer(node, *neuron, input, simulation);
  }
  if (type == "Linear" || type == "Affine") return linear_layer(node, input);
  if (type == "Conv1d") return convolution_layer(node, input, 1);
  if (type == "Conv2d") return convolution_layer(node, input, 2);
  if (type == "SumPool2d") return pool_layer(node, input, false);
  if (type == "AvgPool2d") return pool_layer(node, input, true);
  if (type == "Flatten") return flatten_layer(node, input);
  if (type == "Scale") return scale_layer(node, input);
  if (type == "Threshold") return threshold_layer(node, input);
  if (type == "Delay") return delay_layer(node, input, simulation);
  if (type == "Output") return output_layer(node, input);
  require_support(type == "Input", "its type is not one that NIR defines");
  return passing_layer(input, input);
}

Layer layer_for_either_reading(const Entry& node, const Form& input, const Simulation& simulation) {
  try {
    return layer_as_read(node, input, simulation);
  } catch (const Error&) {
    if (!input.other_reading) throw;
  }
  return layer_as_read(node, {*input.other_reading, input.layout}, simulation);
}

}  // namespace

Layout Layout::channel_last(int64_t channels, int64_t cells) {
  return channels == 1 || cells == 1 ? Layout{} : Layout{channels, cells};
}

Layer make_layer(const Entry& node, const Form& input, const Simulation& simulation) {
  Layer layer = layer_for_either_reading(node, input, simulation);
  check_cells(layer.output.shape);
  return layer;
}

Misfits misfits_of(const Entry& node, const Form& input, const Simulation& simulation) {
  if (type_of(node) == "Output") return {.as_written = declares_other_reading(node, input)};
  const auto is_refused = [&](const ir::Shape& shape) {
    try {
      layer_as_read(node, {shape, input.layout}, simulation);
      return false;
    } catch (const Error&) {
      return true;
    }
  };
  return {is_refused(input.shape), is_refused(input.other_reading.value())};
}

Form declared_form(const Entry& node) {
  const ir::Shape shape(Field(node, "shape").integers());
  check_cells(shape);
  return {.shape = shape};
}

std::optional<ir::Shape> implied_shape(const Entry& node) {
  const std::string& type = type_of(node);
  if (type == "Input" && node.find("shape") != nullptr) return declared_form(node).shape;
  if (type == "Linear" || type == "Affine") {
    const ir::Shape matrices = Field(node, "weight").shape();
    return matrices.slice(0, std::max(matrices.rank() - 1, 0));
  }
  if ((type == "Conv1d" || type == "Conv2d") && node.find("input_shape") != nullptr) {
    const ir::Shape filters = Field(node, "weight").shape();
    if (filters.rank() < 2) return std::nullopt;
    Form image{.shape = {filters[1] * Field(node, "groups", 1).integers(1)[0]}};
    for (const int64_t size : Field(node, "input_shape").integers(type == "Conv1d" ? 1 : 2)) {
      image.shape.push_back(size);
    }
    check_cells(image.shape);
    return make_layer(node, image, {}).output.shape;
  }
  if (!keeps_shape(type)) return std::nullopt;
  std::optional<ir::Shape> widest;
  for (const Entry& field : node.members) {
    if (field.kind != Entry::Kind::kArray || field.name.ends_with("_type") ||
        field.name == "shape") {
      continue;
    }
    const ir::Shape shape(field.shape);
    if (!widest || shape.elements() > widest->elements()) widest = shape;
  }
  return widest;
}

bool keeps_shape(std::string_view type) {
  return is_neuron(type) || type == "Scale" || type == "Delay" || type == "Input" ||
         type == "Output";
}

bool has_voltage(std::string_view type) { return neuron_type(type) != nullptr; }

bool is_neuron(std::string_view type) { return has_voltage(type) || type == "Threshold"; }

ir::ValueId relayout(Emitter& emitter, ir::ValueId series, int64_t width, Layout from, Layout to) {
  if (from == to) return series;
  const auto transpose = [&](int64_t rows, int64_t columns) {
    if (rows == 1) return;
    const ir::ValueId order = emitter.constant(ir::make_integers(std::array<int64_t, 3>{0, 2, 1}));
    const ir::ValueId turned =
        emitter.add(ir::kTranspose, {emitter.reshape(series, {-1, rows, columns}), order});
    series = emitter.as_series(turned, series, {width});
  };
  transpose(from.cells, from.channels);
  transpose(to.channels, to.cells);
  return series;
}

}  // namespace npu::nir
