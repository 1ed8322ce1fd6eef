#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "runtime/load/compile.h"
#include "runtime/pool.h"

namespace npu::runtime {

class Runner;

// A model compiled for a device. Immutable but for its pools.
class Graph {
 public:
  Graph(std::shared_ptr<Context> context, const Source& source, const LoadOptions& options);
  ~Graph();

  Context& context() const { return *context_; }
  // Runs that wait for a device or a worker have a queue of their own, so that they keep none of
  // the context's threads from other graphs.
  Queue& queue() { return own_queue_ ? *own_queue_ : context_->queue(); }
  // Whatever allocates for one of its jobs does so in here, and is counted against its budget. If
  // idle jobs hold the room, they give it up, and the action runs again.
  void allocating(FunctionRef<void()> action);
  const Executable& executable() const { return *executable_; }
  const Description& description() const { return description_; }
  const std::vector<Port>& inputs() const { return description_.inputs; }
  const std::vector<Port>& outputs() const { return description_.outputs; }
  const std::vector<State>& states() const { return description_.states; }

  const std::optional<int64_t>& seed() const { return seed_; }
  // It is empty for a model that did not come from a file.
  const std::filesystem::path& folder() const { return folder_; }

  bool is_isolated() const { return proxy_ != nullptr; }
  // 0 while it has no worker.
  int worker_pid() const;

  // An index out of range is an invalid argument.
  const Port& input(size_t index) const;
  const Port& output(size_t index) const;
  const Port& state(size_t index) const;
  void check_input_count(size_t count) const;
  void check_input_indices(std::span<const size_t> indices) const;

  Schedule plan(Options options) const;

  // As good as new, whether it comes from the pool or not.
  std::unique_ptr<Runner> borrow_runner();
  void return_runner(std::unique_ptr<Runner> runner) noexcept;
  std::unique_ptr<Execution> borrow_execution();
  void return_execution(std::unique_ptr<Execution> execution) noexcept;
  void trim();

  struct Memory {
    int64_t weights;
    int64_t arenas;
    int64_t pooled;
  };
  Memory memory() const;
  // Runners that are in use report how their memory changes.
  void count_working_bytes(int64_t change) { working_bytes_ += change; }

 private:
  std::shared_ptr<Context> context_;
  const MemoryBudget budget_;
  const std::optional<int64_t> seed_;
  std::filesystem::path folder_;
  Description description_;
  std::vector<Port> state_ports_;
  std::unique_ptr<Executable> executable_;
  // Within the executable, if it is isolated.
  const isolated::Proxy* proxy_ = nullptr;
  std::optional<Queue> own_queue_;
  std::atomic<int64_t> working_bytes_{0};
  Pool<Execution> idle_executions_;
  Pool<Runner> idle_runners_;
};

}  // namespace npu::runtime
