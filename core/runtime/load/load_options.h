#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/isolated/settings.h"
#include "base/options.h"
#include "runtime/load/routes.h"
#include "runtime/port.h"

namespace npu::runtime {

struct LoadOptions {
  explicit LoadOptions(Options options);

  // The one that was asked for, or else the one for a file of this name.
  const Route& route_for(const std::string& path) const;
  // They have the variables of this process, unless the option "environment" gives others.
  DeviceSettings device_settings() const;
  isolated::Settings worker_settings(const Route& to) const;

  // Changes the model's inputs and outputs as the options ask.
  void apply(ir::Model& model) const;

  // From which a worker makes its own.
  Options given;
  std::vector<std::string> outputs;
  std::vector<std::string> shapes;
  std::vector<std::string> states;
  std::string signature;
  std::string member;
  std::optional<double> dt;
  std::optional<std::string> reset;
  std::optional<int64_t> memory_limit;
  std::optional<int64_t> seed;

  // It is null unless the option "device" was given.
  const Route* route = nullptr;
  DeviceSettings device;
  std::string fallback;
  std::vector<std::string> input_order;
  std::vector<std::string> output_order;
  std::optional<bool> is_isolated;
  std::chrono::milliseconds grace{};
  std::chrono::milliseconds load_limit{};

 private:
  void take_device(Options& options);
  void take_isolation(Options& options);
};

// The inputs that the caller gives: all but the states.
std::vector<Port> input_ports(const ir::Model& model);
std::vector<Port> output_ports(const ir::Model& model);

// An unknown name is an error of `kind` that lists the inputs.
size_t find_input(std::span<const Port> inputs, std::string_view name, ErrorKind kind);
// Any tensor of the model. An unknown or ambiguous name is an invalid argument.
ir::ValueId find_tensor(const ir::Model& model, std::string_view name);

struct InputShape {
  size_t index;
  ir::Shape shape;
};
struct NamedShape {
  std::string name;
  ir::Shape shape;
};
// Reads "NAME=1,224,224,3".
NamedShape parse_named_shape(const std::string& text);
// The same, checked against that input.
InputShape parse_input_shape(std::span<const Port> inputs, const std::string& text);

}  // namespace npu::runtime
