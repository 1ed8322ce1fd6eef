#pragma once

#include <memory>
#include <vector>

#include "runtime/graph.h"
#include "runtime/spike_train.h"
#include "runtime/starting_shapes.h"
#include "runtime/state_buffer.h"

namespace npu::runtime {

// The data of a job, for one thread at a time: inputs, outputs and recurrent state around a back
// end's Execution. Graphs pool these.
class Runner {
 public:
  explicit Runner(Graph& graph);

  void set_option(std::string_view key, std::string_view value);
  // Copies the data.
  void set_input(size_t index, const HostTensor& tensor);
  // Borrows the data.
  void bind_input(size_t index, const HostTensor& tensor);
  void bind_output(size_t index, void* data, int64_t capacity);

  // A job that waits in the queue gives its execution back, so that memory grows with the runs in
  // progress and not with the callers. That drops the last run's outputs.
  void take_execution();
  void give_back_execution() noexcept;

  void check_ready() const;
  void run(RunControl& control);

  struct Result {
    ir::Typespec spec;
    const void* data = nullptr;
  };
  const Result& output(size_t index) const;
  Schedule profile() const;

  // Both last until the state next changes.
  std::pair<const ir::Typespec*, const void*> state(size_t index);
  void set_states(std::span<const HostTensor> tensors);
  // Keeps the first `length` entries of each state, which must all be ones that grow.
  void rewind(int64_t length);
  void reset_state() noexcept;
  // Forgets all that a caller did, and keeps only its own buffers.
  void clear() noexcept;
  int64_t working_bytes() const;

 private:
  struct Input : Fit {
    bool is_set = false;
    const void* data = nullptr;
    Buffer copy;
    // For data that is misaligned, or that has yet to be quantized.
    Buffer prepared;
  };
  struct Output {
    void* bound = nullptr;
    int64_t capacity = 0;
    Buffer real;
    Result result;
  };
  struct State {
    StateBuffer buffer;
    // False while the graph's initial value stands in, so that a reset copies nothing.
    bool has_moved = false;
    // In place of the graph's initial value, once inputs have called for another shape.
    ir::Value zeros;
  };

  ir::Type crossing_type(const Port& port) const;
  Fit fit_input(size_t index, const HostTensor& tensor) const;
  void accept_input(size_t index, const Fit& fit, const void* data);
  bool needs_preparing(const Input& input, const Port& port) const;
  void check_no_overlap() const;
  void attempt_run(RunControl& control);
  void execute(RunControl& control);
  void execute_first_step(RunControl& control);
  const ir::Value& starting_value(size_t state);
  void feed_inputs(RunControl& control);
  void collect_outputs(RunControl& control);
  void advance_state();
  void count_as(int64_t bytes) noexcept;
  void recount() noexcept { count_as(working_bytes()); }

  Graph& graph_;
  std::unique_ptr<Execution> execution_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<State> states_;
  // The inputs' shapes in the last first step, and what the states started with.
  Shapes first_input_shapes_;
  Shapes starting_shapes_;
  bool knows_starting_shapes_ = true;
  bool takes_real_values_ = false;
  bool profiles_ = false;
  bool has_outputs_ = false;
  bool has_profile_ = false;
  bool missed_a_step_ = false;
  // It counts the runs since the last reset, so that each draws other random numbers.
  uint64_t runs_ = 0;
  int64_t counted_bytes_ = 0;
};

}  // namespace npu::runtime
