#pragma once

// The worker's side of proxy.h.

#include "backends/isolated/proxy.h"

namespace npu::isolated {

// Replies with what `write` adds to the message, or with the error that it throws.
void answer(const MessageSocket& host, FunctionRef<void(MessageWriter&)> write);

// Has the host read a part of the model. Only before the opening message has been answered.
Buffer fetch_model(const MessageSocket& host, const PartName& part = {});

// An Executable in a worker.
class Server {
 public:
  Server(const Executable& executable, std::vector<ir::Type> input_types,
         std::vector<ir::Type> output_types);

  // The answer to the opening message. Proxy::description() gives `description` back.
  void introduce(MessageWriter& reply, const MessageWriter& description) const;
  // Returns when the host has gone.
  void serve(const MessageSocket& host);

 private:
  // Where an output goes, for as long as all of them fit.
  struct Slot {
    int64_t offset = 0;
    int64_t capacity = 0;
  };

  void run(const MessageSocket& host, MessageReader& request, MessageWriter& reply);
  int64_t output_size(size_t index) const;
  void place_outputs();

  const Executable& executable_;
  const Interface interface_;
  const std::unique_ptr<Execution> execution_;
  SharedMemory inputs_;
  SharedMemory outputs_;
  std::vector<Slot> slots_;
};

}  // namespace npu::isolated
