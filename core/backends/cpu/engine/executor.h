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
  void run(RunControl& control) override;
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
    Buffer arena;
    SharingTrials trials;
  };
  struct Offer {
    std::byte* data = nullptr;
    int64_t capacity = 0;
  };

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
  std::vector<Offer> offers_;
  // It has an entry for each node.
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  Profile profile_;
  // Whether any step keeps memory outside the arenas.
  bool has_own_memory_ = false;
  bool profiling_ = false;
};

}  // namespace npu::cpu
