// Loading graphs, and asking about them.
#pragma once

#include "brief.h"
#include "context.h"
#include "resource.h"
#include "term.h"

namespace nif {

struct Graph final : SharedHandle<npu_graph> {
  static constexpr const char* kName = "graph";
  explicit Graph(npu_graph* graph)
      : SharedHandle(kName, share<npu_graph_release>(graph)),
        brief_bytes(brief_input_bytes(graph)) {}

  const size_t brief_bytes;
};

// Numbered as CixP1.Nif.tensor_type_input/0 and its neighbours say.
enum class Side : uint8_t { kInput = 0, kOutput = 1, kState = 2 };
Side read(ErlNifEnv* env, Term term, As<Side> as);

npu_graph_info describe(const npu_graph* graph);
npu_descriptor describe(const npu_graph* graph, Side side, size_t index);
// The index of the input or output that an index or a name stands for.
size_t find_tensor(ErlNifEnv* env, const npu_graph* graph, Side side, Term key);
// The keys must name each input once.
std::vector<size_t> find_inputs(ErlNifEnv* env, const npu_graph* graph,
                                const std::vector<Term>& keys);

Term graph_load(ErlNifEnv* env, Context* context, const std::string& path, const Options& options);
Term graph_load_binary(ErlNifEnv* env, Context* context, Binary model, const Options& options);
Term graph_info(ErlNifEnv* env, Graph* graph);
std::vector<Term> graph_placement(ErlNifEnv* env, Graph* graph);
size_t graph_tensor_count(ErlNifEnv* env, Graph* graph, Side side);
Term graph_tensor_descriptor(ErlNifEnv* env, Graph* graph, Side side, size_t index);
Term graph_memory(ErlNifEnv* env, Graph* graph);
void graph_trim(ErlNifEnv* env, Graph* graph);
Term graph_plan(ErlNifEnv* env, Graph* graph, const Options& options);

}  // namespace nif
