#include "backends/cpu/engine/plan.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "backends/cpu/engine/folding_time.h"
#include "backends/cpu/engine/placement.h"
#include "ir/check.h"

namespace npu::cpu {
namespace {

bool writes_anything(const ir::Operands& operands) {
  return operands.node->op->sized_by_running ||
         std::any_of(operands.out.begin(), operands.out.end(),
                     [](const ir::Value& output) { return output.elements() != 0; });
}

class Planner {
 public:
  Planner(const ir::Graph& graph, const Segment& segment) : graph_(graph), segment_(segment) {}

  void import(std::span<const Slot> slots) {
    for (const auto& [id, by_contents] : segment_.imports) {
      ir::Value& value = values_[id] = graph_.values[id];
      value.shape = slots[id].shape;
      if (by_contents) value.data = ir::make_constant(value.type, value.shape, slots[id].data).data;
      plan_.imports.push_back({id, value.shape, value.data});
    }
  }

  void add(size_t index, const Kernel& kernel) {
    const ir::Node& node = graph_.nodes[index];
    try {
      const ir::Operands operands = infer(node);
      for (const ir::Value& output : operands.out) {
        if (!output.shape.is_fixed() && !node.op->sized_by_running) {
          fail(ErrorKind::kInternal, "its shape rule left ", output.shape, " dynamic");
        }
      }
      if (segment_.is_folded[index - segment_.begin]) return fold(operands, kernel);
      add_step(index, operands, kernel);
    } catch (const Error& error) {
      fail(error.kind(), ir::describe(node, graph_.values), ": ", error.detail());
    }
  }

  Plan finish(int threads) && {
    for (const ir::ValueId id : segment_.exports) {
      plan_.exports.push_back({id, values_[id].shape, nullptr});
    }
    place_values(graph_, segment_, values_, threads, plan_);
    return std::move(plan_);
  }

 private:
  ir::Operands infer(const ir::Node& node) {
    ir::Operands operands = ir::gather_operands(node, graph_.values);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const auto found = values_.find(node.inputs[input]);
      if (found != values_.end()) operands.in[input] = found->second;
    }
    ir::apply_rules(operands);
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      values_[node.outputs[output]] = operands.out[output];
    }
    return operands;
  }

  void fold(const ir::Operands& operands, const Kernel& kernel) {
    const std::vector<ir::Constant> results = evaluate(operands, kernel);
    for (size_t output = 0; output < results.size(); ++output) {
      const ir::ValueId id = operands.node->outputs[output];
      values_[id].data = results[output];
      plan_.folded.push_back({id, values_[id].shape, results[output]});
    }
  }

  void add_step(size_t index, const ir::Operands& operands, const Kernel& kernel) {
    Plan::Entry entry{index, kernel.plan(operands), writes_anything(operands)};
    for (const auto* values : {&operands.in, &operands.out}) {
      for (const ir::Value& value : *values) entry.bytes += entry.runs ? value.byte_size() : 0;
    }
    plan_.entries.push_back(std::move(entry));
  }

  const ir::Graph& graph_;
  const Segment& segment_;
  // It holds only the segment's imports and results, since a graph may have a segment for each
  // node.
  std::unordered_map<ir::ValueId, ir::Value> values_;
  Plan plan_;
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

Plan make_plan(const ir::Graph& graph, std::span<const std::unique_ptr<Kernel>> kernels,
               const Segment& segment, std::span<const Slot> slots, int threads) {
  Planner planner(graph, segment);
  planner.import(slots);
  for (size_t index = segment.begin; index < segment.end; ++index) {
    planner.add(index, *kernels[index]);
  }
  return std::move(planner).finish(threads);
}

std::vector<ir::Constant> evaluate(const ir::Operands& operands, const Kernel& kernel) {
  ir::Node local;
  std::vector<Slot> slots(operands.in.size() + operands.out.size());
  ir::ValueId next = 0;
  for (const ir::Value& input : operands.in) {
    if (input.data) slots[next].data = input.data->data();
    local.inputs.push_back(input.is_present() ? next : ir::kAbsent);
    ++next;
  }
  std::vector<ir::Constant> results;
  for (const ir::Value& output : operands.out) {
    slots[next].data = results.emplace_back(std::make_shared<Buffer>(output.byte_size()))->data();
    local.outputs.push_back(next++);
  }
  if (!writes_anything(operands)) return results;

  const Step step = kernel.plan(operands);
  const Buffer scratch(step.scratch_bytes);
  const Buffer thread_scratch(step.thread_scratch_bytes);
  const StepContext::Memory memory{slots, scratch.data(), thread_scratch.data()};
  const std::unique_ptr<Workspace> workspace = kernel.make_workspace();
  FoldingTime::spend([&](RunControl& control) {
    StepContext context(local, memory, workspace.get(), nullptr, control);
    step.run(context);
  });
  return results;
}

}  // namespace npu::cpu
