#pragma once

// This is what the runtime asks of a device. A back end compiles an ir::Graph into an Executable.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/run_control.h"
#include "ir/graph.h"

namespace npu {

// A row of a plan or a profile.
struct StepRecord {
  ir::Source source;
  std::string name;
  bool is_move = false;
  // It marks a profile's row for the time that went in planning for new shapes.
  bool is_planning = false;
  std::string kernel;
  std::string device;
  // These are offsets in the arena, or -1 for a tensor that lies elsewhere.
  std::vector<int64_t> input_offsets;
  std::vector<int64_t> output_offsets;
  int64_t macs = 0;
  int64_t bytes = 0;
  double seconds = 0;
  // In a profile, the step lies within so many branches and loops.
  int32_t depth = 0;

  const char* kind() const { return is_planning ? "plan" : is_move ? "move" : "compute"; }
};

struct Schedule {
  std::vector<StepRecord> steps;
  int64_t arena_bytes = 0;
  // It is false if the remaining steps depend on data.
  bool complete = true;
};

// Where an operator of the model runs, and why.
struct Placement {
  int64_t index = 0;
  std::string op;
  // Its first output's.
  std::string name;
  std::string device;
  std::string reason;
};

// This machine lacks a device or its library, as opposed to having one that fails.
class DeviceAbsent : public Error {
 public:
  explicit DeviceAbsent(std::string detail) : Error(ErrorKind::kDevice, std::move(detail)) {}
};

struct TensorView {
  const ir::Shape* shape;
  const void* data;
};

// All that one run at a time needs. Its Executable outlives it.
class Execution {
 public:
  virtual ~Execution() = default;

  // Borrows the data, which is aligned to its elements. The shape fits the input's.
  virtual void set_input(size_t index, const ir::Shape& shape, const void* data) = 0;
  // A place, aligned to its elements, that the output may be written to if it fits. Null for none.
  virtual void offer_output(size_t index, void* data, int64_t capacity) = 0;
  // For a pair that has a growing_axis(), after set_input() and in place of offer_output(). The
  // input is the start of a tensor of the shape `extent`, which is longer on that axis and outlives
  // the run. If the output fits, the run only adds the new entries there. If not, it is elsewhere,
  // and dense.
  virtual void grow_in_place(size_t /*input*/, size_t /*output*/, const ir::Shape& /*extent*/) {}
  // Says that nobody will read the next run's first output, as with the logits of a prompt.
  virtual void skip_first_output() {}
  virtual void run(RunControl& control) = 0;
  // Valid until the next run. It points into an input only if that grew in place.
  virtual TensorView output(size_t index) const = 0;

  virtual void set_profiling(bool enabled) = 0;
  // Returns the profile of the last run.
  virtual Schedule profile() const = 0;
  virtual int64_t working_bytes() const = 0;
};

// Immutable, and shared between threads.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual const char* device() const = 0;
  // With fixed input shapes, the execution has its memory before it first runs.
  virtual std::unique_ptr<Execution> instantiate() const = 0;
  virtual Schedule plan(std::span<const ir::Shape> input_shapes) const = 0;
  virtual int64_t weight_bytes() const = 0;
  // Returns the axis along which the output is the input with more entries, if it can grow in
  // place.
  virtual std::optional<int> growing_axis(size_t /*input*/, size_t /*output*/) const { return {}; }
  // Whether failed runs have left behind so much that a worker should start afresh.
  virtual bool is_worn_out() const { return false; }
};

}  // namespace npu
