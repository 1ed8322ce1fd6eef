#pragma once

#include "support.h"

namespace npu::python {

using Context = Owned<npu_context, npu_context_release>;

// A graph, with what each run needs to know of it.
struct Graph {
  explicit Graph(npu_graph* owned);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  [[nodiscard]] const Graph& graph() const { return *this; }
  [[nodiscard]] size_t find_input(const std::string& name) const;

  Owned<npu_graph, npu_graph_release> handle;
  npu_graph_info info = NPU_INIT(npu_graph_info);
  std::vector<npu_descriptor> inputs;
  // These outputs have a fixed size, which is worth the work of sparing their copy.
  std::vector<std::pair<size_t, npu_descriptor>> large_outputs;
};

inline Closable<Graph> adopt_graph(npu_graph* owned) {
  return {std::make_shared<Graph>(owned), "graph"};
}

// A job answers these as its graph does, since it may outlive the graph's Python handle.
template <typename Value>
py::class_<Closable<Value>> define_ports(py::class_<Closable<Value>> type) {
  type.def("find_input", [](const Closable<Value>& self, const std::string& name) {
    return self.open()->graph().find_input(name);
  });
  type.def("check_input_indices", [](const Closable<Value>& self, const std::vector<size_t>& all) {
    check(npu_graph_check_input_indices(self.open()->graph().handle.get(), all.data(), all.size()));
  });
  return type.def("check_input_count", [](const Closable<Value>& self, size_t count) {
    check(npu_graph_check_input_count(self.open()->graph().handle.get(), count));
  });
}

}  // namespace npu::python
