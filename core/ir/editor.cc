#include "ir/editor.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <numeric>

#include "ir/check.h"
#include "ir/ops/movement.h"

namespace npu::ir {

Editor::Editor(Graph graph, Evaluator evaluate)
    : graph_(std::move(graph)),
      evaluate_(std::move(evaluate)),
      values_(std::make_move_iterator(graph_.values.begin()),
              std::make_move_iterator(graph_.values.end())),
      facts_(values_.size()) {
  graph_.values.clear();
  for (const Node& node : graph_.nodes) acquire(node.inputs);
  acquire(graph_.outputs);
  for (const ValueId id : graph_.outputs) ++facts_[id].output_uses;
  for (const ValueId id : graph_.inputs) facts_[id].is_input = true;
}

Graph Editor::rewrite(FunctionRef<bool(Node&)> rule) {
  apply(rule);
  return finish();
}

void Editor::apply(FunctionRef<bool(Node&)> rule) {
  collect_nodes();
  for (Node& node : graph_.nodes) {
    for (ValueId& id : node.inputs) {
      if (id != kAbsent && facts_[id].substitute != kAbsent) id = facts_[id].substitute;
    }
    source_ = &node.source;
    if (rule(node)) {
      release(node.inputs);
    } else {
      nodes_.push_back(std::move(node));
      note_writer(static_cast<int>(nodes_.size()) - 1);
    }
  }
  source_ = nullptr;
  graph_.nodes.clear();
}

Graph Editor::finish() {
  graph_.values.assign(std::make_move_iterator(values_.begin()),
                       std::make_move_iterator(values_.end()));
  values_.clear();
  collect_nodes();
  facts_.clear();
  return std::exchange(graph_, {});
}

const Node* Editor::writer(ValueId id) const {
  return id == kAbsent || facts_[id].writer == kNoWriter ? nullptr : &nodes_[facts_[id].writer];
}

const Node* Editor::writer(ValueId id, const Op& op) const {
  const Node* node = writer(id);
  return node != nullptr && node->op == &op ? node : nullptr;
}

const Node* Editor::sole_writer(ValueId id, const Op& op) const {
  const Node* node = writer(id, op);
  return node != nullptr && readers(id) == 1 ? node : nullptr;
}

bool Editor::has_contents(ValueId id) const {
  return value(id).data || facts_[id].is_input || writer(id) != nullptr;
}

std::optional<float> Editor::scalar(ValueId id) const {
  const Value& number = value(id);
  if (!number.data || number.type != Type::kF32 || number.elements() != 1) return std::nullopt;
  return *number.data->data<float>();
}

Operands Editor::gather(const Node& node, std::vector<Value> outputs) const {
  Operands operands{&node, {}, std::move(outputs)};
  for (const ValueId id : node.inputs) operands.in.push_back(id == kAbsent ? Value{} : value(id));
  if (node.op->max_inputs != kAnyCount) operands.in.resize(node.op->max_inputs);
  return operands;
}

Operands Editor::operands(const Node& node) const {
  std::vector<Value> outputs;
  outputs.reserve(node.outputs.size());
  for (const ValueId id : node.outputs) outputs.push_back(value(id));
  return gather(node, std::move(outputs));
}

ValueId Editor::add(Value value) {
  // In this order, running out of memory adds no value.
  facts_.resize(values_.size() + 1);
  values_.push_back(std::move(value));
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Editor::add_input(Value value) {
  const ValueId id = add(std::move(value));
  mark_input(id);
  return id;
}

void Editor::mark_input(ValueId id) {
  graph_.inputs.push_back(id);
  facts_[id].is_input = true;
}

void Editor::mark_output(ValueId id) {
  graph_.outputs.push_back(id);
  hold(id);
  ++facts_[id].output_uses;
}

void Editor::truncate(size_t count) {
  values_.resize(count);
  facts_.resize(count);
}

void Editor::append(Node node) {
  acquire(nodes_.emplace_back(std::move(node)).inputs);
  note_writer(static_cast<int>(nodes_.size()) - 1);
}

ValueIds Editor::append(Node node, std::vector<Value> outputs) {
  const bool is_folded =
      node.op != &kOpaque &&
      std::ranges::all_of(outputs, [](const Value& output) { return output.data != nullptr; });
  node.outputs.clear();
  for (Value& output : outputs) {
    // A node's outputs are all constants, or none is.
    if (!is_folded) output.data = nullptr;
    node.outputs.push_back(add(std::move(output)));
  }
  ValueIds ids = node.outputs;
  if (!is_folded) append(std::move(node));
  return ids;
}

void Editor::replace_writer(ValueId id, Node node) {
  const int index = facts_[id].writer;
  acquire(node.inputs);
  const Node old = std::exchange(nodes_[index], std::move(node));
  for (const ValueId output : old.outputs) facts_[output].writer = kNoWriter;
  note_writer(index);
  release(old.inputs);
}

Operands Editor::try_node(Node& node, std::vector<Value> declared) const {
  node.outputs.resize(declared.size());
  std::iota(node.outputs.begin(), node.outputs.end(), static_cast<ValueId>(values_.size()));
  Operands operands = gather(node, std::move(declared));
  apply_rules(operands);
  return operands;
}

Operands Editor::infer(const Node& node) {
  Operands inferred = operands(node);
  try {
    apply_rules(inferred);
  } catch (const Error& error) {
    fail(error.kind(), describe(inferred), ": ", error.detail());
  }
  for (size_t index = 0; index < node.outputs.size(); ++index)
    change(node.outputs[index]) = inferred.out[index];
  return inferred;
}

bool Editor::fold(Operands& operands, int64_t most_bytes) const {
  const auto is_small = [&](const Value& value) {
    return value.shape.is_fixed() && value.byte_size() <= most_bytes;
  };
  const auto is_known = [&](const Value& input) {
    return !input.is_present() || (input.data && is_small(input));
  };
  if (!operands.node->op->can_fold() || !std::ranges::all_of(operands.in, is_known) ||
      !std::ranges::all_of(operands.out, is_small)) {
    return false;
  }
  const std::vector<Constant> results = evaluate_(operands);
  for (size_t index = 0; index < results.size(); ++index) operands.out[index].data = results[index];
  return true;
}

void Editor::emit(Node node) {
  infer(node);
  append(std::move(node));
}

ValueId Editor::emit(const Op& op, ValueIds inputs, std::any attributes, Type declared) {
  return emit_like({&op, {}, {kAbsent}, std::move(attributes), {}, *source_}, std::move(inputs),
                   declared)[0];
}

ValueIds Editor::emit_like(Node model, ValueIds inputs, Type declared) {
  model.inputs = std::move(inputs);
  for (ValueId& id : model.outputs) {
    Value output = make_value(declared, Shape::unranked());
    if (id != kAbsent) output.name = value(id).name;
    id = add(std::move(output));
  }
  emit(std::move(model));
  return nodes_.back().outputs;
}

ValueId Editor::compute(const Op& op, ValueIds inputs, std::any attributes, const Source& source,
                        Value declared) {
  declared.data = nullptr;
  const ValueId output = add(std::move(declared));
  Node node{&op, std::move(inputs), {output}, std::move(attributes), {}, source};
  if (Operands inferred = infer(node); fold(inferred)) {
    change(output) = std::move(inferred.out[0]);
  } else {
    append(std::move(node));
  }
  return output;
}

ValueId Editor::transposed(ValueId matrix, const Source& source) {
  if (const auto found = transposed_.find(matrix); found != transposed_.end()) return found->second;
  const ValueId result =
      compute(kTranspose, {matrix, integers(std::array<int64_t, 2>{1, 0})}, {}, source);
  if (readers(matrix) > 1) hold(transposed_[matrix] = result);
  return result;
}

void Editor::forward(ValueId from, ValueId to, const Source& source) {
  if (is_output(from)) emit({&kIdentity, {to}, {from}, {}, {}, source});
  Facts& old = facts_[from];
  old.substitute = to;
  facts_[to].readers += std::exchange(old.readers, old.output_uses) - old.output_uses;
}

bool Editor::forward_outputs(const Node& node, const ValueIds& substitutes) {
  for (size_t index = 0; index < substitutes.size(); ++index) {
    forward(node.outputs[index], substitutes[index], node.source);
  }
  return !substitutes.empty();
}

void Editor::free_unread_constants() {
  for (size_t id = 0; id < values_.size(); ++id) {
    if (facts_[id].readers == 0) values_[id].data = nullptr;
  }
}

void Editor::collect_nodes() {
  for (Node& node : nodes_) {
    if (node.op != nullptr) graph_.nodes.push_back(std::move(node));
  }
  nodes_.clear();
  for (Facts& facts : facts_) facts.writer = kNoWriter;
}

void Editor::note_writer(int index) {
  const Node& node = nodes_[index];
  int deepest = !node.op->can_fold() || node.op == &kOpaque ? kNotStatic : 0;
  for (const ValueId id : node.inputs) {
    if (id != kAbsent) deepest = std::max(deepest, depth(id));
  }
  for (const ValueId id : node.outputs) {
    facts_[id].writer = index;
    facts_[id].depth = deepest == kNotStatic ? kNotStatic : deepest + 1;
  }
}

void Editor::acquire(const ValueIds& ids) {
  for (const ValueId id : ids) {
    if (id != kAbsent) hold(id);
  }
}

void Editor::release(ValueIds ids) {
  const auto is_unread = [&](ValueId id) { return readers(id) == 0; };
  while (!ids.empty()) {
    const ValueId id = ids.back();
    ids.pop_back();
    if (id == kAbsent || --facts_[id].readers > 0) continue;
    values_[id].data = nullptr;
    if (writer(id) == nullptr || !std::ranges::all_of(writer(id)->outputs, is_unread)) continue;
    const Node dropped = std::exchange(nodes_[facts_[id].writer], {});
    ids.insert(ids.end(), dropped.inputs.begin(), dropped.inputs.end());
    for (const ValueId output : dropped.outputs) facts_[output].writer = kNoWriter;
  }
}

Source joined(Source source, const Source& absorbed) {
  // The list is copied with each node that joins it.
  constexpr size_t kMostListed = 32;
  if (source.fused.size() >= kMostListed) return source;
  // One source operator often becomes several nodes.
  if (absorbed.index != source.index || absorbed.op != source.op) {
    source.fused.push_back(absorbed.op);
  }
  source.fused.insert(source.fused.end(), absorbed.fused.begin(), absorbed.fused.end());
  return source;
}

}  // namespace npu::ir
