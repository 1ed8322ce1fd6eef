#include "graph.h"

#include "reports.h"
#include "signals.h"
#include "tensors.h"

namespace npu::python {
namespace {

Closable<Context> create_context(const Options& options) {
  const auto pairs = c_options(options);
  npu_context* context = nullptr;
  check(npu_context_create(pairs.data(), pairs.size(), &context));
  return {std::make_shared<Context>(context), "context"};
}

py::tuple describe_context(const Closable<Context>& self) {
  auto info = NPU_INIT(npu_context_info);
  check(npu_context_describe(self.open()->get(), &info));
  return py::make_tuple(info.threads, info.isa, info.queue);
}

Closable<Graph> load(const Closable<Context>& self, const py::bytes& source, bool is_path,
                     const Options& options) {
  const auto context = self.open();
  const auto pairs = c_options(options);
  const std::string_view file = file_bytes(source, is_path);
  npu_graph* graph = nullptr;
  call_interruptibly([&] {
    return is_path ? npu_graph_load(context->get(), file.data(), pairs.data(), pairs.size(), &graph)
                   : npu_graph_load_memory(context->get(), file.data(), file.size(), pairs.data(),
                                           pairs.size(), &graph);
  });
  return adopt_graph(graph);
}

py::dict describe_graph(const Closable<Graph>& self) {
  const auto graph = self.open();
  const auto describe_all = [&](auto describe, size_t count) {
    py::list all;
    for (size_t i = 0; i < count; ++i) {
      auto descriptor = NPU_INIT(npu_descriptor);
      check(describe(graph->handle.get(), i, &descriptor));
      all.append(descriptor_fields(descriptor));
    }
    return all;
  };
  py::dict fields;
  fields["inputs"] = describe_all(npu_graph_input, graph->info.input_count);
  fields["outputs"] = describe_all(npu_graph_output, graph->info.output_count);
  fields["states"] = describe_all(npu_graph_state, graph->info.state_count);
  fields["isolated"] = graph->info.isolated != 0;
  fields["signature"] = graph->info.signature;
  fields["signatures"] = texts(graph->info.signatures, graph->info.signature_count);
  return fields;
}

py::str device(const Closable<Graph>& self) { return self.open()->info.device; }

py::str fallback_reason(const Closable<Graph>& self) { return self.open()->info.fallback_reason; }

int worker_pid(const Closable<Graph>& self) {
  auto info = NPU_INIT(npu_graph_info);
  check(npu_graph_describe(self.open()->handle.get(), &info));
  return info.worker_pid;
}

py::list placement(const Closable<Graph>& self) {
  const auto graph = self.open();
  py::list rows;
  for (size_t i = 0; i < graph->info.placement_count; ++i) {
    auto row = NPU_INIT(npu_placement);
    check(npu_graph_placement(graph->handle.get(), i, &row));
    rows.append(py::make_tuple(row.index, row.op, row.name, row.device, row.reason));
  }
  return rows;
}

py::list devices() {
  npu_device_list* made = nullptr;
  call_interruptibly([&] { return npu_device_list_create(nullptr, 0, &made); });
  const Owned<npu_device_list, npu_device_list_release> list(made);
  py::list rows;
  for (size_t i = 0; i < npu_device_list_count(list.get()); ++i) {
    auto row = NPU_INIT(npu_device);
    check(npu_device_list_get(list.get(), i, &row));
    rows.append(py::make_tuple(row.name, row.usable != 0, row.reason, row.isa, row.cores));
  }
  return rows;
}

py::tuple check_device(const Closable<Context>& self, const py::bytes& source,
                       const Options& options) {
  const auto context = self.open();
  const auto pairs = c_options(options);
  const std::string_view path = file_bytes(source, true);
  npu_check* made = nullptr;
  call_interruptibly([&] {
    return npu_check_create(context->get(), path.data(), pairs.data(), pairs.size(), &made);
  });
  const Owned<npu_check, npu_check_release> found(made);
  auto info = NPU_INIT(npu_check_info);
  check(npu_check_describe(found.get(), &info));
  py::list steps;
  for (size_t i = 0; i < info.step_count; ++i) {
    auto step = NPU_INIT(npu_check_step);
    check(npu_check_get(found.get(), i, &step));
    steps.append(py::make_tuple(step.name, step.outcome, step.detail, step.cause));
  }
  return py::make_tuple(info.passed != 0, steps, info.text);
}

py::tuple memory(const Closable<Graph>& self) {
  auto memory = NPU_INIT(npu_memory);
  check(npu_graph_memory(self.open()->handle.get(), &memory));
  return py::make_tuple(memory.weights, memory.arenas, memory.pooled);
}

void trim(const Closable<Graph>& self) { check(npu_graph_trim(self.open()->handle.get())); }

py::dict plan(const Closable<Graph>& self, const Options& options) {
  const auto graph = self.open();
  const auto pairs = c_options(options);
  npu_report* report = nullptr;
  check(without_gil(
      [&] { return npu_graph_plan(graph->handle.get(), pairs.data(), pairs.size(), &report); }));
  return report_fields(Report(report));
}

}  // namespace

Graph::Graph(npu_graph* owned) : handle(owned) {
  check(npu_graph_describe(owned, &info));
  inputs.resize(info.input_count, NPU_INIT(npu_descriptor));
  for (size_t i = 0; i < inputs.size(); ++i) check(npu_graph_input(owned, i, &inputs[i]));
  constexpr size_t kLargeOutput = 16 << 10;
  for (size_t i = 0; i < info.output_count; ++i) {
    auto output = NPU_INIT(npu_descriptor);
    check(npu_graph_output(owned, i, &output));
    if (output.size >= kLargeOutput && (output.flags & NPU_DESCRIPTOR_UNPROVEN_SHAPE) == 0)
      large_outputs.emplace_back(i, output);
  }
}

// A worker may take its whole grace period to close. Jobs keep this alive, so the wait is here.
Graph::~Graph() {
  if (info.isolated == 0) return;
  without_gil([&] {
    handle.reset();
    return NPU_OK;
  });
}

size_t Graph::find_input(const std::string& name) const {
  size_t index = 0;
  check(npu_graph_find_input(handle.get(), c_string(name), &index));
  return index;
}

void define_graph(py::module_& module) {
  define_ports(define_closable<Graph>(module, "Graph"))
      .def("describe", describe_graph)
      .def_property_readonly("device", device)
      .def_property_readonly("fallback_reason", fallback_reason)
      .def_property_readonly("worker_pid", worker_pid)
      .def("placement", placement)
      .def("memory", memory)
      .def("trim", trim)
      .def("plan", plan);
  define_closable<Context>(module, "Context").def("describe", describe_context).def("load", load);
  module.def("create_context", create_context);
  module.def("devices", devices);
  module.def("check", check_device);
}

}  // namespace npu::python
