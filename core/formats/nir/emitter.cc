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
  return graph_.inputs.emplace_back(graph_.add_value(std::move(value)));
}

ir::ValueId Emitter::floats(const ir::Shape& shape, std::span<const float> values) {
  return constant(ir::make_constant(ir::Type::kF32, shape, values.data()));
}

ir::ValueId Emitter::state(int64_t width) {
  ir::Value value = ir::make_value(ir::Type::kF32, {ir::kDynamic, width});
  value.name = name_;
  graph_.states.push_back(ir::make_constant(ir::Type::kF32, {0, width}, nullptr));
  state_outputs_.push_back(ir::kAbsent);
  return state_inputs_.emplace_back(graph_.add_value(std::move(value)));
}

void Emitter::carry(ir::ValueId state, ir::ValueId next) {
  const auto place = std::lower_bound(state_inputs_.begin(), state_inputs_.end(), state);
  state_outputs_[place - state_inputs_.begin()] = next;
}

std::vector<ir::ValueId> Emitter::add_many(const ir::Op& op, std::vector<ir::ValueId> inputs,
                                           size_t outputs, std::any attributes) {
  ir::Node node{&op, std::move(inputs), {}, std::move(attributes), {}, source_};
  ir::Value result;
  result.name = name_;
  while (node.outputs.size() < outputs) node.outputs.push_back(graph_.add_value(result));
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

ir::ValueId Emitter::add(const ir::Op& op, std::vector<ir::ValueId> inputs, std::any attributes,
                         ir::Type type) {
  const ir::ValueId result = add_many(op, std::move(inputs), 1, std::move(attributes))[0];
  graph_.values[result].type = type;
  return result;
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
  std::vector<ir::ValueId> results = add_many(ir::kScan, std::move(inputs), body.outputs.size(),
                                              ir::Scan{states.size(), step_by_step});
  graph_.nodes.back().subgraphs.push_back(std::move(body));
  const size_t series = results.size() - own.size();
  for (size_t index = 0; index < own.size(); ++index) carry(own[index], results[series + index]);
  results.resize(series);
  return results;
}

ir::Graph Emitter::finish(std::vector<ir::ValueId> outputs) && {
  graph_.inputs.insert(graph_.inputs.end(), state_inputs_.begin(), state_inputs_.end());
  graph_.outputs = std::move(outputs);
  graph_.outputs.insert(graph_.outputs.end(), state_outputs_.begin(), state_outputs_.end());
  return std::move(graph_);
}

}  // namespace npu::nir
