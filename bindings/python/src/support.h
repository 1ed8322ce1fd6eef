// What every part of the extension needs: errors, the GIL, strings and handles.
#pragma once

#include <npu.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <cmath>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace npu::python {

namespace py = pybind11;

void define_builder(py::module_& module);
void define_compute(py::module_& module);
void define_files(py::module_& module);
void define_generator(py::module_& module);
void define_graph(py::module_& module);
void define_job(py::module_& module);
void define_nir(py::module_& module);
void define_outline(py::module_& module);
void define_tensors(py::module_& module);
void define_vision(py::module_& module);

// Reaches Python as the npu.Error of its status.
struct Failure : std::runtime_error {
  Failure(npu_status status, const std::string& message, int error_number = 0)
      : std::runtime_error(message), status(status), error_number(error_number) {}
  npu_status status;
  int error_number;
};

inline void check(npu_status status) {
  if (status != NPU_OK) throw Failure(status, npu_last_error(), npu_last_errno());
}

[[noreturn]] inline void refuse(const std::string& reason) {
  throw Failure(NPU_INVALID_ARGUMENT, npu_status_name(NPU_INVALID_ARGUMENT) + (": " + reason));
}

[[noreturn]] inline void refuse_type(const char* name, const char* wanted, py::handle value) {
  const auto error = py::module_::import("npu._arguments").attr("wrong_type")(name, wanted, value);
  PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
  throw py::error_already_set();
}

// For an argument that comes from the caller unchecked, since a check in Python would be slow.
template <typename Value>
Value argument(const char* name, const char* wanted, py::handle value) {
  py::detail::make_caster<Value> caster;
  if (!caster.load(value, true)) refuse_type(name, wanted, value);
  return py::detail::cast_op<Value>(std::move(caster));
}

inline int64_t nanoseconds(py::handle timeout) {
  const auto seconds = argument<std::optional<double>>("timeout", "seconds or None", timeout);
  constexpr double kCenturies = 9e9;
  if (!seconds || *seconds > kCenturies) return NPU_NO_TIMEOUT;
  if (std::isnan(*seconds)) refuse("timeout takes seconds or None, got nan");
  return *seconds > 0 ? static_cast<int64_t>(std::ceil(*seconds * 1e9)) : 0;
}

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack, which would drop our references without the GIL. Such a thread sleeps here instead.
// Inlined into a destructor, which may not throw, the trap could be optimized away.
[[gnu::noinline]] inline void retake_gil(PyThreadState* thread) {
  struct Trap {
    bool armed = true;
    ~Trap() {
      if (!armed) return;
      for (;;) pause();
    }
  } trap;
  PyEval_RestoreThread(thread);
  trap.armed = false;
}

// Makes a call to the C ABI, which never throws, while other Python threads run.
template <typename Call>
npu_status without_gil(const Call& call) {
  PyThreadState* thread = PyEval_SaveThread();
  const npu_status status = call();
  retake_gil(thread);
  return status;
}

inline py::tuple texts(const char* const* strings, size_t count) {
  py::tuple result(count);
  for (size_t i = 0; i < count; ++i) result[i] = strings[i];
  return result;
}

template <typename Number>
py::tuple numbers(const Number* values, size_t count) {
  py::tuple result(count);
  for (size_t i = 0; i < count; ++i) result[i] = values[i];
  return result;
}

// Dimensions or offsets, with None where C has -1.
inline py::tuple open_sizes(const int64_t* sizes, size_t count) {
  py::tuple result(count);
  for (size_t i = 0; i < count; ++i) {
    result[i] = sizes[i] < 0 ? py::object(py::none()) : py::int_(sizes[i]);
  }
  return result;
}

// C would stop at a null character, and so act on a different name.
inline const char* c_string(const std::string& string) {
  if (string.find('\0') != std::string::npos) refuse("a name or path holds a null character");
  return string.c_str();
}

// The contents of a file, or its path. Python ends them with a null, so a path is a C string.
inline std::string_view file_bytes(const py::bytes& source, bool is_path) {
  const std::string_view bytes = source;
  if (is_path && bytes.find('\0') != std::string_view::npos)
    refuse("a path holds a null character");
  return bytes;
}

using Options = std::vector<std::pair<std::string, std::string>>;

inline std::vector<npu_option> c_options(const Options& options) {
  std::vector<npu_option> result;
  result.reserve(options.size());
  for (const auto& [key, value] : options) result.push_back({c_string(key), c_string(value)});
  return result;
}

template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { Release(handle); }
};

template <typename Handle, auto Release>
using Owned = std::unique_ptr<Handle, Releaser<Release>>;

// Each call holds its own reference, so closing during a call only takes effect after it.
template <typename Value>
class Closable {
 public:
  Closable(std::shared_ptr<Value> value, const char* noun)
      : value_(std::move(value)), noun_(noun) {}

  [[nodiscard]] std::shared_ptr<Value> open() const {
    if (!value_) refuse(std::string("the ") + noun_ + " is closed");
    return value_;
  }
  [[nodiscard]] const char* noun() const { return noun_; }
  [[nodiscard]] bool closed() const { return !value_; }
  void close() { value_.reset(); }

 private:
  std::shared_ptr<Value> value_;
  const char* noun_;
};

// Claims a job or a builder for one Python call. That is several C calls, and a second thread
// must not get between them. The GIL guards `busy`.
template <typename Value>
class Exclusive {
 public:
  explicit Exclusive(const Closable<Value>& handle) : value_(handle.open()) {
    if (value_->busy) refuse(std::string("the ") + handle.noun() + " is in use by another thread");
    value_->busy = true;
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() { value_->busy = false; }

  Value* operator->() const { return value_.get(); }

 private:
  std::shared_ptr<Value> value_;
};

// Given a pointer to a member, pybind11 would take None for `self`.
template <typename Value>
py::class_<Closable<Value>> define_closable(py::module_& module, const char* name) {
  return py::class_<Closable<Value>>(module, name)
      .def("close", [](Closable<Value>& self) { self.close(); })
      .def_property_readonly("closed", [](const Closable<Value>& self) { return self.closed(); });
}

}  // namespace npu::python
