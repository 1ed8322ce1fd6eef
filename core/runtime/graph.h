#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "runtime/context.h"
#include "runtime/load_options.h"
#include "runtime/pool.h"

namespace npu::runtime {

class Runner;

// A model compiled for a device. Immutable but for its pools.
class Graph {
 public:
  Graph(std::shared_ptr<Context> context, ir::Model model, const LoadOptions& options);
  ~Graph();

  static std::shared_ptr<Graph> load(std::shared_ptr<Context> context, const std::string& path,
                                     Options options);
  static std::shared_ptr<Graph> load(std::shared_ptr<Context> context, const void* data,
                                     int64_t size, Options options);

  struct State {
    ir::Value initial;
    // What the graph takes for it.
    ir::Shape shape;
  };

  Context& context() const { return *context_; }
  const Executable& executable() const { return *executable_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::vector<State>& states() const { return states_; }
  const std::string& signature() const { return signature_; }
  const std::vector<std::string>& signatures() const { return signatures_; }

  // An index out of range is an invalid argument.
  const Port& input(size_t index) const;
  const Port& output(size_t index) const;
  void check_input_count(size_t count) const;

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
  void describe(const ir::Model& model);

  std::shared_ptr<Context> context_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<State> states_;
  std::string signature_;
  std::vector<std::string> signatures_;
  std::unique_ptr<Executable> executable_;
  std::atomic<int64_t> working_bytes_{0};
  Pool<Execution> idle_executions_;
  Pool<Runner> idle_runners_;
};

}  // namespace npu::runtime
