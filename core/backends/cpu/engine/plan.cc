#include "backends/cpu/engine/plan.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/cpu/engine/folding_time.h"
#include "backends/cpu/engine/placement.h"
#include "backends/cpu/engine/revision.h"
#include "base/random.h"
#include "ir/check.h"

namespace npu::cpu {
namespace {

bool writes_anything(const ir::Operands& operands) {
  return operands.node->op->sized_by_running ||
         std::any_of(operands.out.begin(), operands.out.end(),
                     [](const ir::Value& output) { return output.elements() != 0; });
}

uint64_t fingerprint(uint64_t hash, const ir::Value& value) {
  // Longer data is not a shape, and a change that goes unseen only costs another plan.
  constexpr int64_t kMostBytes = 256;
  for (const int64_t size : value.shape) hash = random_bits(hash, size);
  for (const std::byte byte : value.data.bytes().first(std::min(value.data.size(), kMostBytes)))
    hash = hash * 31 + static_cast<uint64_t>(byte);
  // A fingerprint of 0 is kept for values that are always taken to differ.
  return hash | 1;
}

class Planner {
 public:
  Planner(const ir::Graph& graph, const Segment& segment, const Plan* previous)
      : graph_(graph), segment_(segment), previous_(previous) {}

  void import(std::span<const Slot> slots) {
    for (const auto& [id, by_contents] : segment_.imports) {
      ir::Value& value = values_[id] = graph_.values[id];
      value.shape = slots[id].shape;
      if (by_contents) value.data = ir::make_constant(value.type, value.shape, slots[id].data).data;
      plan_->imports.push_back({id, value.shape, value.data});
      if (differs(fingerprint(0, value))) varying_.insert(id);
    }
  }

  void add(size_t index, const Kernel& kernel) {
    const ir::Node& node = graph_.nodes[index];
    const bool is_folded = segment_.is_folded[index - segment_.begin];
    try {
      ir::Operands operands = infer(node);
      is_folded ? fold(operands, kernel)
                : plan_->entries.push_back(make_entry(index, operands, kernel));
      uint64_t hash = 0;
      for (size_t output = 0; output < node.outputs.size(); ++output) {
        hash = fingerprint(hash, values_[node.outputs[output]] = operands.out[output]);
      }
      const bool may_grow = differs(hash);
      if (may_grow) varying_.insert(node.outputs.begin(), node.outputs.end());
      if (may_grow ||
          std::ranges::any_of(node.inputs, [&](ir::ValueId id) { return varying_.contains(id); })) {
        revised_.push_back({std::move(operands), &kernel,
                            is_folded ? std::nullopt : std::optional(plan_->entries.size() - 1),
                            may_grow});
      }
    } catch (const Error& error) {
      fail(error.kind(), ir::describe(node, graph_.values), ": ", error.detail());
    }
  }

  std::unique_ptr<Plan> finish(int threads) && {
    for (const ir::ValueId id : segment_.exports) {
      plan_->exports.push_back({id, values_[id].shape, nullptr});
    }
    const bool is_revised = previous_ != nullptr && Revision::pays(*plan_, revised_);
    if (is_revised) {
      Revision::prepare(*plan_, revised_);
      // What has varied is expected to go on doing so, even if it stands still for a run.
      for (const size_t index : changed_) plan_->fingerprints[index] = 0;
    }
    place_values(graph_, segment_, values_, threads, *plan_);
    if (is_revised)
      plan_->revision = std::make_shared<Revision>(graph_, *plan_, std::move(revised_), varying_);
    return std::move(plan_);
  }

 private:
  // Notes the next fingerprint, and returns whether the previous plan had another.
  bool differs(uint64_t hash) {
    const size_t index = plan_->fingerprints.size();
    plan_->fingerprints.push_back(hash);
    if (previous_ == nullptr || previous_->fingerprints[index] == hash) return false;
    changed_.push_back(index);
    return true;
  }

  ir::Operands infer(const ir::Node& node) {
    ir::Operands operands{&node, {}, {}};
    operands.in.reserve(node.inputs.size());
    for (const ir::ValueId id : node.inputs) {
      const auto found = values_.find(id);
      operands.in.push_back(found != values_.end() ? found->second
                            : id != ir::kAbsent    ? graph_.values[id]
                                                   : ir::Value{});
    }
    if (node.op->max_inputs != ir::kAnyCount) operands.in.resize(node.op->max_inputs);
    for (const ir::ValueId id : node.outputs) operands.out.push_back(graph_.values[id]);
    apply_rules_to_plan(operands);
    return operands;
  }

  void fold(ir::Operands& operands, const Kernel& kernel) {
    const std::vector<ir::Constant> results = evaluate(operands, kernel);
    for (size_t output = 0; output < results.size(); ++output) {
      operands.out[output].data = results[output];
      plan_->folded.push_back(
          {operands.node->outputs[output], operands.out[output].shape, results[output]});
    }
  }

  const ir::Graph& graph_;
  const Segment& segment_;
  const Plan* const previous_;
  // It holds only the segment's imports and results, since a graph may have a segment for each
  // node.
  std::unordered_map<ir::ValueId, ir::Value> values_;
  std::unique_ptr<Plan> plan_ = std::make_unique<Plan>();
  // These are the fingerprints and the values that differ from the previous plan's, and the nodes
  // that read or write such values.
  std::vector<size_t> changed_;
  std::unordered_set<ir::ValueId> varying_;
  std::vector<Revision::Node> revised_;
};

}  // namespace

bool Plan::fits(std::span<const Slot> slots) const {
  return std::all_of(imports.begin(), imports.end(), [&](const Known& known) {
    const Slot& slot = slots[known.id];
    return slot.shape == known.shape &&
           (!known.data || known.data->size() == 0 ||
            std::memcmp(slot.data, known.data->data(), known.data->size()) == 0);
  });
}

StepRecord Plan::record_of(const Entry& entry, const ir::Graph& graph) const {
  const auto offsets_of = [&](const std::vector<ir::ValueId>& ids) {
    std::vector<int64_t> offsets;
    for (const ir::ValueId id : ids) {
      const auto found = std::ranges::lower_bound(placed, id, {}, &Placed::id);
      offsets.push_back(found != placed.end() && found->id == id ? found->offset : -1);
    }
    return offsets;
  };
  const ir::Node& node = graph.nodes[entry.node];
  return {.source = node.source,
          .name = node.outputs.empty() ? "" : graph.values[node.outputs[0]].name,
          .is_move = entry.step.kind == Step::Kind::kMove,
          .kernel = entry.step.kernel,
          .device = "cpu",
          .input_offsets = offsets_of(node.inputs),
          .output_offsets = offsets_of(node.outputs),
          .macs = entry.step.macs,
          .bytes = entry.bytes};
}

std::unique_ptr<Plan> make_plan(const ir::Graph& graph,
                                std::span<const std::unique_ptr<Kernel>> kernels,
                                const Segment& segment, std::span<const Slot> slots, int threads,
                                const Plan* previous) {
  Planner planner(graph, segment, previous);
  planner.import(slots);
  for (size_t index = segment.begin; index < segment.end; ++index) {
    if (segment.is_skipped.empty() || !segment.is_skipped[index - segment.begin])
      planner.add(index, *kernels[index]);
  }
  return std::move(planner).finish(threads);
}

void apply_rules_to_plan(ir::Operands& operands) {
  ir::apply_rules(operands);
  for (const ir::Value& output : operands.out) {
    if (!output.shape.is_fixed() && !operands.node->op->sized_by_running) {
      fail(ErrorKind::kInternal, "its shape rule left ", output.shape, " dynamic");
    }
  }
}

Plan::Entry make_entry(size_t node, const ir::Operands& operands, const Kernel& kernel) {
  Plan::Entry entry{node, kernel.plan(operands), writes_anything(operands)};
  for (const auto* values : {&operands.in, &operands.out}) {
    for (const ir::Value& value : *values) entry.bytes += entry.runs ? value.byte_size() : 0;
  }
  entry.extends_cache = operands.out.size() == 1 && kernel.growth(0);
  return entry;
}

std::vector<ir::Constant> evaluate(const ir::Operands& operands, const Kernel& kernel) {
  const bool writes = writes_anything(operands);
  const Step step = writes ? kernel.plan(operands) : Step{};
  if (is_view(step, operands) && operands.in[0].data) return {operands.in[0].data};

  ir::Node local;
  std::vector<Slot> slots(operands.in.size() + operands.out.size());
  ir::ValueId next = 0;
  for (const ir::Value& input : operands.in) {
    if (input.data) slots[next].data = input.data->data();
    local.inputs.push_back(input.is_present() ? next : ir::kAbsent);
    ++next;
  }
  std::vector<ir::Constant> results;
  int64_t bytes = 0;
  for (const ir::Value& output : operands.out) {
    slots[next].data = results.emplace_back(std::make_shared<Buffer>(output.byte_size()))->data();
    local.outputs.push_back(next++);
    bytes += output.byte_size();
  }
  if (!writes) return results;

  const Buffer scratch(step.scratch_bytes);
  const Buffer thread_scratch(step.thread_scratch_bytes);
  const StepContext::Memory memory{slots, scratch.data(), thread_scratch.data()};
  const std::unique_ptr<Workspace> workspace = kernel.make_workspace();
  const auto run = [&](RunControl& control) {
    StepContext context(local, memory, workspace.get(), nullptr, control);
    step.run(context);
  };
  // Timing the copy of a shape would cost more than the copy.
  const bool is_tiny = step.kind == Step::Kind::kMove && bytes <= 8 * limits::kRank;
  RunControl untimed;
  is_tiny ? run(untimed) : FoldingTime::spend(run);
  return results;
}

}  // namespace npu::cpu
