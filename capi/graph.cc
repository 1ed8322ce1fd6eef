#include <algorithm>

#include "base/model_file.h"
#include "boundary.h"

using namespace npu;
using namespace npu::capi;

namespace {

size_t find_output(std::span<const runtime::Port> outputs, std::string_view name) {
  auto found = std::ranges::find(outputs, name, &runtime::Port::name);
  if (found == outputs.end()) {
    found =
        std::ranges::find_if(outputs, [&](const auto& port) { return port.value.name == name; });
  }
  if (found != outputs.end()) return found - outputs.begin();
  std::vector<std::string> names;
  for (const runtime::Port& port : outputs) names.push_back(quote(port.name));
  fail(ErrorKind::kInvalidArgument, "the graph has no output ", quote(name), "; it has ",
       names.empty() ? "none" : join(names));
}

}  // namespace

npu_graph::npu_graph(const npu_context& context, const runtime::Source& source,
                     const runtime::LoadOptions& options)
    : graph(std::make_shared<runtime::Graph>(context.context, source, options)) {
  for (const std::string& name : graph->description().signatures)
    signatures.push_back(name.c_str());
}

npu_status npu_graph_load(npu_context* context, const char* path, const npu_option* options,
                          size_t option_count, npu_graph** out_graph) {
  return guard([&] {
    npu_graph*& result = NPU_REQUIRED(out_graph);
    result = new npu_graph(NPU_REQUIRED(context), runtime::file_source(&NPU_REQUIRED(path)),
                           runtime::LoadOptions(to_options(options, option_count)));
  });
}

npu_status npu_graph_load_memory(npu_context* context, const void* data, size_t size,
                                 const npu_option* options, size_t option_count,
                                 npu_graph** out_graph) {
  return guard([&] {
    npu_graph*& result = NPU_REQUIRED(out_graph);
    result = new npu_graph(NPU_REQUIRED(context), memory_source(data, size),
                           runtime::LoadOptions(to_options(options, option_count)));
  });
}

void npu_thread_set_file_reader(npu_file_reader reader, void* user_data) {
  set_thread_file_reader(reader, user_data);
}

void npu_graph_release(npu_graph* graph) { delete graph; }

npu_status npu_graph_describe(const npu_graph* graph, npu_graph_info* out_info) {
  return guard([&] {
    const runtime::Graph& described = *NPU_REQUIRED(graph).graph;
    const runtime::Description& whole = described.description();
    write_struct(npu_graph_info{.input_count = described.inputs().size(),
                                .output_count = described.outputs().size(),
                                .device = described.executable().device(),
                                .signature = whole.signature.c_str(),
                                .signatures = graph->signatures.data(),
                                .signature_count = graph->signatures.size(),
                                .fallback_reason = whole.fallback_reason.c_str(),
                                .placement_count = whole.placements.size(),
                                .isolated = described.is_isolated() ? 1 : 0,
                                .worker_pid = described.worker_pid(),
                                .state_count = described.states().size()},
                 out_info, "out_info");
  });
}

npu_status npu_graph_placement(const npu_graph* graph, size_t index, npu_placement* out_placement) {
  return guard([&] {
    const auto& placements = NPU_REQUIRED(graph).graph->description().placements;
    const Placement& placement = item_at(placements, index, "placement", "the graph");
    write_struct(npu_placement{.index = static_cast<size_t>(placement.index),
                               .op = placement.op.c_str(),
                               .name = placement.name.c_str(),
                               .device = placement.device.c_str(),
                               .reason = placement.reason.c_str()},
                 out_placement, "out_placement");
  });
}

npu_status npu_graph_input(const npu_graph* graph, size_t index, npu_descriptor* out_descriptor) {
  return guard([&] {
    const runtime::Port& port = NPU_REQUIRED(graph).graph->input(index);
    write_struct(to_descriptor(port), out_descriptor, "out_descriptor");
  });
}

npu_status npu_graph_output(const npu_graph* graph, size_t index, npu_descriptor* out_descriptor) {
  return guard([&] {
    const runtime::Port& port = NPU_REQUIRED(graph).graph->output(index);
    write_struct(to_descriptor(port), out_descriptor, "out_descriptor");
  });
}

npu_status npu_graph_state(const npu_graph* graph, size_t index, npu_descriptor* out_descriptor) {
  return guard([&] {
    const runtime::Port& port = NPU_REQUIRED(graph).graph->state(index);
    write_struct(to_descriptor(port), out_descriptor, "out_descriptor");
  });
}

npu_status npu_graph_find_input(const npu_graph* graph, const char* name, size_t* out_index) {
  return guard([&] {
    NPU_REQUIRED(out_index) = runtime::find_input(NPU_REQUIRED(graph).graph->inputs(),
                                                  &NPU_REQUIRED(name), ErrorKind::kInvalidInput);
  });
}

npu_status npu_graph_find_output(const npu_graph* graph, const char* name, size_t* out_index) {
  return guard([&] {
    NPU_REQUIRED(out_index) =
        find_output(NPU_REQUIRED(graph).graph->outputs(), &NPU_REQUIRED(name));
  });
}

npu_status npu_graph_check_input_count(const npu_graph* graph, size_t count) {
  return guard([&] { NPU_REQUIRED(graph).graph->check_input_count(count); });
}

npu_status npu_graph_check_input_indices(const npu_graph* graph, const size_t* indices,
                                         size_t count) {
  return guard([&] {
    check_list(indices, count, "indices");
    NPU_REQUIRED(graph).graph->check_input_indices({indices, count});
  });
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
