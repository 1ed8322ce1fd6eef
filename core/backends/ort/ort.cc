#include "backends/ort/ort.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "backends/ort/session.h"
#include "base/printable.h"
#include "base/thread.h"
#include "formats/onnx/tensor.h"

namespace npu::ort {
namespace {

struct TensorPort {
  // It is spelt as in the file.
  std::string name;
  int32_t type_code = 0;
  ir::Type type = ir::Type::kNone;
};

ir::Shape read_shape(const Api& api, Handle info) {
  std::vector<int64_t> sizes(api.get<size_t>(Call::kRank, info));
  api.call(Call::kDimensions, info, sizes.data(), sizes.size());
  return ir::Shape(sizes);
}

// Finds the session's port for each value, and gives the value what our own rules could not work
// out.
std::vector<TensorPort> match_ports(const Api& api, Handle session, bool are_inputs,
                                    ir::Model& model) {
  const Handle allocator = api.get(Call::kDefaultAllocator);
  std::vector<std::string> names(
      api.get<size_t>(are_inputs ? Call::kInputCount : Call::kOutputCount, session));
  for (size_t index = 0; index < names.size(); ++index) {
    char* name = api.get<char*>(are_inputs ? Call::kInputName : Call::kOutputName, session, index,
                                allocator);
    names[index] = name;
    api.call(Call::kFree, allocator, name);
  }
  std::vector<TensorPort> ports;
  for (const ir::ValueId id : are_inputs ? model.graph.inputs : model.graph.outputs) {
    ir::Value& value = model.graph.values[id];
    const auto index =
        static_cast<size_t>(std::ranges::find(names, value.name, printable) - names.begin());
    const char* const advice =
        "; ONNX Runtime's device gives only tensors of numbers, so convert a classifier with "
        "zipmap=False and numbers for its classes, or pick other tensors with the option "
        "\"outputs\"";
    require_support(index < names.size(), "ONNX Runtime has no port for the tensor ",
                    quote(value.name), advice);
    const Owned type =
        api.own(api.get(are_inputs ? Call::kInputTypeInfo : Call::kOutputTypeInfo, session, index),
                Call::kReleaseTypeInfo);
    const Handle info = api.get(Call::kAsTensorInfo, type.get());
    const auto code = info != nullptr ? api.get<int32_t>(Call::kElementType, info) : 0;
    require_support(code != 0 && code != onnx::proto::kStringType, quote(value.name),
                    " is a map, a sequence or strings", advice);
    value.type = onnx::element_type(code);
    ports.push_back({names[index], code, value.type});
    // A shape of unknown rank looks like a scalar's. Any other may be only the file's word.
    if (const ir::Shape shape = read_shape(api, info); !are_inputs && shape.rank() > 0) {
      model.declarations[id].shape = shape;
      model.declarations[id].is_inferred = true;
    }
  }
  return ports;
}

// A run blocks its thread, so another one watches for a stop.
class StopWatcher {
 public:
  StopWatcher(const Api& api, Handle run_options, RunControl& control)
      : thread_(start_thread("npu-watcher", [this, &api, run_options, &control] {
          std::unique_lock lock(mutex_);
          while (
              !ended_.wait_for(lock, std::chrono::milliseconds(2), [this] { return has_ended_; })) {
            if (control.should_stop())
              return api.own(api.ask<Handle>(Call::kTerminate, run_options), Call::kReleaseStatus)
                  .reset();
          }
        })) {}
  StopWatcher(const StopWatcher&) = delete;
  StopWatcher& operator=(const StopWatcher&) = delete;
  ~StopWatcher() {
    {
      const std::lock_guard lock(mutex_);
      has_ended_ = true;
    }
    ended_.notify_one();
    thread_.join();
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  Thread thread_;
};

struct OrtGraph final : Executable {
  OrtGraph(const Api& api, Owned opened, ir::Model& model, const HostRequest& request)
      : api(api),
        session(std::move(opened)),
        inputs(match_ports(api, session.get(), true, model)),
        outputs(match_ports(api, session.get(), false, model)),
        step{.source = {"ONNX_GRAPH"},
             .kernel = printable(request.settings.argument),
             .device = device()},
        file_bytes(std::ssize(request.bytes)) {}

  const char* device() const override { return "ort"; }
  std::unique_ptr<Execution> instantiate() const override;
  Schedule plan(std::span<const ir::Shape> /*input_shapes*/) const override {
    return {.steps = {step}};
  }
  int64_t weight_bytes() const override { return file_bytes; }

  const Api& api;
  const Owned session;
  const std::vector<TensorPort> inputs;
  const std::vector<TensorPort> outputs;
  StepRecord step;
  const int64_t file_bytes;
};

class OrtExecution final : public Execution {
 public:
  explicit OrtExecution(const OrtGraph& graph)
      : graph_(graph),
        api_(graph.api),
        memory_(api_.own(api_.get(Call::kCreateMemoryInfo, int32_t{1}, int32_t{0}),
                         Call::kReleaseMemoryInfo)),
        inputs_(graph.inputs.size()),
        results_(graph.outputs.size()) {}

  void set_input(size_t index, const ir::Shape& shape, const void* data) override {
    const TensorPort& port = graph_.inputs[index];
    const auto bytes = static_cast<size_t>(ir::Typespec{port.type, shape}.byte_size());
    inputs_[index] = api_.own(api_.get(Call::kWrapTensor, memory_.get(), data, bytes, shape.begin(),
                                       static_cast<size_t>(shape.rank()), port.type_code),
                              Call::kReleaseValue);
  }
  void offer_output(size_t /*index*/, void* /*data*/, int64_t /*capacity*/) override {}

  void run(RunControl& control) override {
    const Clock::time_point start = Clock::now();
    std::vector<Handle> values(results_.size());
    const Handle status = call_run(values, control);
    for (size_t index = 0; index < values.size(); ++index)
      results_[index].value = api_.own(values[index], Call::kReleaseValue);
    // A run that was terminated fails as any other does.
    Owned owned = api_.own(status, Call::kReleaseStatus);
    control.check();
    try {
      api_.check(owned.release());
    } catch (const Error& error) {
      fail(error.kind() == ErrorKind::kInvalidArgument ? ErrorKind::kInvalidInput : error.kind(),
           error.detail());
    }
    for (Result& result : results_) {
      result.shape = read_shape(
          api_, api_.own(api_.get(Call::kTensorInfo, result.value.get()), Call::kReleaseTensorInfo)
                    .get());
      result.data = api_.get(Call::kTensorData, result.value.get());
    }
    seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
  }

  TensorView output(size_t index) const override {
    return {&results_[index].shape, results_[index].data};
  }
  void set_profiling(bool /*enabled*/) override {}
  Schedule profile() const override {
    Schedule schedule = graph_.plan({});
    schedule.steps[0].seconds = seconds_;
    return schedule;
  }
  int64_t working_bytes() const override { return 0; }

 private:
  struct Result {
    Owned value;
    ir::Shape shape;
    const void* data = nullptr;
  };

  Handle call_run(std::vector<Handle>& values, RunControl& control) const {
    const auto names = [](const std::vector<TensorPort>& ports) {
      std::vector<const char*> all;
      all.reserve(ports.size());
      for (const TensorPort& port : ports) all.push_back(port.name.c_str());
      return all;
    };
    std::vector<Handle> inputs;
    inputs.reserve(inputs_.size());
    for (const Owned& input : inputs_) inputs.push_back(input.get());
    const Owned options = api_.own(api_.get(Call::kCreateRunOptions), Call::kReleaseRunOptions);
    api_.call(Call::kSetRunLogLevel, options.get(), kLogErrors);
    const StopWatcher watcher(api_, options.get(), control);
    return api_.ask<Handle>(Call::kRun, graph_.session.get(), options.get(),
                            names(graph_.inputs).data(), inputs.data(), inputs.size(),
                            names(graph_.outputs).data(), values.size(), values.data());
  }

  const OrtGraph& graph_;
  const Api& api_;
  const Owned memory_;
  std::vector<Owned> inputs_;
  std::vector<Result> results_;
  double seconds_ = 0;
};

std::unique_ptr<Execution> OrtGraph::instantiate() const {
  return std::make_unique<OrtExecution>(*this);
}

Hosted host_on_provider(ir::Model& model, const HostRequest& request) {
  const Api& api = Api::open(request.settings);
  const Provider provider(api, request.settings);
  Session session;
  try {
    session = open_session(api, provider, model, request);
  } catch (const Error&) {
    provider.require_device();
    throw;
  }
  const auto taken = std::ranges::count(session.placements, "ort", &Placement::device);
  if (taken == 0 && !provider.is_cpu()) {
    const bool is_open = !std::ranges::all_of(model.graph.inputs, [&](ir::ValueId id) {
      return model.graph.values[id].shape.is_fixed();
    });
    std::string reason = cat(provider.label(), " takes none of the model's nodes",
                             is_open ? "; fix its dynamic dimensions with the option \"shapes\""
                             : provider.is_zhouyi() ? "; it wants a quantized model, in QDQ form"
                                                    : "");
    if (!request.settings.allow_cpu) fail(ErrorKind::kDevice, reason);
    return {.fallback_reason = std::move(reason)};
  }
  auto graph = std::make_unique<OrtGraph>(api, std::move(session.handle), model, request);
  if (taken == 0) graph->step.device = "cpu";
  return {std::move(graph), std::move(session.placements)};
}

}  // namespace

Hosted host(ir::Model& model, const HostRequest& request) {
  require_support(model.is_onnx, "ONNX Runtime runs only .onnx models");
  // CIX's build clashes with libnoe, and others may report usage unless their process is set up.
  require_support(request.settings.grace.has_value(),
                  "ONNX Runtime runs only in a worker, so it must be isolated");
  try {
    return host_on_provider(model, request);
  } catch (const DeviceAbsent& absent) {
    if (!request.settings.allow_cpu) throw;
    return {.fallback_reason = absent.detail()};
  }
}

std::string probe(const DeviceSettings& settings) {
  const Api& api = Api::open(settings);
  const Provider provider(api, settings);
  provider.require_device();
  return cat(api.label(), " has ", provider.label());
}

}  // namespace npu::ort
