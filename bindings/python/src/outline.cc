#include "graph.h"
#include "signals.h"
#include "tensors.h"

namespace npu::python {
namespace {

template <auto PortAt>
py::list outline_ports(const npu_outline* outline, size_t count) {
  py::list ports;
  for (size_t i = 0; i < count; ++i) {
    auto port = NPU_INIT(npu_descriptor);
    check(PortAt(outline, i, &port));
    ports.append(descriptor_fields(port));
  }
  return ports;
}

py::dict read_outline(const Closable<Context>& handle, const py::bytes& source, bool is_path,
                      const Options& options) {
  const auto context = handle.open();
  const auto pairs = c_options(options);
  npu_outline* made = nullptr;
  const std::string_view file = file_bytes(source, is_path);
  call_interruptibly([&] {
    return is_path
               ? npu_outline_read(context->get(), file.data(), pairs.data(), pairs.size(), &made)
               : npu_outline_read_memory(context->get(), file.data(), file.size(), pairs.data(),
                                         pairs.size(), &made);
  });
  const Owned<npu_outline, npu_outline_release> outline(made);
  auto info = NPU_INIT(npu_outline_info);
  check(npu_outline_describe(made, &info));
  py::list operators;
  for (size_t i = 0; i < info.operator_count; ++i) {
    auto row = NPU_INIT(npu_operator);
    check(npu_outline_operator(made, i, &row));
    operators.append(py::make_tuple(row.index, row.op, row.name));
  }
  py::dict fields;
  fields["inputs"] = outline_ports<npu_outline_input>(made, info.input_count);
  fields["outputs"] = outline_ports<npu_outline_output>(made, info.output_count);
  fields["operators"] = operators;
  fields["constant_size"] = info.constant_size;
  fields["signature"] = info.signature;
  fields["signatures"] = texts(info.signatures, info.signature_count);
  return fields;
}

}  // namespace

void define_outline(py::module_& module) { module.def("outline", read_outline); }

}  // namespace npu::python
