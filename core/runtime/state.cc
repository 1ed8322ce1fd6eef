#include "runtime/state.h"

#include <algorithm>

#include "runtime/load_options.h"

namespace npu::runtime {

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

}  // namespace npu::runtime
