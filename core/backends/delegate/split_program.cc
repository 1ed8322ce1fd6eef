#include "backends/delegate/split_program.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "backends/delegate/records.h"
#include "ir/difference.h"
#include "ir/real.h"

namespace npu::delegate {
namespace {

// A partition, or all that the CPU does between two of them.
struct Stage {
  // It is null for a stage that the CPU runs.
  const Piece* piece = nullptr;
  // For a partition, only if it is checked.
  std::unique_ptr<Executable> program;
  std::vector<ir::ValueId> program_inputs;
  std::vector<ir::ValueId> outputs;
  // Only a partition has a record.
  StepRecord record;
};

void compile_stage(Stage& stage, const Network& network, std::span<const OperationId> operations,
                   const CpuCompiler& compile_for_cpu) {
  std::vector<ir::Node> nodes;
  for (const OperationId id : operations) {
    const std::vector<ir::Node>& own = network.operations[id].nodes;
    nodes.insert(nodes.end(), own.begin(), own.end());
  }
  Excerpt part = excerpt(network.values, std::move(nodes), stage.outputs);
  stage.program = compile_for_cpu(std::move(part.graph));
  stage.program_inputs = std::move(part.inputs);
}

std::vector<ir::ValueId> read_elsewhere(const Network& network,
                                        std::span<const OperationId> operations) {
  const std::set<OperationId> members(operations.begin(), operations.end());
  const auto is_member = [&](OperationId id) { return members.contains(id); };
  std::vector<ir::ValueId> values;
  for (const OperationId id : operations) {
    for (const ir::ValueId value : network.operations[id].writes) {
      if (!std::ranges::all_of(network.readers[value], is_member)) values.push_back(value);
    }
  }
  return values;
}

// Returns none for a type that has no real values.
std::vector<float> real_values(const ir::Value& value, const ir::Shape& shape, const void* data) {
  if (!ir::has_real_values(value.type)) return {};
  std::vector<float> reals(shape.elements());
  ir::to_real({value.type, shape}, value.quantization, data, 0, shape.elements(), reals.data());
  return reals;
}

class SplitProgram final : public Executable {
 public:
  SplitProgram(std::unique_ptr<Host> host, bool check, const CpuCompiler& compile_for_cpu)
      : host_(std::move(host)) {
    const Network& network = host_->network();
    std::vector<OperationId> between;
    const auto end_cpu_stage = [&] {
      if (between.empty()) return;
      Stage& stage = stages_.emplace_back();
      stage.outputs = read_elsewhere(network, between);
      compile_stage(stage, network, std::exchange(between, {}), compile_for_cpu);
    };
    for (const Piece& piece : host_->plan()) {
      const Host::Partition* partition = host_->partition(piece);
      if (partition == nullptr) {
        between.push_back(piece.operations[0]);
        continue;
      }
      end_cpu_stage();
      Stage& stage = stages_.emplace_back();
      stage.piece = &piece;
      for (const Boundary::Copy& result : partition->boundary.results)
        stage.outputs.push_back(result.value);
      stage.record = record_partition(network, piece, *partition);
      if (check) compile_stage(stage, network, piece.operations, compile_for_cpu);
    }
    end_cpu_stage();

    weight_bytes_ = host_->bytes();
    for (const Stage& stage : stages_) {
      if (stage.program) weight_bytes_ += stage.program->weight_bytes();
    }
  }

  const char* device() const override { return "delegate"; }
  std::unique_ptr<Execution> instantiate() const override;
  int64_t weight_bytes() const override { return weight_bytes_; }

  Schedule plan(std::span<const ir::Shape> input_shapes) const override {
    const Network& network = host_->network();
    Schedule schedule;
    for (const Stage& stage : stages_) {
      if (stage.piece != nullptr) {
        schedule.steps.push_back(stage.record);
        continue;
      }
      std::vector<ir::Shape> shapes;
      for (const ir::ValueId id : stage.program_inputs) {
        const auto input = std::ranges::find(network.inputs, id) - network.inputs.begin();
        shapes.push_back(input < std::ssize(input_shapes) ? input_shapes[input]
                                                          : network.values[id].shape);
      }
      append_schedule(schedule, stage.program->plan(shapes));
    }
    return schedule;
  }

  Host& host() const { return *host_; }
  const std::vector<Stage>& stages() const { return stages_; }

 private:
  std::unique_ptr<Host> host_;
  std::vector<Stage> stages_;
  int64_t weight_bytes_ = 0;
};

// The delegate has one set of tensors, which runs take turns at, so results are copied out of it.
class SplitExecution final : public Execution {
 public:
  explicit SplitExecution(const SplitProgram& program)
      : program_(program), network_(program.host().network()) {
    for (const ir::Value& value : network_.values) {
      slots_.push_back({value.shape, value.data ? value.data->data() : nullptr});
    }
    for (const Stage& stage : program.stages()) {
      Work& work = work_.emplace_back();
      if (stage.program) work.execution = stage.program->instantiate();
      if (stage.piece == nullptr) continue;
      work.inputs.resize(program.host().partition(*stage.piece)->boundary.fed.size());
      for (const ir::ValueId id : stage.outputs) {
        slots_[id].data = work.outputs.emplace_back(network_.values[id].byte_size()).data();
      }
    }
  }

  void set_input(size_t index, const ir::Shape& shape, const void* data) override {
    slots_[network_.inputs[index]] = {shape, data};
  }
  void offer_output(size_t /*index*/, void* /*data*/, int64_t /*capacity*/) override {}

  void run(RunControl& control) override {
    for (size_t index = 0; index < work_.size(); ++index) {
      control.check();
      const Stage& stage = program_.stages()[index];
      Work& work = work_[index];
      if (stage.piece != nullptr) run_partition(stage, work, control);
      if (stage.program) run_on_cpu(stage, *work.execution, control);
      if (stage.program && stage.piece != nullptr) check_partition(stage, *work.execution, control);
    }
    // The delegate's call cannot be interrupted, and may have outlasted the deadline.
    control.check();
  }

  TensorView output(size_t index) const override {
    const Slot& slot = slots_[network_.outputs[index]];
    return {&slot.shape, slot.data};
  }

  void set_profiling(bool enabled) override {
    is_profiling_ = enabled;
    for (const Work& work : work_) {
      if (work.execution) work.execution->set_profiling(enabled);
    }
  }

  Schedule profile() const override {
    Schedule schedule;
    for (size_t index = 0; index < work_.size(); ++index) {
      const Stage& stage = program_.stages()[index];
      if (stage.piece == nullptr) {
        append_schedule(schedule, work_[index].execution->profile());
      } else {
        schedule.steps.emplace_back(stage.record).seconds = work_[index].seconds;
      }
    }
    return schedule;
  }

  int64_t working_bytes() const override {
    int64_t bytes = 0;
    for (const Work& work : work_) {
      if (work.execution) bytes += work.execution->working_bytes();
      for (const Buffer& output : work.outputs) bytes += output.capacity();
    }
    return bytes;
  }

 private:
  struct Slot {
    ir::Shape shape;
    const void* data;
  };
  struct Work {
    std::unique_ptr<Execution> execution;
    std::vector<const void*> inputs;
    std::vector<Buffer> outputs;
    double seconds = 0;
  };

  void run_partition(const Stage& stage, Work& work, RunControl& control) {
    Host& host = program_.host();
    const std::vector<Boundary::Copy>& fed = host.partition(*stage.piece)->boundary.fed;
    for (size_t index = 0; index < fed.size(); ++index)
      work.inputs[index] = slots_[fed[index].value].data;
    const Clock::time_point start = is_profiling_ ? Clock::now() : Clock::time_point();
    host.invoke(*stage.piece, work.inputs, work.outputs, control);
    if (is_profiling_) work.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  }

  void run_on_cpu(const Stage& stage, Execution& execution, RunControl& control) {
    for (size_t index = 0; index < stage.program_inputs.size(); ++index) {
      const Slot& slot = slots_[stage.program_inputs[index]];
      execution.set_input(index, slot.shape, slot.data);
    }
    execution.run(control);
    for (size_t index = 0; index < stage.outputs.size(); ++index) {
      const ir::Value& value = network_.values[stage.outputs[index]];
      const TensorView result = execution.output(index);
      // Later stages were compiled for the shape that the file declared, if our rules gave none.
      if (!ir::compatible(*result.shape, value.shape)) {
        fail(ErrorKind::kInvalidModel, "tensor ", quote(value.name), " is declared as ",
             value.shape, ", but is ", *result.shape);
      }
      if (stage.piece == nullptr) slots_[stage.outputs[index]] = {*result.shape, result.data};
    }
  }

  // The execution has just computed the same on the CPU.
  void check_partition(const Stage& stage, Execution& execution, RunControl& control) {
    const auto results = [&] {
      std::vector<std::vector<float>> all;
      for (const ir::ValueId id : stage.outputs) {
        const TensorView result = execution.output(all.size());
        all.push_back(real_values(network_.values[id], *result.shape, result.data));
      }
      return all;
    };
    const std::vector<std::vector<float>> expected = results();
    std::vector<Buffer> inputs;
    for (size_t index = 0; index < stage.program_inputs.size(); ++index) {
      const ir::Value& value = network_.values[stage.program_inputs[index]];
      const auto& [shape, data] = slots_[stage.program_inputs[index]];
      if (data == nullptr || (!value.is_quantized() && !ir::is_float(value.type))) continue;
      std::vector<float> reals = real_values(value, shape, data);
      ir::nudge(value, reals);
      const ir::Typespec spec{value.type, shape};
      ir::from_real(spec, value.quantization, reals.data(), 0, std::ssize(reals),
                    inputs.emplace_back(spec.byte_size()).data());
      execution.set_input(index, shape, inputs.back().data());
    }
    execution.run(control);
    const std::vector<std::vector<float>> nudged = results();
    for (size_t index = 0; index < stage.outputs.size(); ++index) {
      const ir::Value& value = network_.values[stage.outputs[index]];
      const auto& [shape, data] = slots_[stage.outputs[index]];
      const std::string difference = ir::find_difference(value, real_values(value, shape, data),
                                                         expected[index], nudged[index]);
      if (difference.empty()) continue;
      fail(ErrorKind::kDevice, program_.host().label(), " disagrees with the CPU engine on tensor ",
           quote(value.name), ": ", difference);
    }
  }

  const SplitProgram& program_;
  const Network& network_;
  std::vector<Slot> slots_;
  // Each stage has an entry.
  std::vector<Work> work_;
  bool is_profiling_ = false;
};

std::unique_ptr<Execution> SplitProgram::instantiate() const {
  return std::make_unique<SplitExecution>(*this);
}

}  // namespace

std::unique_ptr<Executable> make_split_program(std::unique_ptr<Host> host, bool check,
                                               const CpuCompiler& compile_for_cpu) {
  return std::make_unique<SplitProgram>(std::move(host), check, compile_for_cpu);
}

}  // namespace npu::delegate
