#include "backends/cpu/engine/executor.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/engine/chain.h"
#include "backends/cpu/engine/folding_time.h"
#include "backends/cpu/engine/revision.h"
#include "backends/cpu/thread_pool.h"
#include "ir/check.h"

namespace npu::cpu {

void make_room(Buffer& buffer, int64_t bytes) {
  const int64_t capacity = buffer.capacity();
  buffer.resize(bytes > capacity ? std::max(bytes, capacity + capacity / 8) : bytes);
}

Executor::Executor(const Program& program, ThreadPool* pool)
    : program_(program),
      pool_(pool),
      slots_(program.make_slots()),
      stages_(program.segment_count() + (program.can_skip_first_output() ? 1 : 0)) {
  for (const ir::Node& node : program.graph().nodes) {
    const Kernel& kernel = program.kernel(workspaces_.size());
    if (const auto& made = workspaces_.emplace_back(kernel.make_workspace()))
      kept_workspaces_.push_back(made.get());
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      if (node.op->sized_by_running || kernel.growth(output))
        owners_.push_back(&slots_[node.outputs[output]]);
    }
  }
}

void Executor::reserve() {
  auto plans = program_.plan_ahead(slots_);
  for (size_t segment = 0; segment < plans.size(); ++segment) {
    adopt(stages_[segment], std::move(plans[segment]));
    for (const Plan::Entry& entry : stages_[segment].plan->entries) {
      if (!entry.step.reserve) continue;
      const StepContext::Memory memory{slots_};
      RunControl control;
      StepContext context(program_.graph().nodes[entry.node], memory, workspaces_[entry.node].get(),
                          nullptr, control);
      entry.step.reserve(context);
    }
  }
}

void Executor::adopt(Stage& stage, std::shared_ptr<const Plan> plan) {
  make_room(stage.arena, plan->arena_bytes);
  if (plan->revision) stage.revisable = plan;
  stage.plan = std::move(plan);
  stage.trials = {};
}

void Executor::set_input(size_t index, const ir::Shape& shape, const void* data) {
  Slot& slot = slots_[program_.graph().inputs[index]];
  slot.shape = shape;
  // Steps see their inputs only as const.
  slot.data = static_cast<std::byte*>(const_cast<void*>(data));
  slot.extent = nullptr;
}

void Executor::pass_input(size_t index, const ir::Shape& shape, const Slot& outer) {
  set_input(index, shape, outer.data);
  slots_[program_.graph().inputs[index]].extent = outer.extent;
}

void Executor::offer_output(size_t index, void* data, int64_t capacity) {
  pass_offer(index, {static_cast<std::byte*>(data), capacity});
}

void Executor::grow_in_place(size_t input, size_t output, const ir::Shape& extent) {
  const ir::ValueId id = program_.graph().inputs[input];
  slots_[id].extent = &extent;
  pass_offer(output, {slots_[id].data,
                      ir::Typespec{program_.graph().values[id].type, extent}.byte_size(), &extent});
}

TensorView Executor::output(size_t index) const {
  return {&result(index).shape, result(index).data};
}

void Executor::run(RunControl& control) {
  std::optional<ThreadPool::ActiveRun> counted;
  if (pool_ != nullptr) counted.emplace(*pool_);
  if (profiling_) profile_.clear();
  run_segments(control, pool_, profiling_ ? &profile_ : nullptr);
}

void Executor::plan_again(size_t segment, RunControl& control) {
  const FoldingTime folding(&control);
  Stage& stage = stages_[segment];
  const auto attempt = [&] {
    // Until this succeeds, the stage has nothing that may run.
    const std::shared_ptr<const Plan> previous = std::move(stage.plan);
    blaming(ErrorKind::kInvalidInput, [&] {
      if (stage.revisable && stage.revisable->revision->revise(slots_)) {
        stage.plan = stage.revisable;
      } else {
        adopt(stage, program_.plan_segment(segment, slots_, previous.get()));
      }
    });
  };
  const int64_t refusals = MemoryBudget::current().refusals();
  try {
    attempt();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kLimit || MemoryBudget::current().refusals() == refusals) throw;
    // What was made for other shapes may be what fills the memory.
    stage = {};
    program_.forget_plans();
    attempt();
  }
}

void Executor::run_segments(RunControl& control, ThreadPool* pool, Profile* profile) {
  const size_t count = program_.segment_count();
  const bool skips = std::exchange(skips_first_output_, false);
  for (size_t index = 0; index < count; ++index) {
    const size_t segment = skips && index + 1 == count ? count : index;
    Stage& stage = stages_[segment];
    if (!stage.plan || !stage.plan->fits(slots_)) {
      const auto plan = [&] { plan_again(segment, control); };
      profile != nullptr ? profile->time_planning(plan) : plan();
    }
    point_at_values(stage);
    // A subgraph has no pool of its own, and does as the run around it does.
    if (pool_ == nullptr || pool_->threads() == 1) {
      run_steps(stage, control, pool, profile);
      continue;
    }
    const Clock::time_point start = Clock::now();
    run_steps(stage, control, stage.trials.should_share() ? pool : nullptr, profile);
    stage.trials.record(Clock::now() - start, pool_->threads());
  }
}

void Executor::run_steps(const Stage& stage, RunControl& control, ThreadPool* pool,
                         Profile* profile) {
  for (const Plan::Entry& entry : stage.plan->entries) {
    if (profile == nullptr) {
      if (entry.runs) run_step(stage, entry, control, pool, nullptr);
    } else {
      profile->add_step(program_.graph(), *stage.plan, entry,
                        [&] { run_step(stage, entry, control, pool, profile); });
    }
  }
}

void Executor::point_at_values(const Stage& stage) {
  const Plan& plan = *stage.plan;
  for (const auto& [id, offset] : plan.placed) slots_[id].data = stage.arena.data() + offset;
  for (const Plan::Known& known : plan.folded) slots_[known.id].data = known.data->data();
  for (const auto& [index, bytes, is_in_arena] : plan.outputs) {
    Slot& slot = output_slot(index);
    const bool is_taken = slot.offer.takes(bytes);
    slot.extent = is_taken ? slot.offer.extent : nullptr;
    if (is_taken) {
      slot.data = slot.offer.data;
    } else if (!is_in_arena) {
      make_room(slot.owned, bytes);
      slot.data = slot.owned.data();
    }
  }
  for (const auto& [id, of, offset] : plan.aliases) slots_[id].data = slots_[of].data + offset;
  for (const Plan::Known& known : plan.exports) slots_[known.id].shape = known.shape;
}

void Executor::run_step(const Stage& stage, const Plan::Entry& entry, RunControl& control,
                        ThreadPool* pool, Profile* profile) {
  control.check();
  const ir::Node& node = program_.graph().nodes[entry.node];
  std::byte* arena = stage.arena.data();
  const StepContext::Memory memory{slots_, arena + entry.scratch_offset,
                                   arena + entry.thread_scratch_offset, entry.thread_stride};
  StepContext context(node, memory, workspaces_[entry.node].get(), pool, control, profile);
  try {
    entry.chain ? entry.chain->run(
                      context, profile != nullptr ? profile->link_seconds() : std::span<double>{})
                : entry.step.run(context);
  } catch (const Error& error) {
    if (control.is_stopped()) control.check();
    fail(error.kind(), ir::describe(node, program_.graph().values), ": ", error.detail());
  }
}

Schedule Executor::profile() const {
  Schedule schedule{profile_.rows()};
  for (const Stage& stage : stages_)
    schedule.arena_bytes += stage.plan ? stage.plan->arena_bytes : 0;
  return schedule;
}

int64_t Executor::working_bytes() const {
  int64_t bytes = 0;
  for (const Stage& stage : stages_) bytes += stage.arena.capacity();
  for (const Slot* slot : owners_) bytes += slot->owned.capacity();
  for (const Workspace* workspace : kept_workspaces_) bytes += workspace->bytes();
  return bytes;
}

}  // namespace npu::cpu
