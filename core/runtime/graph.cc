#include "runtime/graph.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "backends/cpu/engine/folding_time.h"
#include "backends/isolated/proxy.h"
#include "base/pages.h"
#include "runtime/load/worker.h"
#include "runtime/report.h"
#include "runtime/runner.h"

namespace npu::runtime {
namespace {

const Port& port_at(const std::vector<Port>& ports, size_t index, const char* noun) {
  if (index >= ports.size()) {
    fail(ErrorKind::kInvalidArgument, "there is no ", noun, " ", index, "; the graph has ",
         counted(ports.size(), noun));
  }
  return ports[index];
}

void log_plan(const Graph& graph) {
  const char* level = std::getenv("NPU_LOG");
  if (level == nullptr || std::string_view(level) != "debug") return;
  std::string text;
  try {
    text = Report(graph.plan(Options())).text();
  } catch (const Error& error) {
    // The sizes that a model suggests for its open dimensions need not work.
    text = cat("no plan until a run gives the shapes (", error.detail(), ")\n");
  }
  std::fputs(text.c_str(), stderr);
}

Compiled compile_anywhere(Context& context, const Source& source, const Route& route,
                          const LoadOptions& options) {
  const bool is_isolated = options.is_isolated.value_or(&route != &cpu_route());
  Compiled compiled;
  naming(source, [&] {
    compiled = (is_isolated ? compile_in_worker : compile)(context, source, route, options);
  });
  return compiled;
}

// Still in a worker, in case the model was to blame.
Compiled compile_after_crash(Context& context, const Source& source, LoadOptions options,
                             const Error& crash) {
  options.is_isolated = true;
  return explain_cpu(
      compile_anywhere(context, source, cpu_route(), options),
      cat("the device ", quote(cat(options.route->name, ":", options.device.argument)),
          " is not usable: ", crash.detail()));
}

Compiled compile_fallback(Context& context, const LoadOptions& options, const std::string& reason) {
  try {
    return explain_cpu(
        compile_anywhere(context, file_source(options.fallback), cpu_route(), options), reason);
  } catch (const Error& error) {
    throw Error(error.kind(), cat(error.detail(), " (this is the fallback, as ", reason, ")"),
                error.system_error());
  }
}

Compiled compile_or_fall_back(Context& context, const Source& source, const LoadOptions& options) {
  const Route& route = options.route_for(source.path);
  try {
    Compiled compiled = compile_anywhere(context, source, route, options);
    if (route.finish != nullptr) route.finish(compiled, context, options);
    return compiled;
  } catch (const isolated::DiedLoading& crash) {
    if (route.host == nullptr || !options.device.allow_cpu) throw;
    return compile_after_crash(context, source, options, crash);
  } catch (const DeviceAbsent& absent) {
    if (!options.fallback.empty()) return compile_fallback(context, options, absent.detail());
    if (&route != &cix_route()) throw;
    fail(ErrorKind::kDevice, absent.detail(),
         ". Without an NPU, the option \"fallback\" names a model to run on the CPU instead");
  }
}

}  // namespace

Graph::Graph(std::shared_ptr<Context> context, const Source& source, const LoadOptions& options)
    : context_(std::move(context)), budget_(options.memory_limit), seed_(options.seed) {
  std::error_code no_path;
  if (!source.path.empty()) folder_ = std::filesystem::absolute(source.path, no_path).parent_path();
  const MemoryScope counted(budget_);
  const cpu::FoldingTime folding;
  const PageReuse reuse;
  Compiled compiled = compile_or_fall_back(*context_, source, options);
  description_ = std::move(compiled.description);
  for (const State& state : states()) {
    state_ports_.push_back(
        {.place = cat("state ", state_ports_.size()),
         .name = state.initial.name,
         .value = ir::make_value(state.initial.type, state.shape, state.initial.quantization)});
  }
  executable_ = std::move(compiled.executable);
  proxy_ = compiled.proxy;
  if (is_isolated() || std::string_view(executable_->device()) != "cpu") {
    own_queue_.emplace(context_->pool().threads(), context_->queue().capacity());
  }
  // With fixed shapes this plans the graph, so that what is wrong with it shows at load.
  naming(source, [&] { return_runner(borrow_runner()); });
  log_plan(*this);
}

Graph::~Graph() = default;

int Graph::worker_pid() const { return is_isolated() ? proxy_->worker_pid() : 0; }

const Port& Graph::input(size_t index) const { return port_at(inputs(), index, "input"); }

const Port& Graph::output(size_t index) const { return port_at(outputs(), index, "output"); }

const Port& Graph::state(size_t index) const { return port_at(state_ports_, index, "state"); }

void Graph::check_input_count(size_t count) const {
  if (count == inputs().size()) return;
  std::vector<std::string> list;
  for (const Port& port : inputs()) list.push_back(cat(quote(port.name), " ", port.value));
  fail(ErrorKind::kInvalidInput, "the graph takes ", counted(inputs().size(), "input"),
       list.empty() ? "" : cat(" (", join(list), ")"), ", got ", count);
}

void Graph::check_input_indices(std::span<const size_t> indices) const {
  std::vector<bool> is_given(inputs().size());
  for (const size_t index : indices) {
    const Port& port = input(index);
    if (is_given[index]) {
      fail(ErrorKind::kInvalidInput, "input ", index, " ", quote(port.name), " is given twice");
    }
    is_given[index] = true;
  }
  for (size_t index = 0; index < is_given.size(); ++index) {
    if (is_given[index]) continue;
    fail(ErrorKind::kInvalidInput, "input ", index, " ", quote(input(index).name),
         " is missing: the graph takes ", counted(inputs().size(), "input"), ", got ",
         indices.size());
  }
}

Schedule Graph::plan(Options options) const {
  std::vector<ir::Shape> shapes;
  for (const Port& port : inputs()) shapes.push_back(port.example);
  for (const std::string& text : options.take_all("shapes")) {
    const auto [index, shape] = parse_input_shape(inputs(), text);
    shapes[index] = shape;
  }
  for (const State& state : states()) shapes.push_back(state.starting_shape(shapes));
  options.finish();
  const MemoryScope counted(budget_);
  const cpu::FoldingTime folding;
  return blaming(ErrorKind::kInvalidArgument, [&] { return executable_->plan(shapes); });
}

void Graph::allocating(FunctionRef<void()> action) {
  const MemoryScope counted(budget_);
  const int64_t refusals = budget_.refusals();
  try {
    return action();
  } catch (const Error& error) {
    // A worker has a budget of its own.
    const bool may_lack_room = is_isolated() || budget_.refusals() != refusals;
    if (error.kind() != ErrorKind::kLimit || !may_lack_room || memory().pooled == 0) throw;
  }
  trim();
  action();
}

std::unique_ptr<Runner> Graph::borrow_runner() {
  std::unique_ptr<Runner> runner = idle_runners_.take();
  allocating([&] {
    if (!runner) runner = std::make_unique<Runner>(*this);
    runner->take_execution();
  });
  return runner;
}

void Graph::return_runner(std::unique_ptr<Runner> runner) noexcept {
  runner->clear();
  idle_runners_.give(std::move(runner));
}

std::unique_ptr<Execution> Graph::borrow_execution() {
  std::unique_ptr<Execution> execution = idle_executions_.take();
  return execution ? std::move(execution) : executable_->instantiate();
}

void Graph::return_execution(std::unique_ptr<Execution> execution) noexcept {
  idle_executions_.give(std::move(execution));
}

void Graph::trim() {
  idle_executions_.clear();
  idle_runners_.clear();
}

Graph::Memory Graph::memory() const {
  return {executable_->weight_bytes(), working_bytes_,
          idle_executions_.working_bytes() + idle_runners_.working_bytes()};
}

}  // namespace npu::runtime
