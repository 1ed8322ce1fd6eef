#include "graph.h"
#include "signals.h"
#include "tensors.h"

namespace npu::python {
namespace {

struct Builder {
  Owned<npu_builder, npu_builder_release> handle;
  bool busy = false;
};

using BuilderHandle = Closable<Builder>;
using Ids = std::vector<uint32_t>;

BuilderHandle create_builder() {
  auto builder = std::make_shared<Builder>();
  npu_builder* handle = nullptr;
  check(npu_builder_create(&handle));
  builder->handle.reset(handle);
  return {std::move(builder), "builder"};
}

template <auto Declare>
uint32_t declare(const BuilderHandle& self, py::handle descriptor) {
  uint32_t id = 0;
  check(Declare(Exclusive(self)->handle.get(), Declaration(descriptor).get(), &id));
  return id;
}

uint32_t declare_constant(const BuilderHandle& self, py::handle descriptor, const py::bytes& data) {
  const std::string_view bytes = data;
  uint32_t id = 0;
  check(npu_builder_constant(Exclusive(self)->handle.get(), Declaration(descriptor).get(),
                             bytes.data(), bytes.size(), &id));
  return id;
}

void add_operator(const BuilderHandle& self, const std::string& op, const Ids& inputs,
                  const Ids& outputs, const Options& attributes) {
  const auto pairs = c_options(attributes);
  check(npu_builder_add(Exclusive(self)->handle.get(), c_string(op), inputs.data(), inputs.size(),
                        outputs.data(), outputs.size(), pairs.data(), pairs.size()));
}

py::dict describe_tensor(const BuilderHandle& self, uint32_t id) {
  const Exclusive builder(self);
  auto descriptor = NPU_INIT(npu_descriptor);
  check(npu_builder_describe(builder->handle.get(), id, &descriptor));
  return descriptor_fields(descriptor);
}

Closable<Graph> build(const BuilderHandle& self, const Closable<Context>& on, const Ids& outputs,
                      const Options& options) {
  const Exclusive builder(self);
  const auto context = on.open();
  const auto pairs = c_options(options);
  npu_graph* graph = nullptr;
  call_interruptibly([&] {
    return npu_builder_build(builder->handle.get(), context->get(), outputs.data(), outputs.size(),
                             pairs.data(), pairs.size(), &graph);
  });
  return adopt_graph(graph);
}

}  // namespace

void define_builder(py::module_& module) {
  define_closable<Builder>(module, "Builder")
      .def("input", declare<npu_builder_input>)
      .def("tensor", declare<npu_builder_tensor>)
      .def("constant", declare_constant)
      .def("add", add_operator)
      .def("describe", describe_tensor)
      .def("build", build);
  module.def("create_builder", create_builder);
}

}  // namespace npu::python
