#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/engine/profile.h"
#include "backends/cpu/engine/program.h"
#include "backends/cpu/engine/sharing_trials.h"

namespace npu::cpu {

// Makes a buffer at least so large, without keeping its contents. One that has to grow is likely to
// grow again, as a cache or a loop's list does, so it gets an eighth to spare.
void make_room(Buffer& buffer, int64_t bytes);

// Runs a program in memory of its own. It allocates only when it meets new shapes.
class Executor final : public Execution {
 public:
  explicit Executor(const Program& program, ThreadPool* pool = nullptr);

  // Takes the plans and the memory that the shapes known at load call for.
  void reserve();

  void set_input(size_t index, const ir::Shape& shape, const void* data) override;
  void offer_output(size_t index, void* data, int64_t capacity) override;
  void grow_in_place(size_t input, size_t output, const ir::Shape& extent) override;
  void skip_first_output() override { skips_first_output_ = program_.can_skip_first_output(); }
  void run(RunControl& control) override;
  // These two give a subgraph what the graph around it was given.
  void pass_input(size_t index, const ir::Shape& shape, const Slot& outer);
  void pass_offer(size_t index, const Offer& offer) { output_slot(index).offer = offer; }
  const Slot& result(size_t index) const { return slots_[program_.graph().outputs[index]]; }
  // Runs a subgraph, within a step of the run around it. Its steps join the profile, if given one.
  void run_within(const StepContext& outer, Profile* profile) {
    run_segments(outer.control(), outer.pool(), profile);
  }
  TensorView output(size_t index) const override;

  void set_profiling(bool enabled) override { profiling_ = enabled; }
  Schedule profile() const override;
  int64_t working_bytes() const override;

 private:
  // A segment as this executor last ran it.
  struct Stage {
    std::shared_ptr<const Plan> plan;
    // The last plan that had a revision is kept, since a decoder returns to it after a prompt.
    std::shared_ptr<const Plan> revisable;
    Buffer arena;
    SharingTrials trials;
  };

  Slot& output_slot(size_t index) { return slots_[program_.graph().outputs[index]]; }
  static void adopt(Stage& stage, std::shared_ptr<const Plan> plan);
  void plan_again(size_t segment, RunControl& control);
  void run_segments(RunControl& control, ThreadPool* pool, Profile* profile);
  void point_at_values(const Stage& stage);
  void run_steps(const Stage& stage, RunControl& control, ThreadPool* pool, Profile* profile);
  void run_step(const Stage& stage, const Plan::Entry& entry, RunControl& control, ThreadPool* pool,
                Profile* profile);

  const Program& program_;
  ThreadPool* const pool_;
  std::vector<Slot> slots_;
  std::vector<Stage> stages_;
  // It has an entry for each node.
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  Profile profile_;
  // These may keep memory outside the arenas.
  std::vector<const Slot*> owners_;
  std::vector<const Workspace*> kept_workspaces_;
  bool skips_first_output_ = false;
  bool profiling_ = false;
};

}  // namespace npu::cpu
