#include "backends/cpu/engine/revision.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "ir/check.h"

namespace npu::cpu {
namespace {

bool has_bytes(const ir::Constant& data, const void* other) {
  return data.size() == 0 || std::memcmp(data.data(), other, data.size()) == 0;
}

}  // namespace

int64_t Revision::room_for(int64_t bytes) {
  // Small values would else outgrow their room every few runs.
  constexpr int64_t kSmall = 64 << 10;
  return bytes + std::max(bytes / 2, std::min(3 * bytes + 1024, kSmall));
}

bool Revision::pays(const Plan& plan, std::span<const Node> nodes) {
  // The body of a loop that extends a cache, or the graph around an If, may be no more than this.
  constexpr size_t kFewSteps = 8;
  size_t steps = 0;
  bool may_have_cache = false;
  for (const Node& node : nodes) {
    if (!node.entry) continue;
    const Plan::Entry& entry = plan.entries[*node.entry];
    // A layer on an image of another size gains more from its place in a chain.
    if (entry.step.rows && entry.step.macs > 0) return false;
    may_have_cache |= entry.extends_cache || !node.operands.node->subgraphs.empty();
    ++steps;
  }
  return 2 * steps <= plan.entries.size() || (may_have_cache && steps <= kFewSteps);
}

void Revision::prepare(Plan& plan, std::span<const Node> nodes) {
  for (const Node& node : nodes) {
    if (!node.entry) continue;
    Plan::Entry& entry = plan.entries[*node.entry];
    entry.is_revised = true;
    entry.may_grow = node.may_grow;
    entry.step.rows = nullptr;
    entry.step.runs_in_place = false;
    if (!is_view(entry.step, node.operands)) entry.step.parts = {};
  }
}

Revision::Revision(const ir::Graph& graph, Plan& plan, std::vector<Node> nodes,
                   const std::unordered_set<ir::ValueId>& varying)
    : graph_(graph), plan_(plan), imports_(plan.imports.size()) {
  std::unordered_map<ir::ValueId, size_t> indices;
  const auto add = [&](ir::ValueId id, const ir::Value& value) {
    varying_.push_back({&value});
    return indices[id] = varying_.size() - 1;
  };
  for (size_t index = 0; index < imports_.size(); ++index) {
    const auto& [id, shape, data] = plan.imports[index];
    imports_[index] = {{graph.values[id].type, shape}, {}, {}, data};
    import_indices_.push_back(varying.contains(id) ? std::optional(add(id, imports_[index]))
                                                   : std::nullopt);
  }
  std::unordered_set<ir::ValueId> aliases;
  for (const Plan::Alias& alias : plan.aliases) aliases.insert(alias.id);
  redos_.reserve(nodes.size());
  for (Node& node : nodes) {
    Redo& redo = redos_.emplace_back(Redo{std::move(node)});
    const ir::Node& source = *redo.operands.node;
    redo.planned = redo.operands.out;
    for (size_t input = 0; input < source.inputs.size(); ++input) {
      if (const auto found = indices.find(source.inputs[input]); found != indices.end())
        redo.reads.emplace_back(input, found->second);
    }
    redo.first_output = varying_.size();
    for (size_t output = 0; redo.may_grow && output < source.outputs.size(); ++output)
      add(source.outputs[output], redo.planned[output]);
    if (!redo.entry) continue;
    const Plan::Entry& entry = plan.entries[*redo.entry];
    redo.is_alias = !entry.step.run && aliases.contains(source.outputs[0]);
    redo.scratch_room = entry.thread_scratch_offset - entry.scratch_offset;
  }
  const auto with = [&](ir::ValueId id, const auto& note) {
    if (const auto found = indices.find(id); found != indices.end()) note(varying_[found->second]);
  };
  for (const Plan::Placed& placed : plan.placed) {
    if (!aliases.contains(placed.id))
      with(placed.id, [](Varying& own) { own.room = room_for(own.value->byte_size()); });
  }
  for (Plan::Known& known : plan.folded) with(known.id, [&](Varying& own) { own.folded = &known; });
  for (Plan::Known& known : plan.exports)
    with(known.id, [&](Varying& own) { own.exported = &known; });
  for (Plan::Output& output : plan.outputs)
    with(graph.outputs[output.index], [&](Varying& own) { own.output = &output; });
}

bool Revision::revise(std::span<const Slot> slots) {
  if (!take_imports(slots)) return false;
  const bool was_whole = std::exchange(is_whole_, false);
  for (Redo& redo : redos_) {
    const auto has_changed = [&](const auto& read) { return varying_[read.second].has_changed; };
    if (was_whole && std::ranges::none_of(redo.reads, has_changed)) {
      for (size_t output = 0; redo.may_grow && output < redo.operands.out.size(); ++output)
        varying_[redo.first_output + output].has_changed = false;
      continue;
    }
    try {
      if (!plan_again(redo)) return false;
    } catch (const Error& error) {
      fail(error.kind(), ir::describe(*redo.operands.node, graph_.values), ": ", error.detail());
    }
  }
  return is_whole_ = true;
}

bool Revision::take_imports(std::span<const Slot> slots) {
  const auto fits = [&](const Plan::Known& known) {
    return slots[known.id].shape == known.shape && has_bytes(known.data, slots[known.id].data);
  };
  for (size_t index = 0; index < imports_.size(); ++index) {
    if (!import_indices_[index] && !fits(plan_.imports[index])) return false;
  }
  const bool was_whole = std::exchange(is_whole_, false);
  for (size_t index = 0; index < imports_.size(); ++index) {
    if (!import_indices_[index]) continue;
    Plan::Known& known = plan_.imports[index];
    if (!(varying_[*import_indices_[index]].has_changed = !fits(known))) continue;
    ir::Value& value = imports_[index];
    if (known.data)
      value.data = known.data =
          ir::make_constant(value.type, slots[known.id].shape, slots[known.id].data).data;
    value.shape = known.shape = slots[known.id].shape;
  }
  is_whole_ = was_whole;
  return true;
}

bool Revision::plan_again(Redo& redo) {
  ir::Operands& operands = redo.operands;
  for (const auto& [input, index] : redo.reads) {
    operands.in[input].shape = varying_[index].value->shape;
    operands.in[input].data = varying_[index].value->data;
  }
  // Only the run sizes its outputs, and the rules of a branch would go through all of its nodes.
  if (operands.node->op->sized_by_running && !operands.node->subgraphs.empty())
    return replace_step(redo);

  for (ir::Value& output : operands.out) output.data = nullptr;
  apply_rules_to_plan(operands);
  if (!redo.entry) {
    const std::vector<ir::Constant> results = evaluate(operands, *redo.kernel);
    for (size_t output = 0; output < results.size(); ++output)
      operands.out[output].data = results[output];
  }
  for (size_t output = 0; output < operands.out.size(); ++output) {
    ir::Value& value = redo.planned[output];
    const ir::Value& next = operands.out[output];
    const bool is_same = next.shape == value.shape && has_bytes(next.data, value.data.data());
    if (!redo.may_grow) {
      if (!is_same) return false;
      continue;
    }
    Varying& own = varying_[redo.first_output + output];
    own.has_changed = !is_same;
    if (next.byte_size() > own.room) return false;
    value.shape = next.shape;
    value.data = next.data;
    if (own.folded != nullptr) *own.folded = {own.folded->id, value.shape, value.data};
    if (own.exported != nullptr) own.exported->shape = value.shape;
    if (own.output != nullptr) own.output->bytes = value.byte_size();
  }
  return !redo.entry || replace_step(redo);
}

bool Revision::replace_step(Redo& redo) {
  Plan::Entry& entry = plan_.entries[*redo.entry];
  Plan::Entry fresh = make_entry(entry.node, redo.operands, *redo.kernel);
  if (redo.is_alias) return is_view(fresh.step, redo.operands);
  if (fresh.step.scratch_bytes > redo.scratch_room ||
      fresh.step.thread_scratch_bytes > entry.thread_stride)
    return false;
  entry.step = std::move(fresh.step);
  entry.runs = fresh.runs;
  entry.bytes = fresh.bytes;
  return true;
}

}  // namespace npu::cpu
