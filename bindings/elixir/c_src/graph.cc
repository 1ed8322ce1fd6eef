#include "graph.h"

#include <array>

#include "descriptor.h"
#include "report.h"

namespace nif {

Side read(ErlNifEnv* env, Term term, As<Side> /*as*/) {
  return static_cast<Side>(read_integer(env, term, 0, 2));
}

npu_graph_info describe(const npu_graph* graph) {
  npu_graph_info info = NPU_INIT(npu_graph_info);
  check(npu_graph_describe(graph, &info));
  return info;
}

npu_descriptor describe(const npu_graph* graph, Side side, size_t index) {
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  check(std::array{npu_graph_input, npu_graph_output, npu_graph_state}[static_cast<size_t>(side)](
      graph, index, &descriptor));
  return descriptor;
}

size_t find_tensor(ErlNifEnv* env, const npu_graph* graph, Side side, Term key) {
  size_t index = 0;
  if (enif_is_binary(env, key.raw) != 0) {
    const auto find = side == Side::kInput ? npu_graph_find_input : npu_graph_find_output;
    check(find(graph, decode<std::string>(env, key).c_str(), &index));
  } else {
    index = decode<size_t>(env, key);
    describe(graph, side, index);  // checks the range
  }
  return index;
}

std::vector<size_t> find_inputs(ErlNifEnv* env, const npu_graph* graph,
                                const std::vector<Term>& keys) {
  std::vector<size_t> indices;
  indices.reserve(keys.size());
  for (const Term key : keys) indices.push_back(find_tensor(env, graph, Side::kInput, key));
  check(npu_graph_check_input_indices(graph, indices.data(), indices.size()));
  return indices;
}

Term graph_load(ErlNifEnv* env, Context* context, const std::string& path, const Options& options) {
  const auto view = options.view();
  npu_graph* graph = nullptr;
  check(npu_graph_load(context->get().get(), path.c_str(), view.data(), view.size(), &graph));
  return Resource::adopt(env, std::make_unique<Graph>(graph));
}

Term graph_load_binary(ErlNifEnv* env, Context* context, Binary model, const Options& options) {
  const auto bytes = model.bytes(env);
  const auto view = options.view();
  npu_graph* graph = nullptr;
  check(npu_graph_load_memory(context->get().get(), bytes.data(), bytes.size(), view.data(),
                              view.size(), &graph));
  return Resource::adopt(env, std::make_unique<Graph>(graph));
}

Term graph_info(ErlNifEnv* env, Graph* graph) {
  const auto handle = graph->get();
  const npu_graph_info info = describe(handle.get());
  return Map(env)
      .put("device", info.device)
      .put("fallback_reason", empty_as_nil(info.fallback_reason))
      .put("isolated", info.isolated != 0)
      .put("worker_pid", zero_as_nil(info.worker_pid))
      .put("signature", empty_as_nil(info.signature))
      .put("signatures", std::span(info.signatures, info.signature_count))
      .term();
}

std::vector<Term> graph_placement(ErlNifEnv* env, Graph* graph) {
  const auto handle = graph->get();
  std::vector<Term> rows(describe(handle.get()).placement_count);
  for (size_t index = 0; index < rows.size(); ++index) {
    npu_placement row = NPU_INIT(npu_placement);
    check(npu_graph_placement(handle.get(), index, &row));
    rows[index] = Map(env)
                      .put("index", row.index)
                      .put("op", row.op)
                      .put("name", row.name)
                      .put("device", row.device)
                      .put("reason", row.reason)
                      .term();
  }
  return rows;
}

size_t graph_tensor_count(ErlNifEnv* /*env*/, Graph* graph, Side side) {
  const npu_graph_info info = describe(graph->get().get());
  return std::array{info.input_count, info.output_count,
                    info.state_count}[static_cast<size_t>(side)];
}

Term graph_tensor_descriptor(ErlNifEnv* env, Graph* graph, Side side, size_t index) {
  const auto handle = graph->get();
  return make_descriptor(env, describe(handle.get(), side, index));
}

Term graph_memory(ErlNifEnv* env, Graph* graph) {
  npu_memory memory = NPU_INIT(npu_memory);
  check(npu_graph_memory(graph->get().get(), &memory));
  return Map(env)
      .put("weights", memory.weights)
      .put("arenas", memory.arenas)
      .put("pooled", memory.pooled)
      .term();
}

void graph_trim(ErlNifEnv* /*env*/, Graph* graph) { check(npu_graph_trim(graph->get().get())); }

Term graph_plan(ErlNifEnv* env, Graph* graph, const Options& options) {
  const auto view = options.view();
  npu_report* report = nullptr;
  check(npu_graph_plan(graph->get().get(), view.data(), view.size(), &report));
  return consume_report(env, report);
}

}  // namespace nif
