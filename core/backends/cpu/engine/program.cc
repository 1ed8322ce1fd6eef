#include "backends/cpu/engine/program.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/cpu/engine/executor.h"
#include "backends/cpu/engine/weight_cache.h"
#include "base/system.h"
#include "ir/check.h"
#include "ir/ops/compressed.h"
#include "ir/ops/linear.h"
#include "ir/ops/quantized.h"

namespace npu::cpu {
namespace {

constexpr size_t kPlansPerSegment = 16;

// An output must outlast the inputs, and may be redirected to one buffer only.
void copy_passed_through_outputs(ir::Graph& graph) {
  std::unordered_set<ir::ValueId> taken(graph.inputs.begin(), graph.inputs.end());
  for (ir::ValueId& output : graph.outputs) {
    if (taken.insert(output).second || graph.values[output].data) continue;
    const ir::ValueId copy = graph.add_value(graph.values[output]);
    graph.nodes.push_back({&ir::kIdentity, {output}, {copy}, {}, {}, {"COPY"}});
    output = copy;
  }
}

bool is_quantized(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    const auto has_scale = [&](ir::ValueId id) {
      return id != ir::kAbsent && graph.values[id].is_quantized();
    };
    const auto* compressed = std::any_cast<ir::Compressed>(&node.attributes);
    return (compressed != nullptr && compressed->quantizes_input) ||
           node.op == &ir::kQuantizeLinear || node.op == &ir::kDequantizeLinear ||
           (ir::is_product(node) && ir::integer_product(node)) ||
           std::ranges::any_of(node.inputs, has_scale) ||
           std::ranges::any_of(node.outputs, has_scale) ||
           std::ranges::any_of(node.subgraphs, is_quantized);
  });
}

}  // namespace

Program::Program(ir::Graph graph, const Target& target, ThreadPool* pool)
    : graph_(std::move(graph)),
      bookkeeping_(std::ssize(graph_.nodes) * limits::kBytesPerNode),
      threads_(target.threads),
      pool_(pool) {
  copy_passed_through_outputs(graph_);
  segments_ = cut_into_segments(graph_);

  // A subgraph shares the cache of the program around it, which also counts its bytes.
  WeightCache own_cache;
  Target cached = target;
  if (cached.weights == nullptr) cached.weights = &own_cache;
  cached.weights->find_expendable(graph_);
  make_kernels(cached);
  for (const ir::Value& value : graph_.values) cached.weights->count(value.data);
  weight_bytes_ += own_cache.bytes();

  find_growths();
  can_skip_first_output_ = pool != nullptr && std::ranges::any_of(growths_, [](const auto& growth) {
                             return growth.has_value();
                           });
  if (can_skip_first_output_) segments_.push_back(without_first_output(graph_, segments_.back()));
  plans_.resize(segments_.size());
}

void Program::find_growths() {
  dense_axes_.resize(graph_.values.size());
  // The key is an output, and the growth names an input, each by its value.
  std::unordered_map<ir::ValueId, Growth> grown;
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const ir::Node& node = graph_.nodes[index];
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] == ir::kAbsent || node.op->reads_only_shapes) continue;
      for (int axis = 0; axis < limits::kRank; ++axis) {
        if (!kernels_[index]->takes_extent(input, axis)) dense_axes_[node.inputs[input]].set(axis);
      }
    }
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      if (const std::optional<Growth> growth = kernels_[index]->growth(output))
        grown[node.outputs[output]] = {static_cast<size_t>(node.inputs[growth->input]),
                                       growth->axis, growth->may_move};
    }
  }
  growths_.resize(graph_.outputs.size());
  for (size_t output = 0; output < growths_.size() && !grown.empty(); ++output) {
    const ir::ValueId id = graph_.outputs[output];
    const auto found = grown.find(id);
    if (found == grown.end()) continue;
    const auto [source, axis, may_move] = found->second;
    const auto input = std::ranges::find(graph_.inputs, static_cast<ir::ValueId>(source));
    const ir::Shape& shape = graph_.values[id].shape;
    // With a single line, room to spare changes no stride.
    const bool is_dense = !may_move && shape.has_rank() && shape.elements(0, axis) == 1;
    if (input != graph_.inputs.end() &&
        (is_dense || !(dense_axes_[source] | dense_axes_[id])[axis]))
      growths_[output] = {static_cast<size_t>(input - graph_.inputs.begin()), axis, may_move};
  }
}

std::optional<int> Program::growing_axis(size_t input, size_t output) const {
  const std::optional<Growth>& growth = growths_[output];
  return growth && growth->input == input ? std::optional(growth->axis) : std::nullopt;
}

void Program::make_kernels(Target target) {
  std::vector<int> readers = ir::count_readers(graph_);
  for (ir::Node& node : graph_.nodes) {
    target.subgraphs = node.subgraphs;
    try {
      kernels_.push_back(make_kernel(ir::gather_operands(node, graph_.values), target));
    } catch (const Error& error) {
      fail(error.kind(), ir::describe(node, graph_.values), ": ", error.detail());
    }
    weight_bytes_ += kernels_.back()->packed_bytes();
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ir::ValueId id = node.inputs[input];
      if (id != ir::kAbsent && kernels_.back()->has_packed(input) && --readers[id] == 0) {
        graph_.values[id].data = nullptr;
      }
    }
  }
}

std::unique_ptr<Execution> Program::instantiate() const {
  auto executor = std::make_unique<Executor>(*this, pool_);
  executor->reserve();
  return executor;
}

std::vector<Slot> Program::make_slots() const {
  std::vector<Slot> slots(graph_.values.size());
  for (size_t id = 0; id < slots.size(); ++id) {
    const ir::Value& value = graph_.values[id];
    slots[id].shape = value.shape;
    if (value.data) slots[id].data = value.data->data();
  }
  return slots;
}

std::shared_ptr<const Plan> Program::plan_segment(size_t segment, std::span<const Slot> slots,
                                                  const Plan* previous) const {
  auto& cache = plans_[segment];
  {
    const std::lock_guard lock(bookkeeping_mutex());
    const auto found = std::find_if(cache.begin(), cache.end(),
                                    [&](const auto& plan) { return plan->fits(slots); });
    if (found != cache.end()) {
      std::rotate(cache.begin(), found, found + 1);
      return cache.front();
    }
  }
  std::shared_ptr<const Plan> plan =
      make_plan(graph_, kernels_, segments_[segment], slots, threads_, previous);
  if (plan->revision) return plan;
  std::shared_ptr<const Plan> evicted;  // It is freed outside the lock.
  const std::lock_guard lock(bookkeeping_mutex());
  if (cache.size() == kPlansPerSegment) {
    evicted = std::move(cache.back());
    cache.pop_back();
  }
  cache.insert(cache.begin(), plan);
  return plan;
}

void Program::forget_plans() const {
  for (auto& cache : plans_) {
    std::vector<std::shared_ptr<const Plan>> forgotten;  // It is freed outside the lock.
    const std::lock_guard lock(bookkeeping_mutex());
    forgotten.swap(cache);
  }
}

std::vector<std::shared_ptr<const Plan>> Program::plan_ahead(std::span<Slot> slots) const {
  std::vector<std::shared_ptr<const Plan>> plans;
  for (const Segment& segment : std::span(segments_).first(segment_count())) {
    for (const auto& [id, by_contents] : segment.imports) {
      if (by_contents || !slots[id].shape.is_fixed()) return plans;
    }
    plans.push_back(plan_segment(plans.size(), slots));
    for (const Plan::Known& known : plans.back()->exports) slots[known.id].shape = known.shape;
  }
  return plans;
}

Schedule Program::plan(std::span<const ir::Shape> input_shapes) const {
  std::vector<Slot> slots = make_slots();
  for (size_t input = 0; input < input_shapes.size(); ++input) {
    slots[graph_.inputs[input]].shape = input_shapes[input];
  }
  const auto plans = plan_ahead(slots);
  Schedule schedule{.complete = plans.size() == segment_count()};
  for (const auto& plan : plans) {
    schedule.arena_bytes += plan->arena_bytes;
    for (const Plan::Entry& entry : plan->entries) {
      schedule.steps.push_back(plan->record_of(entry, graph_));
      schedule.complete &= graph_.nodes[entry.node].subgraphs.empty();
    }
  }
  return schedule;
}

std::unique_ptr<const Program> compile_subgraph(const Target& target, size_t index,
                                                const std::vector<ir::ValueId>* outputs) {
  ir::Graph& subgraph = target.subgraphs[index];
  std::vector<ir::ValueId> own_outputs = subgraph.outputs;
  if (outputs != nullptr) subgraph.outputs = *outputs;
  auto program = std::make_unique<const Program>(std::move(subgraph), target);
  target.subgraphs[index] = program->graph();
  target.subgraphs[index].outputs = std::move(own_outputs);
  return program;
}

Target target_for(const ir::Graph& graph, const Isa& isa, int threads) {
  return {isa.microkernels, threads, nullptr, is_quantized(graph) ? isa.reproducible : nullptr};
}

std::vector<ir::Constant> evaluate_constants(const ir::Operands& operands, const Isa& isa) {
  WeightCache weights;
  std::vector<ir::Graph> subgraphs = operands.node->subgraphs;
  const Target target{isa.microkernels, 1, &weights, isa.reproducible, subgraphs};
  return evaluate(operands, *make_kernel(operands, target));
}

}  // namespace npu::cpu
