// npu._native: the C ABI as Python objects. The package `npu` is the public face of it.
#include "signals.h"
#include "support.h"

namespace npu::python {
namespace {

// npu.errors.CLASSES. Never released, since a daemon thread may outlast the module.
py::handle error_classes;

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
void translate(std::exception_ptr exception) {
  try {
    if (exception) std::rethrow_exception(exception);
  } catch (const Failure& failure) {
    const char* kind = npu_status_name(failure.status);
    py::object key = py::make_tuple(kind, failure.error_number);
    if (!error_classes.contains(key)) key = py::make_tuple(kind, 0);
    const py::object type = error_classes[key];
    const py::object error = type(failure.what());
    if (failure.status == NPU_IO && failure.error_number != 0) {
      error.attr("errno") = failure.error_number;
    }
    PyErr_SetObject(type.ptr(), error.ptr());
  } catch (const py::cast_error& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  }
}

template <auto NameAt>
py::list names() {
  py::list result;
  for (size_t i = 0; NameAt(i) != nullptr; ++i) result.append(NameAt(i));
  return result;
}

// pybind11 would read an object that __new__ made, or whose __class__ was changed, as if it had
// been constructed. So only functions make these objects, and their classes are final.
void seal_classes(const py::module_& module) {
  for (const auto& [name, value] : py::dict(module.attr("__dict__"))) {
    if (!PyType_Check(value.ptr())) continue;
    auto* type = reinterpret_cast<PyTypeObject*>(value.ptr());
    type->tp_new = nullptr;
    type->tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE;
    type->tp_flags &= ~Py_TPFLAGS_BASETYPE;
    PyType_Modified(type);
  }
}

void define_module(py::module_& module) {
  error_classes = py::object(py::module_::import("npu.errors").attr("CLASSES")).release();
  py::register_local_exception_translator(translate);
  module.def("version", npu_version);
  module.def("isas", names<npu_isa_name>);
  module.def("operators", names<npu_builder_op_name>);
  module.def("set_main_thread", [](unsigned long identity) { main_thread = identity; });
  define_tensors(module);
  define_files(module);
  define_graph(module);
  define_job(module);
  define_generator(module);
  define_outline(module);
  define_builder(module);
  define_compute(module);
  define_nir(module);
  define_vision(module);
  seal_classes(module);
}

}  // namespace
}  // namespace npu::python

PYBIND11_MODULE(_native, module) { npu::python::define_module(module); }
