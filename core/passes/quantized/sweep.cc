#include "passes/quantized/sweep.h"

#include <algorithm>
#include <utility>

#include "ir/check.h"
#include "passes/passes.h"

namespace npu::passes::quantized {
Sweep::Sweep(ir::Graph& graph) : graph_(graph) {
  for (const int readers : ir::count_readers(graph)) {
    facts_.push_back(
        {.readers = readers, .is_static = graph.values[facts_.size()].data != nullptr});
  }
}

void Sweep::run(FunctionRef<Ids(const ir::Node&)> rule) {
  for (ir::Node& node : graph_.nodes) {
    for (Id& id : node.inputs) {
      if (id != ir::kAbsent && facts_[id].substitute != ir::kAbsent) id = facts_[id].substitute;
    }
    source_ = node.source;
    const Ids substitutes = rule(node);
    for (size_t index = 0; index < substitutes.size(); ++index) {
      const Id old = node.outputs[index];
      const Id fresh = substitutes[index];
      facts_[old].substitute = fresh;
      facts_[fresh].readers += facts_[old].readers - (node.op == &ir::kIdentity ? 1 : 0);
      // For an output of the graph, which keeps its id.
      keep({.op = &ir::kIdentity, .inputs = {fresh}, .outputs = {old}, .source = source_});
    }
    if (substitutes.empty()) keep(std::move(node));
  }
  graph_.nodes.assign(std::make_move_iterator(kept_.begin()), std::make_move_iterator(kept_.end()));
  prune(graph_);
}

const ir::Node* Sweep::writer(Id id, const ir::Op& op) const {
  const ir::Node* node = writer(id);
  return node != nullptr && node->op == &op ? node : nullptr;
}

ir::Operands Sweep::operands(const ir::Node& node) const {
  return ir::gather_operands(node, graph_.values);
}

Id Sweep::add_value(ir::Value value) {
  facts_.push_back({.is_static = value.data != nullptr});
  return graph_.add_value(std::move(value));
}

Id Sweep::constant(ir::Value value) { return add_value(std::move(value)); }

Id Sweep::scalar(float number) { return constant(ir::make_constant(ir::Type::kF32, {}, &number)); }

Id Sweep::scalar(int32_t number, ir::Type type) {
  return ir::dispatch<uint8_t, int8_t, uint16_t, int16_t>(type, [&]<class T>() {
    const auto element = static_cast<T>(number);
    return constant(ir::make_constant(type, {}, &element));
  });
}

Id Sweep::add(const ir::Op& op, Ids inputs, std::any attributes, ir::Type declared) {
  return add_like(
      {.op = &op, .outputs = {ir::kAbsent}, .attributes = std::move(attributes), .source = source_},
      std::move(inputs), declared)[0];
}

Ids Sweep::add_like(ir::Node model, Ids inputs, ir::Type declared) {
  model.inputs = std::move(inputs);
  for (Id& id : model.outputs) {
    ir::Value output = ir::make_value(declared, ir::Shape::unranked());
    if (id != ir::kAbsent) output.name = value(id).name;
    id = add_value(std::move(output));
  }
  ir::infer(model, graph_.values);
  return keep(std::move(model)).outputs;
}

const ir::Node& Sweep::keep(ir::Node node) {
  const ir::Node& kept = kept_.emplace_back(std::move(node));
  const bool has_static_inputs =
      std::ranges::all_of(kept.inputs, [&](Id id) { return id == ir::kAbsent || is_static(id); });
  for (const Id id : kept.outputs) {
    facts_[id].writer = &kept;
    facts_[id].is_static = has_static_inputs && !kept.op->sized_by_running;
  }
  return kept;
}

}  // namespace npu::passes::quantized
