#include "graph.h"
#include "signals.h"
#include "tensors.h"

namespace npu::python {
namespace {

struct Generator {
  [[nodiscard]] npu_generator* get() const { return handle.get(); }

  Owned<npu_generator, npu_generator_release> handle;
  bool busy = false;
};
using GeneratorHandle = Closable<Generator>;

GeneratorHandle create_generator(const Closable<Graph>& graph, const Options& options) {
  const auto pairs = c_options(options);
  npu_generator* made = nullptr;
  check(npu_generator_create(graph.open()->handle.get(), pairs.data(), pairs.size(), &made));
  return {std::make_shared<Generator>(Generator{{made, {}}}), "generator"};
}

void set_input(const GeneratorHandle& self, const std::string& name, const Encoded& value) {
  const Borrowed borrowed(value);
  const npu_tensor tensor = borrowed.tensor();
  check(npu_generator_set_input(self.open()->get(), c_string(name), &tensor));
}

uint64_t start(const GeneratorHandle& self, const std::vector<int64_t>& tokens,
               const std::optional<Encoded>& encoder_output, const Options& options,
               py::handle timeout) {
  const std::optional<Borrowed> borrowed(encoder_output);
  const npu_tensor tensor = borrowed ? borrowed->tensor() : npu_tensor{};
  const auto pairs = c_options(options);
  const int64_t timeout_ns = nanoseconds(timeout);
  uint64_t turn = 0;
  check(npu_generator_start(self.open()->get(), tokens.data(), tokens.size(),
                            borrowed ? &tensor : nullptr, pairs.data(), pairs.size(), timeout_ns,
                            &turn));
  return turn;
}

int64_t next(const GeneratorHandle& self, uint64_t turn) {
  const Exclusive generator(self);
  int64_t token = 0;
  call_interruptibly([&] { return npu_generator_next(generator->get(), turn, &token); });
  return token;
}

std::vector<int64_t> tokens(const GeneratorHandle& self) {
  const Exclusive generator(self);
  const int64_t* first = nullptr;
  size_t count = 0;
  check(npu_generator_tokens(generator->get(), &first, &count));
  return {first, first + count};
}

void rewind_generator(const GeneratorHandle& self, int64_t length) {
  check(npu_generator_rewind(self.open()->get(), length));
}

void cancel_generator(const GeneratorHandle& self) {
  if (!self.closed()) check(npu_generator_cancel(self.open()->get()));
}

}  // namespace

void define_generator(py::module_& module) {
  module.def("create_generator", create_generator);
  define_closable<Generator>(module, "Generator")
      .def("set_input", set_input)
      .def("start", start)
      .def("next", next)
      .def("tokens", tokens)
      .def("rewind", rewind_generator)
      .def("cancel", cancel_generator);
}

}  // namespace npu::python
