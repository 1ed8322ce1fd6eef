#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/segment.h"

namespace npu::cpu {

class Chain;

// A segment lowered for one set of shapes: a flat list of steps over one arena. It is immutable.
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

  bool fits(std::span<const Slot> slots) const;
  // Makes the row of a report for one of the entries.
  StepRecord record_of(const Entry& entry, const ir::Graph& graph) const;
};

// `kernels` has one entry for each node. `slots` has the segment's imports.
Plan make_plan(const ir::Graph& graph, std::span<const std::unique_ptr<Kernel>> kernels,
               const Segment& segment, std::span<const Slot> slots, int threads);

// Runs one node on the calling thread. Its inputs have their data, and its shapes are fixed.
std::vector<ir::Constant> evaluate(const ir::Operands& operands, const Kernel& kernel);

}  // namespace npu::cpu
