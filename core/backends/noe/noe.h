#pragma once

// Runs a .cix on the NPU of the CIX P1, through libnoe.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "base/function_ref.h"

namespace npu::noe {

struct Settings {
  // $NPU_NOE_LIBRARY, or empty.
  std::string library;
  // Set in a worker: how long a call may go on after its deadline before the process is killed.
  std::optional<Clock::duration> grace;
};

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

// Both throw DeviceAbsent if the library or the device is missing. `read` is then not called.
Loaded load(const Settings& settings, FunctionRef<Buffer()> read);
// Opens the device, and says what it found.
std::string probe(const Settings& settings);

}  // namespace npu::noe
