#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/segment.h"

namespace npu::cpu {

class Chain;
class Revision;

// A segment lowered for one set of shapes: a flat list of steps over one arena. Unless it has a
// revision, it is immutable and may be shared.
struct Plan {
  struct Entry {
    size_t node;
    Step step;
    // It is false for an alias, for a step with nothing to write, and for all but the last of a
    // chain.
    bool runs;
    // If it is set, it runs in place of this step and of those just before.
    std::shared_ptr<const Chain> chain;
    int64_t scratch_offset = 0;
    int64_t thread_scratch_offset = 0;
    int64_t thread_stride = 0;
    // The step reads and writes so many bytes.
    int64_t bytes = 0;
    // Its output is a cache, which may grow in place and so lies outside the arena.
    bool extends_cache = false;
    // A revision plans it again, and may make its outputs larger. Its memory has room to spare.
    bool is_revised = false;
    bool may_grow = false;
  };
  struct Placed {
    ir::ValueId id;
    int64_t offset;
  };
  struct Alias {
    ir::ValueId id;
    ir::ValueId of;
    int64_t offset;
  };
  struct Known {
    ir::ValueId id;
    ir::Shape shape;
    ir::Constant data;
  };
  // A graph output that a step writes, and that may be redirected to the caller's buffer.
  struct Output {
    size_t index;
    int64_t bytes;
    bool is_in_arena;
  };

  // These are what it was planned for. Only those imported by contents have data.
  std::vector<Known> imports;
  std::vector<Entry> entries;
  // These are the values that lie in the arena, by ascending id.
  std::vector<Placed> placed;
  std::vector<Known> folded;
  // Each lies within a value that is not itself an alias.
  std::vector<Alias> aliases;
  // These have shapes, and no data.
  std::vector<Known> exports;
  std::vector<Output> outputs;
  int64_t arena_bytes = 0;
  // There is a hash of each import and of each node's outputs, to tell what the next plan changes.
  std::vector<uint64_t> fingerprints;
  std::shared_ptr<Revision> revision;

  bool fits(std::span<const Slot> slots) const;
  // Makes the row of a report for one of the entries.
  StepRecord record_of(const Entry& entry, const ir::Graph& graph) const;
};

// `kernels` has one entry for each node. `slots` has the segment's imports. If few steps differ
// from those of the `previous` plan, which may be null, the result has a revision for them.
std::unique_ptr<Plan> make_plan(const ir::Graph& graph,
                                std::span<const std::unique_ptr<Kernel>> kernels,
                                const Segment& segment, std::span<const Slot> slots, int threads,
                                const Plan* previous);

// Applies a node's rules, and refuses an output whose shape they leave open.
void apply_rules_to_plan(ir::Operands& operands);
// Makes the entry of a node's step, before its values are placed.
Plan::Entry make_entry(size_t node, const ir::Operands& operands, const Kernel& kernel);

// Runs one node on the calling thread. Its inputs have their data, and its shapes are fixed.
std::vector<ir::Constant> evaluate(const ir::Operands& operands, const Kernel& kernel);

}  // namespace npu::cpu
