#include "passes/rewriter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/check.h"
#include "ir/ops/movement.h"

namespace npu::passes {

Rewriter::Rewriter(ir::Graph& graph, Evaluator evaluate)
    : graph_(graph),
      evaluate_(evaluate),
      readers_(ir::count_readers(graph)),
      writers_(graph.values.size()),
      forwarded_(graph.values.size(), ir::kAbsent),
      is_output_(graph.values.size()) {
  for (const ValueId id : graph.outputs) is_output_[id] = true;
}

void Rewriter::run(FunctionRef<bool(const ir::Node&)> rewrite) {
  for (ir::Node& node : graph_.nodes) {
    for (ValueId& id : node.inputs) {
      if (id != ir::kAbsent && forwarded_[id] != ir::kAbsent) id = forwarded_[id];
    }
    if (rewrite(node)) {
      release(node.inputs);
    } else {
      append(std::move(node));
    }
  }
  graph_.nodes.clear();
  for (ir::Node& node : nodes_) {
    if (node.op != nullptr) graph_.nodes.push_back(std::move(node));
  }
}

const ir::Node* Rewriter::sole_writer(ValueId id, const ir::Op& op) const {
  const ir::Node* node = writer(id);
  return node != nullptr && node->op == &op && readers_[id] == 1 ? node : nullptr;
}

std::optional<float> Rewriter::scalar(ValueId id) const {
  const ir::Value& number = value(id);
  if (!number.data || number.type != ir::Type::kF32 || number.elements() != 1) return std::nullopt;
  return *number.data->data<float>();
}

ValueId Rewriter::add(ir::Value value) {
  readers_.push_back(0);
  writers_.push_back(nullptr);
  return graph_.add_value(std::move(value));
}

ValueId Rewriter::emit(const ir::Op& op, ValueIds inputs, std::any attributes,
                       const ir::Source& source, ir::Value declared) {
  declared.data = nullptr;
  const ValueId output = add(std::move(declared));
  ir::Node node{&op, std::move(inputs), {output}, std::move(attributes), {}, source};
  const auto is_constant = [&](ValueId id) { return id == ir::kAbsent || value(id).data; };
  if (std::ranges::all_of(node.inputs, is_constant)) {
    graph_.values[output].data = evaluate_(ir::infer(node, graph_.values))[0];
  } else {
    emit(std::move(node));
  }
  return output;
}

ValueId Rewriter::transposed(ValueId matrix, const ir::Source& source) {
  if (const auto found = transposed_.find(matrix); found != transposed_.end()) return found->second;
  const ValueId result =
      emit(ir::kTranspose, {matrix, integers(std::array<int64_t, 2>{1, 0})}, {}, source);
  if (readers(matrix) > 1) hold(transposed_[matrix] = result);
  return result;
}

void Rewriter::emit(ir::Node node) {
  for (const ValueId id : node.inputs) {
    if (id != ir::kAbsent) ++readers_[id];
  }
  ir::infer(node, graph_.values);
  append(std::move(node));
}

void Rewriter::forward(ValueId from, ValueId to, const ir::Source& source) {
  if (is_output(from)) return emit({&ir::kIdentity, {to}, {from}, {}, {}, source});
  forwarded_[from] = to;
  readers_[to] += std::exchange(readers_[from], 0);
}

void Rewriter::append(ir::Node node) {
  ir::Node& kept = nodes_.emplace_back(std::move(node));
  for (const ValueId id : kept.outputs) writers_[id] = &kept;
}

void Rewriter::release(ValueIds ids) {
  const auto is_unread = [&](ValueId id) { return readers_[id] == 0; };
  while (!ids.empty()) {
    const ValueId id = ids.back();
    ids.pop_back();
    if (id == ir::kAbsent || --readers_[id] > 0) continue;
    graph_.values[id].data = nullptr;
    ir::Node* node = writers_[id];
    if (node == nullptr || !std::ranges::all_of(node->outputs, is_unread)) continue;
    ids.insert(ids.end(), node->inputs.begin(), node->inputs.end());
    for (const ValueId output : node->outputs) writers_[output] = nullptr;
    *node = {};
  }
}

ir::Source joined(ir::Source source, const ir::Source& absorbed) {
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

}  // namespace npu::passes
