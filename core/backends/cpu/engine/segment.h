#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace npu::cpu {

// A run of nodes that can be planned in one go, once the nodes before it have run. Most graphs are
// a single segment. One ends before a node whose plan depends on data computed in it, and after a
// node that is sized by running.
struct Segment {
  // A value from before the segment, other than a constant.
  struct Import {
    ir::ValueId id;
    // The plan depends on its contents, and not just on its shape.
    bool by_contents;
  };

  size_t begin = 0;
  size_t end = 0;
  std::vector<Import> imports;
  // Its values that later segments read, or that are outputs of the graph.
  std::vector<ir::ValueId> exports;
  // The numbers of the graph's outputs that it writes.
  std::vector<size_t> outputs;
  // It tells, for each node from `begin`, whether that is shape arithmetic, which planning
  // evaluates.
  std::vector<bool> is_folded;
  // These nodes are left out. It is empty if none is.
  std::vector<bool> is_skipped;
};

std::vector<Segment> cut_into_segments(const ir::Graph& graph);

// Returns the last segment without the nodes that only the graph's first output needs.
Segment without_first_output(const ir::Graph& graph, Segment segment);

}  // namespace npu::cpu
