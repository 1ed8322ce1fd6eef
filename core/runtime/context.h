#pragma once

#include "backends/cpu/isa.h"
#include "backends/cpu/thread_pool.h"
#include "base/options.h"
#include "runtime/queue.h"

namespace npu::runtime {

// The threads and the instruction set that graphs run with.
class Context {
 public:
  explicit Context(Options options);

  const cpu::Isa& isa() const { return isa_; }
  cpu::ThreadPool& pool() { return pool_; }
  Queue& queue() { return queue_; }

 private:
  const cpu::Isa& isa_;
  cpu::ThreadPool pool_;
  Queue queue_;
};

}  // namespace npu::runtime
