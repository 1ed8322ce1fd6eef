#pragma once

// Recurrent state: the option "state", and what a graph shows of the shapes that states start with.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"

namespace npu::runtime {

struct State {
  // A dynamic axis of the state that starts at the size of an axis of an input, as a batch does.
  struct Follower {
    int32_t axis = 0;
    uint32_t input = 0;
    int32_t input_axis = 0;
  };

  // An axis that grows is empty here.
  ir::Value initial;
  // What the graph takes for it.
  ir::Shape shape;
  std::vector<Follower> followers;
  // A mask of the dynamic axes whose starting size is only a guess; see starting_shapes.h.
  uint32_t doubtful_axes = 0;

  ir::Shape starting_shape(std::span<const ir::Shape> inputs) const;
  // Returns the one axis that starts empty, if there is just one.
  std::optional<int> growing_axis() const;
};

// Makes a state of the model's tensors that "INPUT=OUTPUT" names.
void add_state(ir::Model& model, const std::string& pair);

// Rewrites an entry of the option "shapes", so that a state that is given a size of 0 can grow.
std::string with_empty_axes_dynamic(const std::string& entry, std::span<const std::string> pairs);

// The model's graph has been checked. Its last `added` states came from add_state.
std::vector<State> describe_states(const ir::Model& model, size_t added);

}  // namespace npu::runtime
