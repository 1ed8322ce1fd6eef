#pragma once

// Any back end, in a worker process. server.h is the worker's side.

#include <memory>

#include "backends/isolated/supervisor.h"

namespace npu::isolated {

// What the host must know of the worker's Executable.
struct Interface {
  std::string device;
  // States included.
  std::vector<ir::Type> input_types;
  std::vector<ir::Type> output_types;
  int64_t weight_bytes = 0;
};

template <class Message>
void fields(Message& message, Interface& interface) {
  message(interface.device, interface.input_types, interface.output_types, interface.weight_bytes);
}

class Proxy final : public Executable {
 public:
  // Starts a worker with `opening`. It calls `read_model` once for each part, and keeps the bytes.
  Proxy(Settings settings, MessageWriter opening, FunctionRef<Buffer(const PartName&)> read_model);
  ~Proxy() override;

  // Returns what the worker gave to serve().
  MessageReader description() const;
  const Interface& interface() const { return interface_; }
  // 0 while there is none.
  int worker_pid() const { return supervisor().pid(); }

  const char* device() const override { return interface_.device.c_str(); }
  std::unique_ptr<Execution> instantiate() const override;
  Schedule plan(std::span<const ir::Shape> input_shapes) const override;
  int64_t weight_bytes() const override { return interface_.weight_bytes; }

 private:
  class Remote;
  // A fork of the host gets one of its own.
  Supervisor& supervisor() const;

  std::shared_ptr<const Recipe> recipe_;
  Interface interface_;
  // Guarded by bookkeeping_mutex().
  mutable std::unique_ptr<Supervisor> supervisor_;
};

}  // namespace npu::isolated
