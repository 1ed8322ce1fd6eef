#include "runtime/load/worker_checks.h"

namespace npu::runtime {
namespace {

void expect_usable(const ir::Value& value) {
  const ir::Quantization& quantization = value.quantization;
  MessageReader::expect(ir::type_name(value.type) != nullptr &&
                        quantization.zero_points.size() == quantization.scales.size());
}

void expect_axes(const Port& port, const ir::Shape& shape) {
  const ir::Quantization& quantization = port.value.quantization;
  MessageReader::expect(!quantization.is_per_axis() ||
                        (quantization.axis >= 0 && quantization.axis < shape.rank()));
  // Steps and a batch.
  MessageReader::expect(!port.is_spike_train || shape.rank() >= 2);
}

}  // namespace

std::vector<ir::Type> types_of(const std::vector<Port>& ports, const std::vector<State>& states) {
  std::vector<ir::Type> types;
  types.reserve(ports.size() + states.size());
  for (const Port& port : ports) types.push_back(port.value.type);
  for (const State& state : states) types.push_back(state.initial.type);
  return types;
}

void check_workers_description(const Description& whole, const isolated::Interface& interface) {
  MessageReader::expect(interface.input_types == types_of(whole.inputs, whole.states) &&
                        interface.output_types == types_of(whole.outputs, whole.states));
  for (const Port& port : whole.inputs) {
    expect_usable(port.value);
    expect_axes(port, port.value.shape);
    MessageReader::expect(port.is_spike_train == whole.inputs[0].is_spike_train);
  }
  for (const Port& port : whole.outputs) expect_usable(port.value);
  for (const State& state : whole.states) {
    const ir::Value& initial = state.initial;
    expect_usable(initial);
    MessageReader::expect(initial.data && initial.shape.is_fixed() &&
                          initial.data->size() == initial.byte_size());
    for (const auto& [axis, input, input_axis] : state.followers) {
      MessageReader::expect(axis >= 0 && axis < initial.shape.rank() &&
                            input < whole.inputs.size() && input_axis >= 0 &&
                            input_axis < whole.inputs[input].value.shape.rank());
    }
  }
}

void check_workers_output(const Port& port, const ir::Shape& shape) {
  expect_axes(port, shape);
  MessageReader::expect(shape.is_fixed());
}

}  // namespace npu::runtime
