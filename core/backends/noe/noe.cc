#include "backends/noe/noe.h"

#include <algorithm>
#include <cstdlib>
#include <list>
#include <mutex>
#include <utility>

#include "backends/noe/session.h"
#include "base/system.h"

namespace npu::noe {
namespace {

// Each holds on to the NPU's memory, which only the end of the process gives back.
constexpr size_t kMostLostJobs = 4;

// libnoe promises nothing across threads, and one job's end can wake the wait for another. So a
// process makes one call at a time.
struct Sessions {
  std::timed_mutex mutex;
  std::list<Session> open;
  const uint32_t generation = fork_generation();

  // By the system's clock, since ThreadSanitizer does not follow a timed lock on the steady one.
  bool try_lock_for(std::chrono::milliseconds time) {
    return mutex.try_lock_until(std::chrono::system_clock::now() + time);
  }
};

// Never freed. A fork starts afresh, and leaves its parent's alone.
Sessions& sessions() {
  static Sessions* current = nullptr;
  const std::lock_guard lock(bookkeeping_mutex());
  if (current == nullptr || current->generation != fork_generation()) current = new Sessions;
  return *current;
}

// libnoe's own exit handlers can abort if a context is open. This one comes before them.
void close_sessions_at_exit() {
  Sessions& all = sessions();
  if (!all.try_lock_for(std::chrono::seconds(1))) return;
  for (Session& session : all.open) session.close();
  all.mutex.unlock();
}

class NpuGraph final : public Executable {
 public:
  NpuGraph(const DeviceSettings& settings, const File& file) : all_(sessions()) {
    const std::lock_guard lock(all_.mutex);
    std::list<Session> made;
    Session& session = made.emplace_back(settings);
    const Buffer cix = file.read();
    session.load(cix, file.folder);
    if (session.is_dynamic()) session.fix_shapes(file.input_shapes(session.tensors(Side::kInput)));
    file_bytes_ = cix.size();
    inputs = session.tensors(Side::kInput);
    outputs = session.tensors(Side::kOutput);
    [[maybe_unused]] static const int kRegistered = std::atexit(close_sessions_at_exit);
    session_ = made.begin();
    all_.open.splice(all_.open.end(), made);
  }

  ~NpuGraph() override {
    if (all_.generation != fork_generation()) return;
    const std::lock_guard lock(all_.mutex);
    // To close it would free buffers that the NPU may still be writing.
    if (session_->count_lost_jobs() == 0) all_.open.erase(session_);
  }

  const char* device() const override { return "noe"; }
  std::unique_ptr<Execution> instantiate() const override;
  int64_t weight_bytes() const override { return file_bytes_; }

  Schedule plan(std::span<const ir::Shape> /*input_shapes*/) const override {
    StepRecord step{.source = {"CIX_GRAPH"}, .kernel = "libnoe", .device = device()};
    if (!outputs.empty()) step.name = outputs[0].value.name;
    for (const auto* side : {&inputs, &outputs}) {
      for (const Tensor& tensor : *side) step.bytes += tensor.value.byte_size();
    }
    return {.steps = {step}};
  }

  bool is_worn_out() const override {
    const std::lock_guard lock(all_.mutex);
    return session_->count_lost_jobs() >= kMostLostJobs;
  }

  void run(std::span<const void* const> from, std::span<void* const> to,
           RunControl& control) const {
    if (all_.generation != fork_generation()) {
      fail(ErrorKind::kDevice,
           "a .cix that is not isolated runs only in the process that loaded it");
    }
    while (!all_.try_lock_for(std::chrono::milliseconds(4))) control.check();
    const std::lock_guard lock(all_.mutex, std::adopt_lock);
    session_->run(from, to, control);
  }

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;

 private:
  Sessions& all_;
  std::list<Session>::iterator session_;
  int64_t file_bytes_ = 0;
};

class NpuExecution final : public Execution {
 public:
  explicit NpuExecution(const NpuGraph& graph)
      : graph_(graph), inputs_(graph.inputs.size()), own_(graph.outputs.size()) {
    for (size_t index = 0; index < own_.size(); ++index) {
      own_[index].resize(graph.outputs[index].value.byte_size());
      outputs_.push_back(own_[index].data());
    }
  }

  void set_input(size_t index, const ir::Shape& shape, const void* data) override {
    const ir::Value& wanted = graph_.inputs[index].value;
    if (shape.elements() != wanted.elements()) {
      fail(ErrorKind::kInvalidInput, "input ", index, " takes ", wanted, ", got ", shape);
    }
    inputs_[index] = data;
  }

  void offer_output(size_t index, void* data, int64_t capacity) override {
    const bool fits = data != nullptr && capacity >= own_[index].size();
    outputs_[index] = fits ? data : own_[index].data();
  }

  void run(RunControl& control) override {
    const Clock::time_point start = Clock::now();
    graph_.run(inputs_, outputs_, control);
    seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
    // libnoe cannot be stopped, so a cancel shows only now.
    control.check();
  }

  TensorView output(size_t index) const override {
    return {&graph_.outputs[index].value.shape, outputs_[index]};
  }
  void set_profiling(bool /*enabled*/) override {}

  Schedule profile() const override {
    Schedule schedule = graph_.plan({});
    schedule.steps[0].seconds = seconds_;
    return schedule;
  }

  int64_t working_bytes() const override {
    int64_t bytes = 0;
    for (const Buffer& buffer : own_) bytes += buffer.size();
    return bytes;
  }

 private:
  const NpuGraph& graph_;
  std::vector<const void*> inputs_;
  std::vector<Buffer> own_;
  std::vector<void*> outputs_;
  double seconds_ = 0;
};

std::unique_ptr<Execution> NpuGraph::instantiate() const {
  return std::make_unique<NpuExecution>(*this);
}

}  // namespace

Loaded load(const DeviceSettings& settings, const File& file) {
  auto graph = std::make_unique<NpuGraph>(settings, file);
  Loaded loaded{nullptr, graph->inputs, graph->outputs};
  loaded.executable = std::move(graph);
  return loaded;
}

std::string probe(const DeviceSettings& settings) {
  const std::lock_guard lock(sessions().mutex);
  return Session(settings).describe();
}

}  // namespace npu::noe
