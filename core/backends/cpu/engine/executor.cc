#include "backends/cpu/engine/executor.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/engine/chain.h"
#include "backends/cpu/engine/folding_time.h"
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
      stages_(program.segment_count()),
      offers_(program.graph().outputs.size()) {
  for (const ir::Node& node : program.graph().nodes) {
    workspaces_.push_back(program.kernel(workspaces_.size()).make_workspace());
    has_own_memory_ |= workspaces_.back() != nullptr || node.op->sized_by_running;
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
  stage.plan = std::move(plan);
  stage.trials = {};
}

void Executor::set_input(size_t index, const ir::Shape& shape, const void* data) {
  Slot& slot = slots_[program_.graph().inputs[index]];
  slot.shape = shape;
  // Steps see their inputs only as const.
  slot.data = static_cast<std::byte*>(const_cast<void*>(data));
}

void Executor::offer_output(size_t index, void* data, int64_t capacity) {
  offers_[index] = {static_cast<std::byte*>(data), capacity};
}

TensorView Executor::output(size_t index) const {
  const Slot& slot = slots_[program_.graph().outputs[index]];
  return {&slot.shape, slot.data};
}

void Executor::run(RunControl& control) {
  std::optional<ThreadPool::ActiveRun> counted;
  if (pool_ != nullptr) counted.emplace(*pool_);
  if (profiling_) profile_.clear();
  run_segments(control, pool_, profiling_ ? &profile_ : nullptr);
}

void Executor::plan_again(size_t segment, RunControl& control) {
  const FoldingTime folding(&control);
  const auto attempt = [&] {
    adopt(stages_[segment], blaming(ErrorKind::kInvalidInput,
                                    [&] { return program_.plan_segment(segment, slots_); }));
  };
  const int64_t refusals = MemoryBudget::current().refusals();
  try {
    attempt();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kLimit || MemoryBudget::current().refusals() == refusals) throw;
    // What was made for other shapes may be what fills the memory.
    stages_[segment] = {};
    program_.forget_plans();
    attempt();
  }
}

void Executor::run_segments(RunControl& control, ThreadPool* pool, Profile* profile) {
  for (size_t segment = 0; segment < stages_.size(); ++segment) {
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
  for (const auto& [index, bytes] : plan.outputs) {
    const Offer& offer = offers_[index];
    if (offer.data != nullptr && offer.capacity >= bytes) {
      slots_[program_.graph().outputs[index]].data = offer.data;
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
  for (const Stage& stage : stages_) schedule.arena_bytes += stage.plan->arena_bytes;
  return schedule;
}

int64_t Executor::working_bytes() const {
  int64_t bytes = 0;
  for (const Stage& stage : stages_) bytes += stage.arena.capacity();
  if (!has_own_memory_) return bytes;
  for (const Slot& slot : slots_) bytes += slot.owned.capacity();
  for (const auto& workspace : workspaces_) bytes += workspace ? workspace->bytes() : 0;
  return bytes;
}

}  // namespace npu::cpu
