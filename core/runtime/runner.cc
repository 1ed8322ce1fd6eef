#include "runtime/runner.h"

#include <algorithm>

#include "ir/real.h"
#include "runtime/load/worker_checks.h"

namespace npu::runtime {
namespace {

bool is_aligned(const void* data, ir::Type type) {
  const auto alignment = static_cast<uintptr_t>(std::clamp<int64_t>(ir::byte_width(type), 1, 8));
  return (reinterpret_cast<uintptr_t>(data) & (alignment - 1)) == 0;
}

bool overlap(const void* a, int64_t a_size, const void* b, int64_t b_size) {
  const auto a_start = reinterpret_cast<uintptr_t>(a);
  const auto b_start = reinterpret_cast<uintptr_t>(b);
  const bool a_is_first = a_start < b_start;
  const uint64_t gap = a_is_first ? b_start - a_start : a_start - b_start;
  return a_size > 0 && b_size > 0 && gap < static_cast<uint64_t>(a_is_first ? a_size : b_size);
}

// Calls body(begin, end) over pieces small enough that a stop is seen promptly.
template <class Body>
void in_pieces(int64_t count, RunControl& control, const Body& body) {
  constexpr int64_t kPiece = 1 << 18;
  for (int64_t begin = 0; begin < count; begin += kPiece) {
    control.check();
    body(begin, std::min(begin + kPiece, count));
  }
}

void copy_in_pieces(void* to, const void* from, int64_t size, RunControl& control) {
  in_pieces(size, control, [&](int64_t begin, int64_t end) {
    copy_bytes(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin, end - begin);
  });
}

void check_capacity(const Port& port, const ir::Typespec& spec, int64_t capacity) {
  if (spec.byte_size() <= capacity) return;
  fail(ErrorKind::kInvalidArgument, port.label(), " is ", spec, " and needs ", spec.byte_size(),
       " bytes, got a buffer of ", capacity);
}

// A vendor's library knows only an output's size. The buffer has the size that the run reported.
const ir::Shape& labelled_shape(const Port& port, const ir::Shape& reported) {
  const int64_t size = ir::Typespec{port.value.type, reported}.byte_size();
  if (size != port.value.byte_size()) {
    fail(ErrorKind::kDevice, port.label(), " is ", port.value, " (", port.value.byte_size(),
         " bytes), and the device gave ", size, " bytes");
  }
  return port.value.shape;
}

}  // namespace

Runner::Runner(Graph& graph)
    : graph_(graph), inputs_(graph.inputs().size()), outputs_(graph.outputs().size()) {
  for (const runtime::State& declared : graph.states()) {
    states_.push_back({{graph.executable(), declared.initial.type, inputs_.size() + states_.size(),
                        outputs_.size() + states_.size()}});
    states_.back().buffer.reserve(declared.initial.shape);
    starting_shapes_.push_back(declared.initial.shape);
    knows_starting_shapes_ &= declared.followers.empty() && declared.doubtful_axes == 0;
  }
}

void Runner::take_execution() {
  if (execution_) return;
  execution_ = graph_.borrow_execution();
  recount();
}

void Runner::give_back_execution() noexcept {
  has_outputs_ = has_profile_ = false;
  graph_.return_execution(std::move(execution_));
  recount();
}

void Runner::set_option(std::string_view key, std::string_view value) {
  Options options;
  options.add(std::string(key), std::string(value));
  takes_real_values_ = options.take_flag("quantize").value_or(takes_real_values_);
  profiles_ = options.take_flag("profile").value_or(profiles_);
  options.finish();
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Port& port = graph_.outputs()[index];
    if (crossing_type(port) == port.value.type) continue;
    Buffer& real = outputs_[index].real;
    const int64_t bytes = ir::Typespec{ir::Type::kF32, port.value.shape}.byte_size();
    graph_.allocating([&] { real.resize(std::max(real.size(), bytes)); });
  }
}

ir::Type Runner::crossing_type(const Port& port) const {
  // A type without a name has no layout that we know, so it stays bytes.
  return takes_real_values_ && port.vendor.has_named_type ? real_type(port.value) : port.value.type;
}

bool Runner::needs_preparing(const Input& input, const Port& port) const {
  return input.spec.type != port.value.type || input.data == nullptr ||
         !is_aligned(input.data, input.spec.type);
}

Fit Runner::fit_input(size_t index, const HostTensor& tensor) const {
  const Port& port = graph_.input(index);
  if (port.is_spike_train) return fit_spike_train(port, tensor);
  return {{crossing_type(port), port.shape_for(tensor, crossing_type(port))}};
}

void Runner::bind_input(size_t index, const HostTensor& tensor) {
  accept_input(index, fit_input(index, tensor), tensor.data);
}

void Runner::accept_input(size_t index, const Fit& fit, const void* data) {
  const Port& port = graph_.inputs()[index];
  Input& input = inputs_[index];
  input.is_set = false;
  input.spec = fit.spec;
  input.omitted = fit.omitted;
  input.data = data;
  if (needs_preparing(input, port)) {
    const int64_t bytes = ir::Typespec{port.value.type, fit.spec.shape}.byte_size();
    graph_.allocating([&] { input.prepared.resize(bytes); });
  }
  input.is_set = true;
}

void Runner::set_input(size_t index, const HostTensor& tensor) {
  // Checked first, so that a misfit leaves the last input as it was.
  const Fit fit = fit_input(index, tensor);
  Buffer& copy = inputs_[index].copy;
  const bool grows = tensor.size > copy.capacity();
  graph_.allocating([&] { copy.assign(tensor.data, tensor.size); });
  accept_input(index, fit, copy.data());
  if (grows) recount();
}

void Runner::bind_output(size_t index, void* data, int64_t capacity) {
  const Port& port = graph_.output(index);
  if (data != nullptr) check_capacity(port, {crossing_type(port), port.value.shape}, capacity);
  outputs_[index].bound = data;
  outputs_[index].capacity = capacity;
}

void Runner::check_ready() const {
  if (missed_a_step_) {
    fail(ErrorKind::kInvalidArgument,
         "the last run was stopped, so the state has missed a step; reset it");
  }
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const Port& port = graph_.inputs()[index];
    if (!inputs_[index].is_set) {
      fail(ErrorKind::kInvalidInput, port.label(), " takes ", port.value, ", and has not been set");
    }
    if (port.is_spike_train) check_in_step(graph_.inputs()[0], inputs_[0], port, inputs_[index]);
  }
  check_no_overlap();
}

void Runner::check_no_overlap() const {
  for (const Output& output : outputs_) {
    if (output.bound == nullptr) continue;
    const auto refuse = [&](const Port& other) {
      fail(ErrorKind::kInvalidArgument, "the buffers of ",
           graph_.outputs()[&output - outputs_.data()].label(), " and ", other.label(), " overlap");
    };
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const Input& input = inputs_[index];
      if (overlap(output.bound, output.capacity, input.data, input.spec.byte_size())) {
        refuse(graph_.inputs()[index]);
      }
    }
    for (const Output* other = outputs_.data(); other != &output; ++other) {
      if (other->bound && overlap(output.bound, output.capacity, other->bound, other->capacity)) {
        refuse(graph_.outputs()[other - outputs_.data()]);
      }
    }
  }
}

void Runner::run(RunControl& control) {
  check_ready();
  has_outputs_ = has_profile_ = false;
  try {
    control.check();
    graph_.allocating([&] { attempt_run(control); });
  } catch (...) {
    missed_a_step_ = !states_.empty() && control.is_stopped();
    recount();
    throw;
  }
  ++runs_;
  has_outputs_ = true;
  has_profile_ = profiles_;
  recount();
}

void Runner::attempt_run(RunControl& control) {
  take_execution();
  std::ranges::all_of(states_, &State::has_moved) ? execute(control) : execute_first_step(control);
  collect_outputs(control);
  // Last, so that a run which fails leaves the state as it was.
  advance_state();
}

void Runner::execute(RunControl& control) {
  feed_inputs(control);
  execution_->set_profiling(profiles_);
  control.random_keys = {graph_.seed(), runs_};
  execution_->run(control);
}

void Runner::execute_first_step(RunControl& control) {
  const auto shape_of = [](const Input& input) -> const ir::Shape& { return input.spec.shape; };
  const bool is_as_before =
      first_input_shapes_.empty() || std::ranges::equal(inputs_, first_input_shapes_, {}, shape_of);
  if (knows_starting_shapes_ && is_as_before) return execute(control);

  knows_starting_shapes_ = false;
  first_input_shapes_.clear();
  for (const Input& input : inputs_) first_input_shapes_.push_back(shape_of(input));
  starting_shapes_ =
      find_starting_shapes(graph_.states(), first_input_shapes_, [&](const Shapes& shapes) {
        starting_shapes_ = shapes;
        execute(control);
        Shapes next;
        for (size_t state = 0; state < states_.size(); ++state) {
          next.push_back(*execution_->output(outputs_.size() + state).shape);
        }
        return next;
      });
  knows_starting_shapes_ = true;
}

const ir::Value& Runner::starting_value(size_t state) {
  const runtime::State& declared = graph_.states()[state];
  const ir::Shape& shape = starting_shapes_[state];
  if (shape == declared.initial.shape) return declared.initial;
  ir::Value& zeros = states_[state].zeros;
  if (zeros.shape != shape) {
    const ir::Value wanted =
        ir::make_value(declared.initial.type, shape, declared.initial.quantization);
    zeros = blaming(ErrorKind::kInvalidInput, [&] {
      ir::check_value(wanted);
      return ir::zeros_like(wanted);
    });
  }
  return zeros;
}

void Runner::feed_inputs(RunControl& control) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const Port& port = graph_.inputs()[index];
    const Input& input = inputs_[index];
    const void* data = needs_preparing(input, port) ? input.prepared.data() : input.data;
    if (port.is_spike_train && input.spec.type != port.value.type) {
      in_pieces(input.spec.elements(), control, [&](int64_t begin, int64_t end) {
        ir::to_real(input.spec, {}, input.data, begin, end, input.prepared.data<float>());
      });
    } else if (input.spec.type != port.value.type) {
      const ir::Typespec stored{port.value.type, input.spec.shape};
      in_pieces(stored.elements(), control, [&](int64_t begin, int64_t end) {
        ir::from_real(stored, port.value.quantization, static_cast<const float*>(input.data), begin,
                      end, input.prepared.data());
      });
    } else if (data != input.data) {
      copy_in_pieces(input.prepared.data(), input.data, input.spec.byte_size(), control);
    }
    execution_->set_input(index, input.spec.shape, data);
  }
  for (size_t index = 0; index < states_.size(); ++index) {
    if (states_[index].has_moved) {
      states_[index].buffer.feed(*execution_, 1);
    } else {
      const ir::Value& starting = starting_value(index);
      execution_->set_input(inputs_.size() + index, starting.shape, starting.data->data());
      execution_->offer_output(outputs_.size() + index, nullptr, 0);
    }
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Port& port = graph_.outputs()[index];
    const Output& output = outputs_[index];
    const ir::Type type = port.value.type;
    const bool is_direct = crossing_type(port) == type && is_aligned(output.bound, type);
    execution_->offer_output(index, is_direct ? output.bound : nullptr, output.capacity);
  }
}

void Runner::collect_outputs(RunControl& control) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Port& port = graph_.outputs()[index];
    Output& output = outputs_[index];
    TensorView view = execution_->output(index);
    if (port.vendor.is_present) view.shape = &labelled_shape(port, *view.shape);
    if (graph_.is_isolated()) check_workers_output(port, *view.shape);
    Result& result = output.result;
    result = {{crossing_type(port), *view.shape}, view.data};
    // The option "state" may have hidden every input.
    if (port.is_spike_train && !inputs_.empty()) {
      omit_axes(port, inputs_[0].omitted, result.spec.shape);
    }
    if (output.bound != nullptr) check_capacity(port, result.spec, output.capacity);

    if (result.spec.type != port.value.type) {
      output.real.resize(result.spec.byte_size());
      const ir::Typespec stored{port.value.type, *view.shape};
      in_pieces(stored.elements(), control, [&](int64_t begin, int64_t end) {
        ir::to_real(stored, port.value.quantization, view.data, begin, end,
                    output.real.data<float>());
      });
      result.data = output.real.data();
    }
    if (output.bound != nullptr && output.bound != result.data) {
      copy_in_pieces(output.bound, result.data, result.spec.byte_size(), control);
      result.data = output.bound;
    }
  }
}

void Runner::advance_state() {
  // All that can fail comes before any state changes.
  for (size_t index = 0; index < states_.size(); ++index) {
    const runtime::State& declared = graph_.states()[index];
    const ir::Shape& shape = *execution_->output(outputs_.size() + index).shape;
    if (!ir::compatible(shape, declared.shape)) {
      fail(ErrorKind::kInvalidInput, "the state ", quote(declared.initial.name), " is ",
           declared.shape, ", and this run would make it ", shape);
    }
    states_[index].buffer.make_room_for_result(*execution_);
  }
  for (State& state : states_) {
    state.buffer.take_result(*execution_);
    state.has_moved = true;
  }
}

std::pair<const ir::Typespec*, const void*> Runner::state(size_t index) {
  graph_.state(index);
  if (states_[index].has_moved)
    return {&states_[index].buffer.spec(), states_[index].buffer.dense_data()};
  const ir::Value& initial = graph_.states()[index].initial;
  return {&initial, initial.data.data()};
}

void Runner::set_states(std::span<const HostTensor> tensors) {
  if (tensors.size() != states_.size()) {
    fail(ErrorKind::kInvalidInput, "the graph has ", counted(states_.size(), "state"), ", got ",
         counted(tensors.size(), "value"));
  }
  // All that can fail comes before any state changes.
  std::vector<ir::Shape> shapes;
  std::vector<Buffer> copies(tensors.size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    const Port& port = graph_.state(index);
    const HostTensor& tensor = tensors[index];
    shapes.push_back(port.shape_for(tensor, port.value.type));
    graph_.allocating([&] { copies[index] = Buffer::copy_of(tensor.data, tensor.size); });
  }
  for (size_t index = 0; index < tensors.size(); ++index) {
    states_[index].buffer.adopt(shapes[index], std::move(copies[index]));
    states_[index].has_moved = true;
  }
  missed_a_step_ = false;
  recount();
}

void Runner::rewind(int64_t length) {
  if (states_.empty()) fail(ErrorKind::kInvalidArgument, "the graph has no state to rewind");
  for (const bool applies : {false, true}) {
    for (size_t index = 0; index < states_.size(); ++index) {
      State& state = states_[index];
      const std::optional<int> axis = graph_.states()[index].growing_axis();
      if (!axis) {
        fail(ErrorKind::kInvalidArgument, graph_.state(index).label(),
             " does not grow, so it cannot be rewound; read it earlier, and set it again");
      }
      const int64_t held = state.has_moved ? state.buffer.spec().shape[*axis] : 0;
      if (length < 0 || length > held) {
        fail(ErrorKind::kInvalidArgument, graph_.state(index).label(), " has a length of ", held,
             ", and cannot be rewound to ", length);
      }
      if (applies && state.has_moved) state.buffer.truncate(*axis, length);
    }
  }
  missed_a_step_ = false;
}

const Runner::Result& Runner::output(size_t index) const {
  const Port& port = graph_.output(index);
  if (!has_outputs_) {
    fail(ErrorKind::kInvalidArgument, port.label(),
         " has no value: the job has not run, or its last run failed");
  }
  return outputs_[index].result;
}

Schedule Runner::profile() const {
  if (!has_profile_) {
    fail(ErrorKind::kInvalidArgument,
         "there is no profile: set the job's option \"profile\", and run it");
  }
  return execution_->profile();
}

void Runner::reset_state() noexcept {
  for (State& state : states_) state.has_moved = false;
  runs_ = 0;
  missed_a_step_ = false;
}

void Runner::clear() noexcept {
  reset_state();
  for (Input& input : inputs_) input.is_set = false;
  for (Output& output : outputs_) output.bound = nullptr;
  takes_real_values_ = profiles_ = has_outputs_ = has_profile_ = false;
  graph_.return_execution(std::move(execution_));
  count_as(0);
}

int64_t Runner::working_bytes() const {
  int64_t bytes = execution_ ? execution_->working_bytes() : 0;
  for (const Input& input : inputs_) bytes += input.copy.capacity() + input.prepared.capacity();
  for (const Output& output : outputs_) bytes += output.real.capacity();
  for (const State& state : states_) {
    bytes += state.buffer.capacity() + state.zeros.data.size();
  }
  return bytes;
}

void Runner::count_as(int64_t bytes) noexcept {
  if (bytes != counted_bytes_) graph_.count_working_bytes(bytes - counted_bytes_);
  counted_bytes_ = bytes;
}

}  // namespace npu::runtime
