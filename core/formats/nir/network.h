#pragma once

// A document's nested graphs as one, in the order that a step visits its nodes.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "formats/nir/document.h"

namespace npu::nir {

struct Network {
  struct Link {
    size_t source;
    // It closes a cycle, so its source's shape is worked out after its target's.
    bool closes = false;
    // It carries what its source gave in the step before.
    bool is_delayed = false;
  };
  struct Node {
    // "outer/inner".
    std::string name;
    const Entry* entry;
    std::string type;
    // These are in the order of the file's edges.
    std::vector<Link> links;
    // It is an input, or what is wanted depends on it.
    bool is_needed = false;
    // A step enters a recurrent part that no Input feeds here. All of its links close cycles.
    bool starts_unfed_cycle = false;
  };
  // Nodes that go through time together: a lone one, or all that share cycles.
  struct Stage {
    std::vector<size_t> nodes;
    bool is_cycle = false;
  };

  explicit Network(const Entry& root);

  // Fills in the rest. What is wanted has no bearing on where the delays fall.
  void schedule(std::span<const size_t> wanted);

  std::vector<Node> nodes;
  // The outermost graph's Input and Output nodes, in order of name.
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  // All that the inputs and the needed cycles reach, each after the sources of its links that do
  // not close a cycle.
  std::vector<size_t> shape_order;
  // The needed nodes, each after the sources of its links that are not delayed.
  std::vector<Stage> stages;
};

}  // namespace npu::nir
