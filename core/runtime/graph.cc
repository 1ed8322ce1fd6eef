#include "runtime/graph.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "backends/cpu/program.h"
#include "base/file.h"
#include "formats/formats.h"
#include "ir/check.h"
#include "passes/passes.h"
#include "runtime/report.h"
#include "runtime/runner.h"

namespace npu::runtime {
namespace {

void simplify(ir::Graph& graph, const cpu::Isa& isa) {
  passes::prune(graph);
  ir::check(graph);
  passes::fold_constants(graph, [&](const ir::Operands& operands) {
    return cpu::evaluate_constants(operands, isa.microkernels);
  });
  passes::fuse(graph);
  passes::prune(graph);
}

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

// `read` is called here so that the file's bytes are freed before weights are packed.
template <class Read>
std::shared_ptr<Graph> load_from(std::shared_ptr<Context> context, const std::string& path,
                                 Options options, const Read& read) {
  const LoadOptions load(std::move(options));
  const auto evaluate = [fast = context->isa().microkernels](const ir::Operands& operands) {
    return cpu::evaluate_constants(operands, fast);
  };
  try {
    ir::Model model = formats::import_model(read(), {load.signature, path, load.shapes, evaluate});
    return std::make_shared<Graph>(std::move(context), std::move(model), load);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidModel && error.kind() != ErrorKind::kUnsupported) throw;
    fail(error.kind(), path.empty() ? "the model in memory" : quote(path), ": ", error.detail());
  }
}

}  // namespace

Graph::Graph(std::shared_ptr<Context> context, ir::Model model, const LoadOptions& options)
    : context_(std::move(context)), signature_(model.signature), signatures_(model.signatures) {
  options.apply(model);
  const auto blamed =
      options.shapes.empty() ? ErrorKind::kInvalidModel : ErrorKind::kInvalidArgument;
  blaming(blamed, [&] { simplify(model.graph, context_->isa()); });
  describe(model);

  cpu::ThreadPool& pool = context_->pool();
  executable_ = std::make_unique<cpu::Program>(
      std::move(model.graph), cpu::Target{context_->isa().microkernels, pool.threads()}, &pool);
  // With fixed shapes this plans the graph, so that what is wrong with it shows at load.
  return_runner(borrow_runner());
  log_plan(*this);
}

Graph::~Graph() = default;

void Graph::describe(const ir::Model& model) {
  inputs_ = input_ports(model);
  outputs_ = output_ports(model);
  for (const auto* ports : {&inputs_, &outputs_}) {
    for (const Port& port : *ports) {
      require_support(port.value.is_present(), port.label(),
                      " is not a tensor of numbers, but a string, a resource or the like");
    }
  }
  const ir::Graph& graph = model.graph;
  for (size_t state = 0; state < graph.states.size(); ++state) {
    const ir::Value& input = graph.values[graph.inputs[inputs_.size() + state]];
    const ir::Value& output = graph.values[graph.outputs[outputs_.size() + state]];
    const auto pair = cat("the state ", quote(input.name), " is ", input, ", and is fed from ",
                          quote(output.name), ", which ");
    if (input.type != output.type || !ir::compatible(input.shape, output.shape)) {
      fail(ErrorKind::kInvalidArgument, pair, "is ", output);
    }
    if (input.is_quantized() && output.is_quantized() &&
        input.quantization != output.quantization) {
      fail(ErrorKind::kInvalidArgument, pair, "has another scale or zero point");
    }
    states_.push_back({graph.states[state], input.shape});
  }
}

std::shared_ptr<Graph> Graph::load(std::shared_ptr<Context> context, const std::string& path,
                                   Options options) {
  return load_from(std::move(context), path, std::move(options), [&] { return read_file(path); });
}

std::shared_ptr<Graph> Graph::load(std::shared_ptr<Context> context, const void* data, int64_t size,
                                   Options options) {
  // The copy is aligned, and cannot change between being verified and being read.
  return load_from(std::move(context), "", std::move(options),
                   [&] { return Buffer::copy_of(data, size); });
}

const Port& Graph::input(size_t index) const { return port_at(inputs_, index, "input"); }

const Port& Graph::output(size_t index) const { return port_at(outputs_, index, "output"); }

void Graph::check_input_count(size_t count) const {
  if (count == inputs_.size()) return;
  std::vector<std::string> list;
  for (const Port& port : inputs_) list.push_back(cat(quote(port.name), " ", port.value));
  fail(ErrorKind::kInvalidInput, "the graph takes ", counted(inputs_.size(), "input"),
       list.empty() ? "" : cat(" (", join(list), ")"), ", got ", count);
}

Schedule Graph::plan(Options options) const {
  std::vector<ir::Shape> shapes;
  for (const Port& port : inputs_) shapes.push_back(port.example);
  for (const State& state : states_) shapes.push_back(state.initial.shape);
  for (const std::string& text : options.take_all("shapes")) {
    const auto [index, shape] = parse_input_shape(inputs_, text);
    shapes[index] = shape;
  }
  options.finish();
  return blaming(ErrorKind::kInvalidArgument, [&] { return executable_->plan(shapes); });
}

std::unique_ptr<Runner> Graph::borrow_runner() {
  std::unique_ptr<Runner> runner = idle_runners_.take();
  if (!runner) runner = std::make_unique<Runner>(*this);
  runner->take_execution();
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
