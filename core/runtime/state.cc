#include "runtime/state.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "runtime/load_options.h"
#include "runtime/shape_probe.h"

namespace npu::runtime {
namespace {

// An axis of one of the caller's inputs, and what its size does to the graph's outputs.
struct InputAxis {
  uint32_t input;
  int32_t axis;
  std::vector<ir::Shape> outputs;
};

std::vector<InputAxis> probe_open_axes(const ir::Graph& graph) {
  std::vector<InputAxis> axes;
  for (uint32_t input = 0; input + graph.states.size() < graph.inputs.size(); ++input) {
    const ir::Shape& shape = graph.values[graph.inputs[input]].shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != ir::kDynamic) continue;
      const ShapeProbe probe(graph, graph.inputs[input], axis, graph.outputs);
      InputAxis& probed = axes.emplace_back(InputAxis{input, axis, {}});
      for (const ir::ValueId id : graph.outputs) probed.outputs.push_back(probe.shape(id));
    }
  }
  return axes;
}

// A file says only that an axis is open. What the graph does with it tells what it is.
void settle_open_axes(State& state, const ir::Graph& graph, ir::ValueId input, size_t output,
                      const std::vector<InputAxis>& input_axes) {
  const ir::ValueId next = graph.outputs[output];
  const auto size_in = [&](const ir::Shape& shape, int axis) {
    return shape.rank() == state.shape.rank() ? shape[axis] : ir::kDynamic;
  };
  for (int axis = 0; axis < state.shape.rank(); ++axis) {
    if (state.shape[axis] != ir::kDynamic) continue;
    const ShapeProbe probe(graph, input, axis, {&next, 1});
    const auto followed = std::ranges::find_if(input_axes, [&](const InputAxis& other) {
      return size_in(other.outputs[output], axis) == ShapeProbe::kSize;
    });
    if (probe.is_extended() && size_in(probe.shape(next), axis) != ShapeProbe::kSize) {
      state.initial.shape[axis] = 0;
    } else if (const int64_t size = size_in(graph.values[next].shape, axis); size != ir::kDynamic) {
      state.initial.shape[axis] = size;
    } else if (followed != input_axes.end()) {
      state.followers.push_back({axis, followed->input, followed->axis});
    } else {
      state.doubtful_axes |= 1U << axis;
    }
  }
  // Reshapes by computed sizes hide a batch from the probe. One axis that is left is that batch.
  const auto batch = std::ranges::find_if(input_axes, [&](const InputAxis& other) {
    return other.axis == 0 && graph.values[graph.inputs[other.input]].shape.rank() > 1;
  });
  if (std::has_single_bit(state.doubtful_axes) && state.followers.empty() &&
      batch != input_axes.end()) {
    state.followers.push_back({std::countr_zero(state.doubtful_axes), batch->input, 0});
  }
  state.initial.data = nullptr;
  state.initial = ir::zeros_like(state.initial);
}

}  // namespace

ir::Shape State::starting_shape(FunctionRef<ir::Shape(size_t)> shape_of_input) const {
  ir::Shape starting = initial.shape;
  for (const auto& [axis, input, input_axis] : followers) {
    starting[axis] = shape_of_input(input)[input_axis];
  }
  return starting;
}

void add_state(ir::Model& model, const std::string& pair) {
  const std::vector<Port> inputs = input_ports(model);
  // Either name may hold a "=" of its own.
  size_t split = pair.find('=');
  if (split == std::string::npos) Options().reject("state", "INPUT=OUTPUT", pair);
  for (const Port& port : inputs) {
    if (pair.starts_with(port.name + "=")) split = port.name.size();
  }
  const Port& input =
      inputs[find_input(inputs, pair.substr(0, split), ErrorKind::kInvalidArgument)];
  const ir::ValueId output = find_tensor(model, pair.substr(split + 1));
  if (!input.example.is_fixed()) {
    fail(ErrorKind::kInvalidArgument, "the state ", quote(input.name),
         " has no shape to start from; give it one with the option \"shapes\"");
  }

  ir::Graph& graph = model.graph;
  const auto visible_end = graph.outputs.end() - std::ssize(graph.states);
  graph.outputs.erase(std::remove(graph.outputs.begin(), visible_end, output), visible_end);
  graph.outputs.push_back(output);
  graph.inputs.erase(std::find(graph.inputs.begin(), graph.inputs.end(), input.id));
  graph.inputs.push_back(input.id);
  ir::Value initial = input.value;
  initial.shape = input.example;
  ir::check_value(initial);
  graph.states.push_back(ir::zeros_like(initial));
}

std::string with_empty_axes_open(const std::string& entry, std::span<const std::string> pairs) {
  const std::string name = entry.substr(0, entry.rfind('=') + 1);
  const auto is_its = [&](const std::string& pair) { return pair.starts_with(name); };
  if (name.empty() || std::ranges::none_of(pairs, is_its)) return entry;
  std::vector<std::string> sizes;
  const ir::Shape shape = parse_named_shape(entry).shape;
  for (const int64_t size : shape) sizes.push_back(cat(size == 0 ? ir::kDynamic : size));
  return name + join(sizes, ",");
}

std::vector<State> describe_states(const ir::Graph& graph, size_t added) {
  const size_t count = graph.states.size();
  std::optional<std::vector<InputAxis>> input_axes;
  std::vector<State> states;
  for (size_t index = 0; index < count; ++index) {
    const ir::ValueId input_id = graph.inputs[graph.inputs.size() - count + index];
    const size_t place = graph.outputs.size() - count + index;
    const ir::Value& input = graph.values[input_id];
    const ir::Value& output = graph.values[graph.outputs[place]];
    const auto pair = cat("the state ", quote(input.name), " is ", input, ", and is fed from ",
                          quote(output.name), ", which ");
    if (input.type != output.type || !ir::compatible(input.shape, output.shape)) {
      fail(ErrorKind::kInvalidArgument, pair, "is ", output);
    }
    if (input.is_quantized() && output.is_quantized() &&
        input.quantization != output.quantization) {
      fail(ErrorKind::kInvalidArgument, pair, "has another scale or zero point");
    }
    State& state = states.emplace_back(State{graph.states[index], input.shape, {}});
    if (index + added < count || input.shape.is_fixed()) continue;
    if (!input_axes) input_axes = probe_open_axes(graph);
    settle_open_axes(state, graph, input_id, place, *input_axes);
  }
  return states;
}

}  // namespace npu::runtime
