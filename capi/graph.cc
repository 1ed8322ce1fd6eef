#include <utility>

#include "boundary.h"

using namespace npu;
using namespace npu::capi;

npu_graph::npu_graph(std::shared_ptr<runtime::Graph> loaded) : graph(std::move(loaded)) {
  for (const std::string& name : graph->signatures()) signatures.push_back(name.c_str());
}

npu_status npu_graph_load(npu_context* context, const char* path, const npu_option* options,
                          size_t option_count, npu_graph** out_graph) {
  return guard([&] {
    npu_graph*& result = NPU_REQUIRED(out_graph);
    result = new npu_graph(runtime::Graph::load(NPU_REQUIRED(context).context, &NPU_REQUIRED(path),
                                                to_options(options, option_count)));
  });
}

npu_status npu_graph_load_memory(npu_context* context, const void* data, size_t size,
                                 const npu_option* options, size_t option_count,
                                 npu_graph** out_graph) {
  return guard([&] {
    npu_graph*& result = NPU_REQUIRED(out_graph);
    check_array(data, size, "data");
    result = new npu_graph(runtime::Graph::load(NPU_REQUIRED(context).context, data, to_size(size),
                                                to_options(options, option_count)));
  });
}

void npu_graph_release(npu_graph* graph) { delete graph; }

npu_status npu_graph_describe(const npu_graph* graph, npu_graph_info* out_info) {
  return guard([&] {
    const runtime::Graph& described = *NPU_REQUIRED(graph).graph;
    write_struct(npu_graph_info{.input_count = described.inputs().size(),
                                .output_count = described.outputs().size(),
                                .device = described.executable().device(),
                                .signature = described.signature().c_str(),
                                .signatures = graph->signatures.data(),
                                .signature_count = graph->signatures.size()},
                 out_info, "out_info");
  });
}

npu_status npu_graph_input(const npu_graph* graph, size_t index, npu_descriptor* out_descriptor) {
  return guard([&] {
    const runtime::Port& port = NPU_REQUIRED(graph).graph->input(index);
    write_struct(to_descriptor(port.value, port.name, port.id), out_descriptor, "out_descriptor");
  });
}

npu_status npu_graph_output(const npu_graph* graph, size_t index, npu_descriptor* out_descriptor) {
  return guard([&] {
    const runtime::Port& port = NPU_REQUIRED(graph).graph->output(index);
    write_struct(to_descriptor(port.value, port.name, port.id), out_descriptor, "out_descriptor");
  });
}

npu_status npu_graph_find_input(const npu_graph* graph, const char* name, size_t* out_index) {
  return guard([&] {
    NPU_REQUIRED(out_index) = runtime::find_input(NPU_REQUIRED(graph).graph->inputs(),
                                                  &NPU_REQUIRED(name), ErrorKind::kInvalidInput);
  });
}

npu_status npu_graph_check_input_count(const npu_graph* graph, size_t count) {
  return guard([&] { NPU_REQUIRED(graph).graph->check_input_count(count); });
}

npu_status npu_graph_memory(const npu_graph* graph, npu_memory* out_memory) {
  return guard([&] {
    const auto [weights, arenas, pooled] = NPU_REQUIRED(graph).graph->memory();
    write_struct(npu_memory{.weights = static_cast<size_t>(weights),
                            .arenas = static_cast<size_t>(arenas),
                            .pooled = static_cast<size_t>(pooled)},
                 out_memory, "out_memory");
  });
}

npu_status npu_graph_trim(npu_graph* graph) {
  return guard([&] { NPU_REQUIRED(graph).graph->trim(); });
}

npu_status npu_graph_plan(const npu_graph* graph, const npu_option* options, size_t option_count,
                          npu_report** out_report) {
  return guard([&] {
    npu_report*& result = NPU_REQUIRED(out_report);
    result = make_report(NPU_REQUIRED(graph).graph->plan(to_options(options, option_count)));
  });
}
