#include "formats/nir/emitter.h"

#include <algorithm>
#include <utility>

#include "ir/ops/shapes.h"
#include "ir/ops/spiking.h"

namespace npu::nir {

void Emitter::begin_node(ir::Source source, std::string name) {
  source_ = std::move(source);
  name_ = std::move(name);
}

ir::ValueId Emitter::input(const ir::Shape& sample) {
  ir::Value value = ir::make_value(ir::Type::kF32, {ir::kDynamic, ir::kDynamic});
  for (const int64_t size : sample) value.shape.push_back(size);
  value.name = name_;
  return editor_.add_input(std::move(value));
}

ir::ValueId Emitter::floats(const ir::Shape& shape, std::span<const float> values) {
  return constant(ir::make_constant(ir::Type::kF32, shape, values.data()));
}

ir::ValueId Emitter::state(int64_t width) {
  ir::Value value = ir::make_value(ir::Type::kF32, {ir::kDynamic, width});
  value.name = name_;
  first_states_.push_back(ir::make_constant(ir::Type::kF32, {0, width}, nullptr));
  state_outputs_.push_back(ir::kAbsent);
  return state_inputs_.emplace_back(editor_.add(std::move(value)));
}

void Emitter::carry(ir::ValueId state, ir::ValueId next) {
  const auto place = std::lower_bound(state_inputs_.begin(), state_inputs_.end(), state);
  state_outputs_[place - state_inputs_.begin()] = next;
}

std::vector<ir::ValueId> Emitter::append(ir::Node node, size_t outputs, ir::Type type) {
  ir::Value result = ir::make_value(type, ir::Shape::unranked());
  result.name = name_;
  node.source = source_;
  return editor_.append(std::move(node), std::vector(outputs, result));
}

std::vector<ir::ValueId> Emitter::add_many(const ir::Op& op, std::vector<ir::ValueId> inputs,
                                           size_t outputs, std::any attributes) {
  return append({&op, std::move(inputs), {}, std::move(attributes)}, outputs);
}

ir::ValueId Emitter::add(const ir::Op& op, std::vector<ir::ValueId> inputs, std::any attributes,
                         ir::Type type) {
  return append({&op, std::move(inputs), {}, std::move(attributes)}, 1, type)[0];
}

ir::ValueId Emitter::reshape(ir::ValueId value, std::initializer_list<int64_t> shape) {
  return add(ir::kReshape, {value, constant(ir::make_integers({shape.begin(), shape.size()}))});
}

ir::ValueId Emitter::as_series(ir::ValueId value, ir::ValueId like, const ir::Shape& sample) {
  return add(ir::kAsSeries, {value, like}, ir::AsSeries{sample});
}

std::vector<ir::ValueId> Emitter::scan(ir::Graph body, std::vector<ir::ValueId> inputs,
                                       bool step_by_step) {
  const std::vector<ir::Value> states = std::exchange(body.states, {});
  std::vector<ir::ValueId> own;
  own.reserve(states.size());
  for (const ir::Value& inner : states) own.push_back(state(inner.shape[1]));
  inputs.insert(inputs.end(), own.begin(), own.end());
  ir::Node node{&ir::kScan, std::move(inputs), {}, ir::Scan{states.size(), step_by_step}};
  const size_t outputs = node.subgraphs.emplace_back(std::move(body)).outputs.size();
  std::vector<ir::ValueId> results = append(std::move(node), outputs);
  const size_t series = results.size() - own.size();
  for (size_t index = 0; index < own.size(); ++index) carry(own[index], results[series + index]);
  results.resize(series);
  return results;
}

ir::Graph Emitter::finish(std::vector<ir::ValueId> outputs) && {
  ir::Graph graph = editor_.finish();
  graph.states = std::move(first_states_);
  graph.inputs.insert(graph.inputs.end(), state_inputs_.begin(), state_inputs_.end());
  graph.outputs = std::move(outputs);
  graph.outputs.insert(graph.outputs.end(), state_outputs_.begin(), state_outputs_.end());
  return graph;
}

}  // namespace npu::nir
