#include "graph.h"
#include "reports.h"
#include "tensors.h"

namespace npu::python {
namespace {

py::tuple describe_unit(const std::string& unit, const Encoded& a, const Encoded& b) {
  const Borrowed left(a);
  const Borrowed right(b);
  const npu_tensor left_tensor = left.tensor();
  const npu_tensor right_tensor = right.tensor();
  auto info = NPU_INIT(npu_compute_info);
  check(npu_compute_describe(c_string(unit), &left_tensor, &right_tensor, &info));
  return py::make_tuple(npu_type_name(info.type), numbers(info.shape, info.rank), info.operations);
}

template <auto Unit>
void compute(const Closable<Context>& on, const Encoded& a, const Encoded& b, const Encoded& out) {
  const auto context = on.open();
  const Borrowed left(a);
  const Borrowed right(b);
  py::array result = out.data;
  check(without_gil([&, left_tensor = left.tensor(), right_tensor = right.tensor(),
                     data = result.mutable_data(), size = static_cast<size_t>(result.nbytes())] {
    return Unit(context->get(), &left_tensor, &right_tensor, data, size);
  }));
}

}  // namespace

void define_compute(py::module_& module) {
  module.def("describe_unit", describe_unit);
  module.def("gemm", compute<npu_compute_gemm>);
  module.def("batched_gemm", compute<npu_compute_batched_gemm>);
  module.def("conv1x1", compute<npu_compute_conv1x1>);
  module.def("cost", cost_fields);
}

}  // namespace npu::python
