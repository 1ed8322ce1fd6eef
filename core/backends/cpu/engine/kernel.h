#pragma once

// What an operator implements to run on the CPU. The work is split in three, by what is known:
//   load  types, attributes and constants: make a Kernel, and pack its weights
//   plan  shapes too: make a Step, with its loop bounds and tiles worked out
//   run   data too: the Step's body, which allocates nothing

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/engine/step_context.h"
#include "ir/op.h"

namespace npu::cpu {

struct Microkernels;
class RowStep;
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

struct Step;

// An operand that a step merely copies out of a larger one, its whole, or into it. The plan may
// instead have it lie there. It is a list of runs of bytes, which are evenly spaced in the whole.
struct Part {
  // The number of an output that is cut from the first input, or of an input that is joined to
  // others in the output.
  size_t operand = 0;
  int64_t offset = 0;
  int64_t run_bytes = 0;
  // It is 0 if there is a single run.
  int64_t whole_stride = 0;
  // The plan sets these two. The part either lies in the whole, or has a stride of its own.
  bool is_in_whole = false;
  int64_t stride = run_bytes;
};

struct Parts {
  bool are_inputs = false;
  std::vector<Part> list;
  // Plans the step again for the parts as they lie. It has no `run` if nothing is left to copy.
  std::function<Step(std::span<const Part>)> replan;
};

struct Step {
  enum class Kind { kCompute, kMove };

  // Reports show this name, such as "add_f32_avx2" or "add_reference".
  std::string kernel;
  Kind kind = Kind::kCompute;
  // It counts the multiply-accumulates of convolutions and matrix products.
  int64_t macs = 0;
  // These are the sizes of StepContext::scratch() and StepContext::thread_scratch().
  int64_t scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
  Parts parts;
  // Whether the output may take the place of an input of its own shape and element size.
  bool runs_in_place = false;
  // It is not called if every output is empty. It may fail(), as for an index that is out of range.
  std::function<void(StepContext&)> run;
  // It is optional. Before a job first runs, and with no data, it takes the memory that `run`
  // would.
  std::function<void(StepContext&)> reserve;
  // It is set if the step can also compute a range of its rows.
  std::shared_ptr<RowStep> rows;
};

// Returns the step whose output has the bytes of its first input. It copies them if the plan cannot
// make the output an alias.
Step view_step(const ir::Operands& operands);

// Whether the step only copies all of its first input to its one output.
bool is_view(const Step& step, const ir::Operands& operands);

// An output is one of the inputs, with more entries along an axis.
struct Growth {
  size_t input;
  int axis;
  // Whether the step may find that it has to write the output elsewhere. No view can follow that.
  bool may_move = false;

  bool operator==(const Growth&) const = default;
};

// One node, ready for any shapes. Immutable, shared between threads, and outlives its steps.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Shapes are fixed, and planned inputs have their data. The step must not refer to `operands`.
  virtual Step plan(const ir::Operands& operands) const = 0;

  // Whether the kernel has its own copy of an input, so that the graph's can be dropped.
  virtual bool has_packed(size_t /*input*/) const { return false; }
  // Counts the bytes that the kernel holds outside the WeightCache.
  virtual int64_t packed_bytes() const { return 0; }

  // These let a cache grow in place; see Slot::extent. The kernel must write such an output at its
  // extent, and leave the input's entries alone if the two have one address.
  virtual std::optional<Growth> growth(size_t /*output*/) const { return {}; }
  virtual bool takes_extent(size_t /*input*/, int /*longer_axis*/) const { return false; }

  // Makes what one job keeps for this node between runs: StepContext::workspace().
  virtual std::unique_ptr<Workspace> make_workspace() const { return nullptr; }
};

// Shapes may be dynamic or unranked, except those of constants.
using KernelFactory = std::unique_ptr<Kernel> (*)(const ir::Operands&, const Target&);
using StepPlanner = Step (*)(const ir::Operands&, const Target&);

// Makes the kernel of an operator that has nothing to do at load.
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
