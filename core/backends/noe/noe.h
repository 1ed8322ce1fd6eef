#pragma once

// Runs a .cix on the NPU of the CIX P1, through libnoe.

#include <memory>
#include <string>
#include <vector>

#include "backends/device.h"
#include "base/function_ref.h"

namespace npu::noe {

// An input or an output.
struct Tensor {
  uint32_t id = 0;
  // Its scale and zero point have our meaning. Unless libnoe tells more, it is flat and has no
  // name. A type without a name here is held as bytes.
  ir::Value value;
  bool has_shape = false;
  bool has_named_type = false;
  // These two are as libnoe reports them: real = (q + raw_zero_point) / raw_scale.
  float raw_scale = 0;
  int32_t raw_zero_point = 0;
  uint32_t raw_type = 0;
};

struct Loaded {
  std::unique_ptr<Executable> executable;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

struct File {
  FunctionRef<Buffer()> read;
  // Its separate weights lie here, if it has any.
  std::string folder;
  // It is called only for a graph with dynamic shapes, and gives each input's.
  FunctionRef<std::vector<ir::Shape>(const std::vector<Tensor>& inputs)> input_shapes;
};

// Both throw DeviceAbsent if the library or the device is missing. The file is then not read.
Loaded load(const DeviceSettings& settings, const File& file);
// Opens the device, and says what it found.
std::string probe(const DeviceSettings& settings);

}  // namespace npu::noe
