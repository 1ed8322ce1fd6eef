#pragma once

#include <bitset>
#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "backends/cpu/engine/plan.h"
#include "backends/cpu/isa.h"

namespace npu::cpu {

// A graph compiled for the CPU: a kernel for each node, and a bounded cache of plans.
class Program final : public Executable {
 public:
  // The graph has passed ir::check. The pool is the one that instantiate()'s executions run on; a
  // program for a subgraph needs none.
  Program(ir::Graph graph, const Target& target, ThreadPool* pool = nullptr);

  const char* device() const override { return "cpu"; }
  std::unique_ptr<Execution> instantiate() const override;
  Schedule plan(std::span<const ir::Shape> input_shapes) const override;
  int64_t weight_bytes() const override { return weight_bytes_; }
  std::optional<int> growing_axis(size_t input, size_t output) const override;

  // These mean what they do for a Kernel.
  const std::optional<Growth>& growth(size_t output) const { return growths_[output]; }
  bool takes_extent(size_t input, int axis) const {
    return !dense_axes_[graph_.inputs[input]][axis];
  }

  // Constants that kernels have packed no longer have their data.
  const ir::Graph& graph() const { return graph_; }
  const Kernel& kernel(size_t node) const { return *kernels_[node]; }
  size_t segment_count() const { return segments_.size() - (can_skip_first_output_ ? 1 : 0); }
  // If so, the segment after the last is the last without that output.
  bool can_skip_first_output() const { return can_skip_first_output_; }

  // Returns the plan for the imports that are in `slots`. Given the one that ran before, it may
  // have a revision, and is then the caller's alone.
  std::shared_ptr<const Plan> plan_segment(size_t segment, std::span<const Slot> slots,
                                           const Plan* previous = nullptr) const;
  // Empties the cache. The plans that an executor holds live on.
  void forget_plans() const;
  // Returns the plans of as many segments as need no data. `slots` has the inputs' shapes.
  std::vector<std::shared_ptr<const Plan>> plan_ahead(std::span<Slot> slots) const;
  // Returns slots with each value's shape as far as it is known at load, and each constant's data.
  std::vector<Slot> make_slots() const;

 private:
  void make_kernels(Target target);
  void find_growths();

  ir::Graph graph_;
  const MemoryCharge bookkeeping_;
  const int threads_;
  ThreadPool* const pool_;
  std::vector<Segment> segments_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  // There is one for each output.
  std::vector<std::optional<Growth>> growths_;
  // For each value, these are the axes on which a reader cannot take room to spare.
  std::vector<std::bitset<limits::kRank>> dense_axes_;
  bool can_skip_first_output_ = false;
  int64_t weight_bytes_ = 0;
  // Each segment's plans have the most recently used first. bookkeeping_mutex() guards them.
  mutable std::vector<std::vector<std::shared_ptr<const Plan>>> plans_;
};

// Moves one of target.subgraphs into a program, so that each constant is freed as it is packed. The
// node is left with what its shape rules need. `outputs`, if given, replace the subgraph's own.
std::unique_ptr<const Program> compile_subgraph(const Target& target, size_t index,
                                                const std::vector<ir::ValueId>* outputs = nullptr);

// A graph that has anything quantized gets the reproducible float kernels.
Target target_for(const ir::Graph& graph, const Isa& isa, int threads);

// Computes a node whose inputs are all constants. Floats are the same on every instruction set.
std::vector<ir::Constant> evaluate_constants(const ir::Operands& operands, const Isa& isa);

}  // namespace npu::cpu
