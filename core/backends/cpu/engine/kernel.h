#pragma once

// What an operator implements to run on the CPU. The work is split in three, by what is known:
//   load  types, attributes and constants: make a Kernel, and pack its weights
//   plan  shapes too: make a Step, with its loop bounds and tiles worked out
//   run   data too: the Step's body, which allocates nothing

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/engine/step_context.h"
#include "ir/op.h"

namespace npu::cpu {

struct Microkernels;
class WeightCache;

struct Target {
  // Null asks for the reference kernels.
  const Microkernels* fast = nullptr;
  int threads = 1;
  // The cache is there only while kernels are being made.
  WeightCache* weights = nullptr;
  // If not null, the nodes that compute in floats take these in place of `fast`.
  const Microkernels* reproducible = nullptr;
  // While a node's kernel is being made, these are its subgraphs, for compile_subgraph().
  std::span<ir::Graph> subgraphs;
};

struct Step {
  enum class Kind { kCompute, kMove };

  // Such as "add_f32_avx2" or "add_reference".
  std::string kernel;
  Kind kind = Kind::kCompute;
  // Multiply-accumulates of convolutions and matrix products.
  int64_t macs = 0;
  // Sizes of StepContext::scratch() and StepContext::thread_scratch().
  int64_t scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
  // The output is the first input's bytes, so the plan may give both one address and skip the step.
  bool is_view = false;
  // Not called if every output is empty. It may fail(), as for an index that is out of range.
  std::function<void(StepContext&)> run;
  // Optional. Before a job first runs, and with no data, takes the memory that `run` would.
  std::function<void(StepContext&)> reserve;
};

// The step that copies its first input to its output.
Step view_step(const ir::Operands& operands);

// One node, ready for any shapes. Immutable, shared between threads, and outlives its steps.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Shapes are fixed, and planned inputs have their data. The step must not refer to `operands`.
  virtual Step plan(const ir::Operands& operands) const = 0;

  // An input that the kernel has its own copy of. The graph's is dropped.
  virtual bool has_packed(size_t /*input*/) const { return false; }
  // Beyond those in the WeightCache.
  virtual int64_t packed_bytes() const { return 0; }

  // What one job keeps for this node between runs: StepContext::workspace().
  virtual std::unique_ptr<Workspace> make_workspace() const { return nullptr; }
};

// Shapes may be open or unranked, except those of constants.
using KernelFactory = std::unique_ptr<Kernel> (*)(const ir::Operands&, const Target&);
using StepPlanner = Step (*)(const ir::Operands&, const Target&);

// For an operator that has nothing to do at load.
std::unique_ptr<Kernel> make_plain_kernel(StepPlanner planner, const Target& target);

template <StepPlanner kPlanner>
std::unique_ptr<Kernel> plain(const ir::Operands& /*operands*/, const Target& target) {
  return make_plain_kernel(kPlanner, target);
}

// Each file in ops/ has a function that returns its rows; registry.inc lists those functions.
struct KernelRow {
  const ir::Op* op;
  KernelFactory make;
};
using KernelRows = std::vector<KernelRow>;

#define NPU_KERNEL_FAMILY(rows) KernelRows rows();
#include "backends/cpu/ops/registry.inc"
#undef NPU_KERNEL_FAMILY

std::unique_ptr<Kernel> make_kernel(const ir::Operands& operands, const Target& target);

}  // namespace npu::cpu
