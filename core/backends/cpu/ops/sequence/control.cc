#include "ir/ops/control.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "backends/cpu/engine/executor.h"
#include "backends/cpu/ops/movement/strided_copy.h"

namespace npu::cpu {
namespace {

// A value that is passed to a subgraph or comes back from one.
struct Operand : ir::Typespec {
  const void* data = nullptr;
};

void copy_operand(const StepContext& context, const Operand& from, std::byte* to) {
  context.parallel(
      from.byte_size(), kCopyCyclesPerByte, [&](int64_t begin, int64_t end, int /*thread_index*/) {
        copy_bytes(to + begin, static_cast<const std::byte*>(from.data) + begin, end - begin);
      });
}

void run_on(Executor& executor, const StepContext& context, std::span<const Operand> operands) {
  for (size_t index = 0; index < operands.size(); ++index) {
    executor.set_input(index, operands[index].shape, operands[index].data);
  }
  executor.run_within(context, context.profile());
}

void reserve_for(Executor& executor, std::span<const ir::Typespec> specs) {
  for (size_t index = 0; index < specs.size(); ++index)
    executor.set_input(index, specs[index].shape, nullptr);
  try {
    executor.reserve();
  } catch (const Error& error) {
    // A subgraph that these shapes do not fit may be one that they never reach.
    if (error.kind() != ErrorKind::kInvalidModel) throw;
  }
}

void reserve_outputs(StepContext& context, std::span<const ir::Typespec> specs) {
  for (size_t index = 0; index < specs.size(); ++index) {
    if (specs[index].shape.is_fixed()) context.allocate_output(index, specs[index]);
  }
}

// The vectors that a loop's turns have given, end to end.
class LoopStack {
 public:
  void clear() { elements_ = 0; }
  Operand whole(ir::Type type) const { return {{type, {elements_}}, memory_.data()}; }
  int64_t capacity() const { return memory_.capacity(); }

  void append(const StepContext& context, const Operand& more) {
    const ir::Typespec longer{more.type, {elements_ + more.elements()}};
    ir::check_size(longer.shape);
    const Operand before = whole(more.type);
    if (longer.byte_size() > capacity()) {
      Buffer larger(std::max(longer.byte_size(), 2 * capacity()));
      copy_operand(context, before, larger.data());
      memory_ = std::move(larger);
    }
    copy_operand(context, more, memory_.data() + before.byte_size());
    elements_ = longer.elements();
  }

 private:
  Buffer memory_;
  int64_t elements_ = 0;
};

// One job's executors for a node's two subgraphs.
struct Calls final : Workspace {
  Calls(const Program& first, const Program& second, size_t operand_count, size_t carried_count)
      : first(first),
        second(second),
        operands(operand_count),
        carried(carried_count),
        stacks(carried_count) {}

  void take_inputs(const StepContext& context, std::span<const ir::Typespec> specs) {
    for (size_t index = 0; index < specs.size(); ++index) {
      operands[index] = {specs[index], context.in(index)};
    }
  }

  int64_t bytes() const override {
    int64_t total = first.working_bytes() + second.working_bytes();
    for (const auto& turns : carried) total += turns[0].capacity() + turns[1].capacity();
    for (const LoopStack& stack : stacks) total += stack.capacity();
    return total;
  }

  Executor first;
  Executor second;
  std::vector<Operand> operands;
  // A loop's body reads one of each pair while it writes the other.
  std::vector<std::array<Buffer, 2>> carried;
  // In their place, for the operands that are stacks.
  std::vector<LoopStack> stacks;
};

std::vector<ir::Typespec> specs_of(const std::vector<ir::Value>& values) {
  return {values.begin(), values.end()};
}

class IfKernel final : public Kernel {
 public:
  IfKernel(const ir::Operands& /*operands*/, const Target& target)
      : if_true_(compile_subgraph(target, 0)), if_false_(compile_subgraph(target, 1)) {}

  Step plan(const ir::Operands& operands) const override {
    return {.kernel = "if",
            .run = [this,
                    inputs = specs_of(operands.in)](StepContext& context) { run(context, inputs); },
            .reserve =
                [inputs = specs_of(operands.in),
                 outputs = specs_of(operands.out)](StepContext& context) {
                  auto& calls = context.workspace<Calls>();
                  reserve_for(calls.first, std::span(inputs).subspan(1));
                  reserve_for(calls.second, std::span(inputs).subspan(1));
                  reserve_outputs(context, outputs);
                }};
  }

  int64_t packed_bytes() const override {
    return if_true_->weight_bytes() + if_false_->weight_bytes();
  }

  std::unique_ptr<Workspace> make_workspace() const override {
    return std::make_unique<Calls>(*if_true_, *if_false_, 0, 0);
  }

  bool takes_extent(size_t input, int axis) const override {
    return input > 0 && if_true_->takes_extent(input - 1, axis) &&
           if_false_->takes_extent(input - 1, axis);
  }

  std::optional<Growth> growth(size_t output) const override {
    const std::optional<Growth>& first = if_true_->growth(output);
    const std::optional<Growth>& second = if_false_->growth(output);
    if (first ? second && first != second : !second) return {};
    Growth growth = first ? *first : *second;
    ++growth.input;
    return growth;
  }

 private:
  // The branch writes each output straight to where it is wanted, if it fits there.
  void run(StepContext& context, std::span<const ir::Typespec> inputs) const {
    auto& calls = context.workspace<Calls>();
    const bool truth = *context.in<uint8_t>(0) != 0;
    const Program& program = truth ? *if_true_ : *if_false_;
    Executor& branch = truth ? calls.first : calls.second;
    for (size_t input = 1; input < inputs.size(); ++input)
      branch.pass_input(input - 1, inputs[input].shape, context.input_slot(input));
    const ir::Graph& graph = program.graph();
    const auto offer_for = [&](size_t output) {
      const Slot& slot = context.output_slot(output);
      // Only the branch that extends a cache may write where that lies.
      const bool is_usable =
          slot.offer.data != nullptr && (slot.offer.extent == nullptr || program.growth(output));
      return is_usable ? slot.offer : Offer{slot.owned.data(), slot.owned.capacity()};
    };
    for (size_t output = 0; output < graph.outputs.size(); ++output)
      branch.pass_offer(output, offer_for(output));
    branch.run_within(context, context.profile());
    for (size_t output = 0; output < graph.outputs.size(); ++output) {
      const Slot& given = branch.result(output);
      const Operand result{{graph.values[graph.outputs[output]].type, given.shape}, given.data};
      if (given.data != nullptr && given.data == offer_for(output).data) {
        Slot& slot = context.output_slot(output);
        slot.data = given.data;
        slot.shape = given.shape;
        slot.extent = given.extent;
      } else {
        copy_operand(context, result, context.allocate_output(output, result));
      }
    }
  }

  std::unique_ptr<const Program> if_true_;
  std::unique_ptr<const Program> if_false_;
};

// Returns the operands that the body does not just hand back, as they are or through a copy.
std::vector<size_t> changing_operands(const ir::Graph& body) {
  std::unordered_map<ir::ValueId, ir::ValueId> originals;
  for (const ir::Node& node : body.nodes) {
    if (node.op == &ir::kIdentity) originals[node.outputs[0]] = node.inputs[0];
  }
  std::vector<size_t> changing;
  for (size_t index = 0; index < body.inputs.size(); ++index) {
    const auto copied = originals.find(body.outputs[index]);
    const ir::ValueId given = copied != originals.end() ? copied->second : body.outputs[index];
    if (given != body.inputs[index]) changing.push_back(index);
  }
  return changing;
}

std::unique_ptr<const Program> compile_body(const Target& target,
                                            std::span<const size_t> changing) {
  std::vector<ir::ValueId> outputs;
  for (const size_t index : changing) outputs.push_back(target.subgraphs[1].outputs[index]);
  return compile_subgraph(target, 1, &outputs);
}

class WhileKernel final : public Kernel {
 public:
  WhileKernel(const ir::Operands& operands, const Target& target)
      : changing_(changing_operands(operands.node->subgraphs[1])),
        condition_(compile_subgraph(target, 0)),
        body_(compile_body(target, changing_)),
        is_stack_(operands.in.size()) {
    for (const size_t stack : ir::While::of(*operands.node).stacks) is_stack_[stack] = true;
  }

  Step plan(const ir::Operands& operands) const override {
    return {.kernel = "while",
            .run =
                [this, inputs = specs_of(operands.in)](StepContext& context) {
                  auto& calls = context.workspace<Calls>();
                  calls.take_inputs(context, inputs);
                  take_turns(context, calls);
                  for (size_t output = 0; output < changing_.size(); ++output) {
                    Operand& operand = calls.operands[changing_[output]];
                    if (is_stack_[changing_[output]])
                      operand = calls.stacks[output].whole(operand.type);
                  }
                  for (size_t index = 0; index < inputs.size(); ++index) {
                    const Operand& last = calls.operands[index];
                    copy_operand(context, last, context.allocate_output(index, last));
                  }
                },
            .reserve =
                [this, inputs = specs_of(operands.in)](StepContext& context) {
                  auto& calls = context.workspace<Calls>();
                  reserve_for(calls.first, inputs);
                  reserve_for(calls.second, inputs);
                  for (size_t output = 0; output < changing_.size(); ++output) {
                    for (Buffer& place : calls.carried[output])
                      place.resize(inputs[changing_[output]].byte_size());
                  }
                  reserve_outputs(context, inputs);
                }};
  }

  int64_t packed_bytes() const override {
    return condition_->weight_bytes() + body_->weight_bytes();
  }

  std::unique_ptr<Workspace> make_workspace() const override {
    return std::make_unique<Calls>(*condition_, *body_, body_->graph().inputs.size(),
                                   changing_.size());
  }

 private:
  static bool goes_on(const StepContext& context, Calls& calls) {
    // The subgraphs may have no step that would look.
    context.check_stop();
    run_on(calls.first, context, calls.operands);
    const TensorView answer = calls.first.output(0);
    if (answer.shape->elements() != 1) {
      fail(ErrorKind::kInvalidInput, "its condition must be one pred, got the shape ",
           *answer.shape);
    }
    return *static_cast<const uint8_t*>(answer.data) != 0;
  }

  void take_turns(StepContext& context, Calls& calls) const {
    for (LoopStack& stack : calls.stacks) stack.clear();
    try {
      for (size_t turn = 0; goes_on(context, calls); turn ^= 1) iterate(context, calls, turn);
    } catch (const Error&) {
      // A runaway loop would else keep most of the memory that others may use.
      for (LoopStack& stack : calls.stacks) stack = {};
      throw;
    }
  }

  void iterate(const StepContext& context, Calls& calls, size_t turn) const {
    Executor& body = calls.second;
    for (size_t output = 0; output < changing_.size(); ++output) {
      const Buffer& place = calls.carried[output][turn];
      body.offer_output(output, place.data(), place.capacity());
    }
    run_on(body, context, calls.operands);
    for (size_t output = 0; output < changing_.size(); ++output) {
      const TensorView view = body.output(output);
      Operand& operand = calls.operands[changing_[output]];
      if (is_stack_[changing_[output]]) {
        calls.stacks[output].append(context, {{operand.type, *view.shape}, view.data});
        continue;
      }
      operand.shape = *view.shape;
      operand.data = view.data;
      Buffer& place = calls.carried[output][turn];
      if (view.data == place.data()) continue;
      make_room(place, operand.byte_size());
      copy_operand(context, operand, place.data());
      operand.data = place.data();
    }
  }

  std::vector<size_t> changing_;
  std::unique_ptr<const Program> condition_;
  std::unique_ptr<const Program> body_;
  // It has an entry for each operand.
  std::vector<bool> is_stack_;
};

Step plan_guard(const ir::Operands& operands, const Target& /*target*/) {
  return {.kernel = "guard",
          .kind = Step::Kind::kMove,
          .run = [guard = operands.attributes<ir::Guard>(),
                  spec = ir::Typespec(operands.in[1])](StepContext& context) {
            if ((*context.in<uint8_t>(0) != 0) != guard.expected) {
              fail(ErrorKind::kInvalidInput, guard.complaint);
            }
            copy_operand(context, {spec, context.in(1)}, context.out());
          }};
}

template <class Control>
std::unique_ptr<Kernel> make(const ir::Operands& operands, const Target& target) {
  return std::make_unique<Control>(operands, target);
}

}  // namespace

KernelRows control_kernels() {
  return {{&ir::kIf, make<IfKernel>},
          {&ir::kWhile, make<WhileKernel>},
          {&ir::kGuard, plain<plan_guard>}};
}

}  // namespace npu::cpu
