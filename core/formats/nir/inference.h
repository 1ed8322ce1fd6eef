#pragma once

// The shapes that pass through a network, and so the layer that each node stands for.

#include <vector>

#include "base/error.h"
#include "formats/nir/layers.h"
#include "formats/nir/network.h"
#include "formats/nir/structure.h"

namespace npu::nir {

// By node, for a network that has been scheduled. The layer of an Input of the outermost graph has
// only its output, and that of a node which is not needed is empty.
std::vector<Layer> infer_layers(const Network& network, const Simulation& simulation);

// Puts the node's name in the action's errors.
template <class Action>
void naming(const Network::Node& node, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    fail(error.kind(), describe_node(node.name, node.type), ": ", error.detail());
  }
}

}  // namespace npu::nir
