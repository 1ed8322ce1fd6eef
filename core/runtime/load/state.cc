#include "runtime/load/state.h"

#include <algorithm>
#include <optional>

#include "runtime/load/load_options.h"
#include "runtime/load/shape_probe.h"

namespace npu::runtime {
namespace {

// An axis of one of the caller's inputs, and what its size does to the graph's outputs.
struct InputAxis {
  uint32_t input;
  int32_t axis;
  std::vector<ir::Shape> outputs;
};

std::vector<InputAxis> probe_dynamic_axes(const ir::Graph& graph) {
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

std::string_view dimension_name(const ir::Model& model, ir::ValueId id, int axis) {
  if (id >= std::ssize(model.declarations)) return "";
  const std::vector<std::string>& names = model.declarations[id].dimension_names;
  return axis < std::ssize(names) ? std::string_view(names[axis]) : "";
}

// A file says only that an axis is dynamic. What the graph does with it tells what it is.
void settle_dynamic_axes(State& state, const ir::Model& model, ir::ValueId input, size_t output,
                         const std::vector<InputAxis>& input_axes) {
  const ir::Graph& graph = model.graph;
  const ir::ValueId next = graph.outputs[output];
  for (int axis = 0; axis < state.shape.rank(); ++axis) {
    if (state.shape[axis] != ir::kDynamic) continue;
    const auto size_in = [&](const ir::Shape& shape) {
      return shape.rank() == state.shape.rank() ? shape[axis] : ir::kDynamic;
    };
    const ShapeProbe probe(graph, input, axis, {&next, 1});
    const int64_t next_size = size_in(probe.shape(next));
    const bool is_kept = next_size == ShapeProbe::kSize;
    const std::string_view name = dimension_name(model, input, axis);
    const auto has_same_name = [&](const InputAxis& other) {
      return !name.empty() && name == dimension_name(model, graph.inputs[other.input], other.axis);
    };
    auto followed = std::ranges::find_if(input_axes, [&](const InputAxis& other) {
      return size_in(other.outputs[output]) == ShapeProbe::kSize;
    });
    const bool follows = followed != input_axes.end();
    // A graph that joins the last input to this one may be attending to a memory, which starts
    // empty, or comparing two frames. In the latter, the file gives the two sizes one name.
    const bool is_like_input = follows && has_same_name(*followed);
    if (next_size > ShapeProbe::kSize || (probe.is_extended() && !is_kept && !is_like_input)) {
      state.initial.shape[axis] = 0;
    } else if (const int64_t size = size_in(graph.values[next].shape); size != ir::kDynamic) {
      state.initial.shape[axis] = size;
    } else {
      if (!follows) followed = std::ranges::find_if(input_axes, has_same_name);
      if (followed != input_axes.end())
        state.followers.push_back({axis, followed->input, followed->axis});
      if (!follows || !is_kept) state.doubtful_axes |= 1U << axis;
    }
  }
  state.initial.data = nullptr;
  state.initial = ir::zeros_like(state.initial);
}

}  // namespace

ir::Shape State::starting_shape(std::span<const ir::Shape> inputs) const {
  ir::Shape starting = initial.shape;
  for (const auto& [axis, input, input_axis] : followers)
    starting[axis] = inputs[input][input_axis];
  return starting;
}

std::optional<int> State::growing_axis() const {
  if (std::ranges::count(initial.shape, 0) != 1) return std::nullopt;
  return static_cast<int>(std::ranges::find(initial.shape, 0) - initial.shape.begin());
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

std::string with_empty_axes_dynamic(const std::string& entry, std::span<const std::string> pairs) {
  const std::string name = entry.substr(0, entry.rfind('=') + 1);
  const auto is_its = [&](const std::string& pair) { return pair.starts_with(name); };
  if (name.empty() || std::ranges::none_of(pairs, is_its)) return entry;
  std::vector<std::string> sizes;
  const ir::Shape shape = parse_named_shape(entry).shape;
  for (const int64_t size : shape) sizes.push_back(cat(size == 0 ? ir::kDynamic : size));
  return name + join(sizes, ",");
}

std::vector<State> describe_states(const ir::Model& model, size_t added) {
  const ir::Graph& graph = model.graph;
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
    if (!input_axes) input_axes = probe_dynamic_axes(graph);
    settle_dynamic_axes(state, model, input_id, place, *input_axes);
  }
  return states;
}

}  // namespace npu::runtime
