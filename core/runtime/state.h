#pragma once

// Recurrent state: the option "state", and the shape that a state starts with.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "ir/model.h"

namespace npu::runtime {

struct State {
  // An open axis of the state that starts at the size of an axis of an input, as a batch does.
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
  // A mask of the open axes whose nature the graph's shapes do not show. A first run tells.
  uint32_t doubtful_axes = 0;

  ir::Shape starting_shape(FunctionRef<ir::Shape(size_t)> shape_of_input) const;
};

// Makes a state of the model's tensors that "INPUT=OUTPUT" names.
void add_state(ir::Model& model, const std::string& pair);

// An entry of the option "shapes". A state that is given a size of 0 is to grow from there.
std::string with_empty_axes_open(const std::string& entry, std::span<const std::string> pairs);

// Those of a checked graph. The last `added` came from add_state.
std::vector<State> describe_states(const ir::Graph& graph, size_t added);

}  // namespace npu::runtime
