#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/options.h"
#include "runtime/port.h"

namespace npu::runtime {

struct LoadOptions {
  explicit LoadOptions(Options options);

  // Changes the model's inputs and outputs as the options ask.
  void apply(ir::Model& model) const;

  std::vector<std::string> outputs;
  std::vector<std::string> shapes;
  std::vector<std::string> states;
  std::string signature;
};

// The inputs that the caller gives: all but the states.
std::vector<Port> input_ports(const ir::Model& model);
std::vector<Port> output_ports(const ir::Model& model);

// An unknown name is an error of `kind` that lists the inputs.
size_t find_input(std::span<const Port> inputs, std::string_view name, ErrorKind kind);

struct InputShape {
  size_t index;
  ir::Shape shape;
};
// Reads "NAME=1,224,224,3", and checks it against that input.
InputShape parse_input_shape(std::span<const Port> inputs, const std::string& text);

}  // namespace npu::runtime
